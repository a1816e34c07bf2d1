/*
 * A guest whose every thread idles, until it is given a call to make. The input chooses the calls
 * and their arguments, and any string of bytes is a good input.
 */
#pragma once

#include "core/base/reader.h"
#include "tests/fuzz/targets.h"

enum {
    REMEMBERED_RESULTS = 16,
    MOST_CALLS = 48,
};

typedef struct Caller {
    RunOptions options;
    Run *run;
    const char *const *words; /* strings that mean something to this system; ends with NULL */
    const uint64_t *numbers;  /* the same for numbers */
    size_t number_count;

    Reader input;
    GuestAddr unused; /* the scratch memory from here on */
    uint64_t results[REMEMBERED_RESULTS];
    size_t result_count;
} Caller;

/* Starts the guest, or puts it back as it was before the last input. */
void caller_begin(Caller *caller, const char *program, const uint8_t *data, size_t size);
/* The thread to make the next call, or NULL once the input or the run has ended. */
Task *caller_next(Caller *caller);
/* Has the thread execute SVC `number`, with its registers as they are. False if it is gone. */
bool caller_call(Caller *caller, Task *task, uint8_t number);
void caller_end(Caller *caller);

/* A number, an earlier result, or a pointer to a string or to more such values. */
uint64_t caller_value(Caller *caller);
/* Copies bytes to scratch memory. */
GuestAddr caller_place(Caller *caller, const void *data, size_t size);
void caller_remember(Caller *caller, uint64_t result);

static inline unsigned caller_byte(Caller *caller)
{
    return (unsigned)read_unsigned(&caller->input, 1);
}
