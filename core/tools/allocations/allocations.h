/*
 * Follows a program's calls of its allocators, keeps a record of each block, and tells any number
 * of tools. By itself it changes nothing in the program.
 *
 * A block is what the C library or libctru hands out. `operator new` and `operator delete` only
 * lend their name to the call that they make, so a program may replace them as it likes.
 */
#pragma once

#include "core/machine/findings/finding.h"
#include "core/machine/tool.h"
#include "core/program/allocators/allocators.h"
#include "core/tools/call_sites/call_sites.h"

typedef struct Allocations Allocations;

typedef struct HeapBlock {
    GuestAddr address;
    uint64_t size;            /* as the program asked */
    uint64_t allocated_after; /* so many instructions */
    union {
        uint64_t freed_after;
        uint32_t pool; /* of a live block of FAMILY_POOL, or 0 */
    };
    CallSiteId allocated_at, freed_at; /* the second is 0 while it is live */
    uint32_t next;                     /* the table's own */
    uint16_t red_zone;                 /* bytes that a tool had allocated after it */
    uint8_t family;                    /* an AllocatorFamily */
    bool exists;                       /* the table's own */
} HeapBlock;

/* A thread's outermost open call of an allocator. */
typedef struct AllocatorCall {
    const AllocatorFunction *function;
    const AllocatorFunction *named_by; /* the operator that made this call, or else `function` */
    AllocatorRequest request;          /* as the program made it */
    HeapBlock old;                     /* at `request.block`, live or freed, if `old.exists` */
    GuestAddr sp;                      /* at its entry */
    CallSiteId site;                   /* 0 if it names no block and asks for none */
    uint16_t red_zone; /* a listener may raise it, to have the request enlarged if it can be */
} AllocatorCall;

typedef enum MemoryMark {
    MARK_FORBIDDEN,
    MARK_UNDEFINED,
    MARK_DEFINED,
} MemoryMark;

/*
 * Any of these may be NULL. A block's record is good only during the event. Of the thread's
 * registers only the arguments, LR, SP and PC are current; see machine_current_thread.
 */
typedef struct AllocationEvents {
    /* The allocator is about to start, and no record has changed yet. */
    void (*entering)(Tool *tool, GuestThread *thread, AllocatorCall *call);
    /* It has returned `result`, which is 0 if it failed or only frees. The events below follow. */
    void (*returned)(Tool *tool, GuestThread *thread, const AllocatorCall *call, GuestAddr result);

    void (*allocated)(Tool *tool, GuestThread *thread, const HeapBlock *block, bool is_zeroed);
    /*
     * `realloc` has returned, and `block` starts with the contents of `old`. The two may overlap.
     * If it failed, they are the same.
     */
    void (*resized)(Tool *tool, GuestThread *thread, const HeapBlock *old, const HeapBlock *block);
    /* The allocator is about to free a live block. A bad call of `free` does not get here. */
    void (*freed)(Tool *tool, GuestThread *thread, const HeapBlock *block);

    /* The program has said so, by a client request of Valgrind's. */
    void (*marked)(Tool *tool, GuestThread *thread, GuestAddr address, uint64_t size,
                   MemoryMark mark);
    /* It has said that one of its pools is freeing something that is no live block. */
    void (*pool_misused)(Tool *tool, GuestThread *thread, GuestAddr address);
} AllocationEvents;

/*
 * For a tool's `start`. All listeners on a machine share the result, which must not be used in
 * their `stop`. The records go back with a snapshot.
 */
Allocations *allocations_listen(Tool *tool, const AllocationEvents *events);

/* Whether the call will get the red zone that a listener asks for. */
bool allocations_can_enlarge(const Allocations *allocations, const AllocatorCall *call);

/* The call that the thread is in, or NULL. What an allocator does there is its own business. */
const AllocatorCall *allocations_open_call(Allocations *allocations, const GuestThread *thread);

/* Whether the thread is in some part of the C library's allocator that has no name. It is slow. */
bool allocations_in_own_code(Allocations *allocations, const GuestThread *thread);

/* False for the same family, and for C++'s families in a program that replaces their operators. */
bool allocations_tell_apart(Allocations *allocations, AllocatorFamily a, AllocatorFamily b);

/* For `finished`: adds an error if there was no allocator to follow, so nothing was checked. */
void allocations_require(Allocations *allocations, const char *option);
/* False if the program's files have no allocator that is recognised. It searches all of them. */
bool allocations_can_be_followed(Allocations *allocations);

/* The block that starts there, or NULL. A freed one is remembered for a good while. */
const HeapBlock *allocations_block_at(const Allocations *allocations, GuestAddr address);

/*
 * Hints that the block at an address will soon be asked for. Finding it takes two reads from far
 * apart, so give each block's hint twice, some time apart.
 */
void allocations_prefetch(const Allocations *allocations, GuestAddr address, bool is_second_hint);

/* Steps through all blocks, live and freed, in no order. It starts from NULL and ends with NULL. */
const HeapBlock *allocations_next_block(const Allocations *allocations, const HeapBlock *block);

/*
 * The block that an address lies in or else is nearest to, or NULL. A live one is preferred, and
 * then the one freed last. This looks at every block, so it is for reports.
 */
const HeapBlock *allocations_block_near(const Allocations *allocations, GuestAddr address);

/* The calls that are open in the running thread, whose registers must be current. */
CallSiteId allocations_site_here(Allocations *allocations, const GuestThread *thread);
/* The caller frees the result. */
Backtrace allocations_backtrace(const Allocations *allocations, CallSiteId site);
uint32_t allocations_site_thread(const Allocations *allocations, CallSiteId site);

/* Adds to a finding's history that `what` happened there, as in "the block was freed". */
void allocations_add_step(const Allocations *allocations, Finding *finding, CallSiteId site,
                          uint64_t instructions, const char *what);
