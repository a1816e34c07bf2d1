/* The state that the files of this folder share. */
#pragma once

#include "core/program/strings/strings.h"
#include "core/tools/allocations/allocations.h"
#include "core/tools/bounds/bounds.h"
#include "core/tools/heap/shadow.h"

/* How an instruction's accesses are checked. The first is the usual way. */
typedef enum CheckMode {
    CHECK_INLINE,
    CHECK_BY_CALL,    /* it often touches marks without fault, and a direct call is then cheaper */
    CHECK_AS_SCANNER, /* the same, but it has been seen to read ahead */
    CHECK_AS_SEARCH,  /* and belongs to code that searches many bytes at once */
    CHECK_NONE,       /* it belongs to the allocator, or to a function with a contract */
} CheckMode;

/* What has been learnt of an instruction that touched a mark, or of a call that was reported. */
typedef struct InstructionInfo {
    GuestAddr key;
    CheckMode mode;
    bool has_line;        /* of C or the like, in debug info */
    bool searches_bytes;  /* see stripped_strings.c */
    FindingKind reported; /* most recently; FINDING_KIND_COUNT if none was */
} InstructionInfo;

typedef struct StringCall {
    GuestAddr function, return_address;
    uint64_t first_argument;
    GuestAddr sp;
} StringCall;

/* Each thread's own. */
typedef struct HeapThread {
    StringCall string_call;  /* its latest, which may have returned */
    uint64_t reported_after; /* so many instructions, such a call was last reported */
    /* While `realloc` is made to move a block: the slot that awaits it, and what was there. */
    const GuestAddr *awaiting_slot;
    GuestAddr evicted;
} HeapThread;

typedef struct Heap {
    Tool *tool;
    Machine *machine;
    const GuestThread *thread; /* that is running; its registers are stale */
    HeapThread *thread_state;
    Allocations *allocations;
    Bounds *bounds;
    Variables *variables; /* those of `bounds` */
    Shadow shadow;
    bool ignores_poison;
    SparseArray quarantine;
    FunctionIndex string_functions;
    InstructionInfo *code;    /* an stb_ds map */
    AddressFilter known_code; /* its keys */
} Heap;

/* One access that is known to touch a marked byte. */
typedef struct BadAccess {
    Access access;
    ByteRange range;
    const char *by;  /* "memcpy", "a system call", or NULL for the instruction itself */
    GuestAddr place; /* a second one from here is a repeat */
} BadAccess;

/* allocator.c */
extern const AllocationEvents heap_allocation_events;
void heap_memory_changed(Tool *tool, const MemoryChange *change);

/* quarantine.c */
void quarantine_create(Heap *heap);
/* The slot whose turn it is to hold such a block, and which holds an older one or 0; or NULL. */
const GuestAddr *quarantine_next_slot(Heap *heap, const HeapBlock *block);
/* Returns what the slot held. */
GuestAddr quarantine_exchange(Heap *heap, const GuestAddr *slot, GuestAddr block);

/* accesses.c */
void heap_translating(Tool *tool, const Instruction *instruction, Probes *probes);
/* Call when the running thread's open call of an allocator changes. It may be NULL. */
void heap_follow_call(Heap *heap, const AllocatorCall *call);
void heap_system_access(Tool *tool, GuestThread *thread, Access access, GuestAddr address,
                        uint64_t size);

/* string_calls.c */
void string_calls_translating(Heap *heap, GuestAddr pc, Probes *probes);
/* Whether the address lies in a string function that has a name. */
bool is_string_function(Heap *heap, GuestAddr pc);

/* stripped_strings.c. The result is good until the next call. */
InstructionInfo *instruction_info(Heap *heap, GuestAddr pc);
/* Whether a read that touches marks is only a string function looking ahead. */
bool is_harmless_overread(const Heap *heap, const GuestThread *thread, const InstructionInfo *info,
                          GuestAddr address, unsigned size);
/* The same for a read of a word or more by code that is known to search. */
bool is_within_look_ahead(const Shadow *shadow, GuestAddr address, unsigned size);

/* reports.c */
void report_bad_access(Heap *heap, const BadAccess *bad);
void report_bad_free(Heap *heap, const char *function, GuestAddr address, GuestAddr place);
void report_mismatched_free(Heap *heap, const AllocatorCall *call, GuestAddr place);
void report_overlap(Heap *heap, const char *function, const StringAccesses *accesses,
                    GuestAddr place);

static inline bool is_clear(const Heap *heap, ByteRange range)
{
    return !range.size || shadow_clear_bytes(&heap->shadow, range.start, range.size) == range.size;
}

/* What stands for a call, among the places of findings. It lies within the call instruction. */
static inline GuestAddr place_of_call(GuestAddr return_address)
{
    return (return_address & ~(GuestAddr)1) - (return_address & 1 ? 2 : 4);
}

static inline GuestAddr link_register(const Machine *machine, const GuestThread *thread)
{
    return thread->regs.r[machine->target.arch == ARCH_ARM ? ARM_LR : A64_LR];
}
