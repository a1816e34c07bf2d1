/*
 * What a client can ask the engine to add to one instruction, as it is translated. An instruction
 * may be translated many times, and must be given the same probes each time until the client has
 * it retranslated. Both code generators honour every probe, and an instruction with none runs at
 * full speed.
 */
#pragma once

#include "core/arch/fault.h"
#include "core/base/failure.h"

enum {
    /* Of each kind, on one instruction. */
    MAX_PROBES = 8,
    MAX_ENTRY_PROBES = 4,
};

/*
 * Hears of an instruction's reads, or its writes, once all of its accesses have succeeded. So it
 * is called exactly once, however often the instruction was tried. Several words come as one range.
 *
 * It may use engine_pc, engine_executed and the call chain. After engine_sync the registers may
 * already show some of the instruction's results. It cannot stop the run there.
 */
typedef void AccessCallback(void *context, GuestAddr address, unsigned size, Access access);

/* The addresses at which an instruction's access is expected to start. */
typedef struct AccessWindow {
    GuestAddr start; /* these two may change at any time */
    uint64_t count;
    bool has_no_poison; /* wherever it moves, so an access within it needs no other test */
} AccessWindow;

typedef struct AccessProbe {
    AccessCallback *callback;
    void *context;               /* may differ for each instruction */
    unsigned accesses;           /* a set of Access */
    const AccessWindow *ignored; /* or NULL */
} AccessProbe;

/*
 * A fuzzer's map. It counts each way that a conditional or indirect branch goes, and marks for
 * each comparison how many of its bytes differ.
 */
typedef struct FeedbackMap {
    uint8_t *entries; /* or NULL */
    size_t size;      /* a power of two */
} FeedbackMap;

/* Needs no probe: see engine_watch. */
typedef struct WatchedRange {
    GuestAddr start, end;
    unsigned accesses; /* a set of Access */
} WatchedRange;

/* The registers with which a function starts. */
typedef struct FunctionEntry {
    GuestAddr pc, sp;
    GuestAddr return_address; /* with the Thumb bit */
    uint64_t arguments[4];
} FunctionEntry;

/*
 * Hears that an instruction is about to run, and again if it has to be retried. It may use what an
 * AccessCallback may, and may change the shadow stack's `low`.
 */
typedef void EntryCallback(void *context, const void *function, const FunctionEntry *entry);

typedef struct EntryProbe {
    EntryCallback *callback;
    void *context;
    const void *function; /* the client's own description of it */
} EntryProbe;

typedef struct CounterProbes {
    unsigned count;
    uint64_t *counters[MAX_PROBES];
} CounterProbes;

struct DecodedBlock;
struct InlineTests;

typedef struct Probes {
    /* Any bits. They are handed to the hook `before_instruction`, with all registers saved. */
    uint32_t callbacks;
    FeedbackMap feedback;

    /* Use the functions below for the rest. */
    unsigned access_count;
    AccessProbe accesses[MAX_PROBES];
    unsigned entry_count;
    EntryProbe entries[MAX_ENTRY_PROBES];
    CounterProbes executed, taken;
    const uint8_t *poison; /* or NULL */
    AccessProbe on_poison;
    const AccessWindow *window; /* or NULL */
    AccessProbe on_leaving_window;
    uint64_t *kept; /* or NULL */
    uint8_t kept_registers[2];
    struct InlineTests *tests; /* or NULL: see inline_tests.h */
    /* A pass over the whole block that starts with this instruction: see definedness.h. */
    void (*rewrite_block)(struct DecodedBlock *block, bool native);
} Probes;

/*
 * Generated code keeps one count for a whole block, and this adds those counts to the counters
 * that were asked for. Call it before reading, saving, overwriting or freeing any of them. Between
 * runs the result is exact, wherever a run has stopped or faulted. In a hook, the current block or
 * trace counts as if it had finished. The time that it takes grows with the amount of counted code.
 */
void engine_update_counters(void);

static inline void probes_add_counter(CounterProbes *probes, uint64_t *counter)
{
    if (probes->count == MAX_PROBES)
        fatal("too many counters on one instruction");
    probes->counters[probes->count++] = counter;
}

/*
 * Adds one to `counter` each time that the instruction completes, whether or not its condition
 * holds. The counter must stay where it is until the instruction has been retranslated.
 */
static inline void probes_count(Probes *probes, uint64_t *counter)
{
    probes_add_counter(&probes->executed, counter);
}

/* The same, each time that the instruction jumps or, if it has a condition, the condition holds. */
static inline void probes_count_taken(Probes *probes, uint64_t *counter)
{
    probes_add_counter(&probes->taken, counter);
}

/* Native code calls `callback` directly. On an instruction with no such access it costs nothing. */
static inline void probes_on_access(Probes *probes, unsigned accesses, AccessCallback *callback,
                                    void *context)
{
    if (probes->access_count == MAX_PROBES)
        fatal("too many access callbacks on one instruction");
    probes->accesses[probes->access_count++] = (AccessProbe){callback, context, accesses, NULL};
}

/* Native code makes no call of the latest such callback for an access that starts in `window`. */
static inline void probes_ignore_window(Probes *probes, const AccessWindow *window)
{
    probes->accesses[probes->access_count - 1].ignored = window;
}

/*
 * For a function that is called too often to afford `callbacks`, such as `memcpy`. Generated code
 * calls `callback` directly, and the instruction can still be part of a trace.
 */
static inline void probes_on_entry(Probes *probes, EntryProbe probe)
{
    if (probes->entry_count == MAX_ENTRY_PROBES)
        fatal("too many entry callbacks on one instruction");
    probes->entries[probes->entry_count++] = probe;
}

/*
 * As probes_on_access for reads and writes, but native code tests inline whether an access touches
 * a poisoned byte, and only then pays for the call, which is slow. It does not test fixed addresses
 * or fixed offsets from SP. The callback may also hear of accesses that touch no poison.
 *
 * `poison` has a bit for each address, the lowest first, and 64 bytes to spare at its end. It
 * may change only between runs, or in the hooks `before_instruction` and `system_call`. All
 * instructions must be given the same.
 */
static inline void probes_on_poisoned_access(Probes *probes, const uint8_t *poison,
                                             AccessCallback *callback, void *context)
{
    probes->poison = poison;
    probes->on_poison = (AccessProbe){callback, context, ACCESS_READ | ACCESS_WRITE, NULL};
}

/* For a while, native code finds no poison. Call it only where `poison` may change. */
void engine_ignore_poison(bool ignores);

/* The same as probes_on_poisoned_access for an access that does not lie within a window, whatever
 * its base register. */
static inline void probes_on_access_outside(Probes *probes, const AccessWindow *window,
                                            AccessCallback *callback, void *context)
{
    probes->window = window;
    probes->on_leaving_window = (AccessProbe){callback, context, ACCESS_READ | ACCESS_WRITE, NULL};
}

/*
 * Stores two integer registers, as they are before the instruction, for such a callback to read.
 * The two places must start as 0. AArch64's SP is register 31.
 */
static inline void probes_keep_registers(Probes *probes, unsigned first, unsigned second,
                                         uint64_t places[2])
{
    probes->kept = places;
    probes->kept_registers[0] = (uint8_t)first;
    probes->kept_registers[1] = (uint8_t)second;
}
