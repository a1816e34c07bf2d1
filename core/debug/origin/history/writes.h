/* Finds the instruction that last wrote a register or a place in memory, or that made a call. */
#pragma once

#include "core/debug/origin/history/past.h"

/* Some bytes of a register or of memory, as they were before the instruction at `moment`. */
typedef struct Location {
    bool in_memory;
    uint64_t place; /* an address, or an offset in Registers */
    unsigned size;
    uint32_t thread;
    uint64_t moment;
} Location;

static inline Location argument_location(const Past *past, size_t index, uint32_t thread,
                                         uint64_t moment)
{
    return (Location){false, index * sizeof(uint64_t), past_word_size(past), thread, moment};
}

typedef enum WriterKind {
    WRITER_NONE, /* the past's limit says why; if that is none, it has not changed since the start
                  */
    WRITER_INSTRUCTION,
    WRITER_SYSTEM,  /* `moment` is the first at which the change shows */
    WRITER_MAPPING, /* the same, for memory that was mapped or cleared */
    WRITER_REMAP,   /* the same, for memory that was moved there from `source` */
} WriterKind;

typedef struct Writer {
    WriterKind kind;
    uint64_t moment;
    GuestAddr source;
} Writer;

/* The `may_hit` of a query that listens for stores to its ranges. */
bool may_have_written_ranges(Query *query, const Checkpoint *checkpoint);

/* Instructions at the addresses in `ignored`, an stb_ds array, do not count as writers. */
Writer find_memory_writer(Past *past, Location location, const GuestAddr *ignored);

/*
 * With `passes_calls`, only the calls that are open at the location's moment are searched. That is
 * right for a register that the others have saved and restored, and passes them at full speed.
 */
Writer find_register_writer(Past *past, Location location, const GuestAddr *ignored,
                            bool passes_calls);

/*
 * The moment of a call that is open at `moment` in the thread that runs then; 0 is the innermost.
 * False if it was made before `floor`, or cannot be found.
 */
bool find_call(Past *past, uint64_t moment, size_t outward, uint64_t floor, uint64_t *call);

/* The last instruction of some code that ran within that same call, and not in a deeper one. */
bool find_last_in(Past *past, uint64_t moment, size_t outward, AddressRange code, uint64_t *last);

/* The last time in [floor, before) that a thread, or with 0 any thread, was about to run the
 * instruction at `pc`. */
bool find_last_run(Past *past, GuestAddr pc, uint32_t thread, uint64_t floor, uint64_t before,
                   uint64_t *moment);

/* The first such time in [from, to). */
bool find_first_run(Past *past, GuestAddr pc, uint32_t thread, uint64_t from, uint64_t to,
                    uint64_t *moment);

/* The first access to a range in [from, to), and the last one before a moment. */
bool find_first_access(Past *past, WatchedRange range, uint64_t from, uint64_t to,
                       uint64_t *moment);
bool find_last_access(Past *past, WatchedRange range, uint64_t before, uint64_t *moment);

/* The first moment at which the call that is made at `call` has returned. */
bool find_return(Past *past, uint64_t call, uint64_t *returned);
