/* Listens to a replay for each thread's outermost calls of the allocators. */
#pragma once

#include "core/debug/origin/history/past.h"
#include "core/program/allocators/allocators.h"

typedef struct HeapCall {
    uint64_t entered, returned; /* moments; UINT64_MAX for a call that never returned */
    const AllocatorFunction *function;
    GuestAddr block; /* that it was given to free or resize, or 0 */
    GuestAddr result;
    uint64_t size;
    GuestAddr return_address;
    uint32_t thread;
    bool allocates;
    bool has_thrown; /* so `returned` is only a moment by which it was over */
} HeapCall;

/* Hears of each call once it is over, so not always in the order of their entry. */
typedef void HeapCallListener(void *context, const HeapCall *call);

/* Whether any allocator is recognised. Ask it first where all the program's files are mapped. */
bool allocator_calls_exist(Past *past);

typedef enum HeapCallDetail {
    HEAR_CALLS,
    /*
     * Quicker. A call's moments are only those at which the replay had last stopped. One that only
     * frees is heard at its entry with nothing but `block`, and its inner calls count too.
     */
    HEAR_BLOCKS,
} HeapCallDetail;

/* From the machine's moment on, for the calls that are entered before `end`. */
void allocator_calls_listen(Past *past, uint64_t end, HeapCallDetail detail,
                            HeapCallListener *listener, void *context);
/*
 * Stops that. If the machine has reached the end, it first runs on a while for the calls that are
 * open. False if it was not there, or could not run on.
 */
bool allocator_calls_stop(Past *past);
