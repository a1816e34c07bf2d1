/*
 * What generated code runs with.
 *
 * Nine or ten guest registers are in host registers, as register_map.h says. RBP points into
 * `native`, which holds the rest. R15 is the instruction budget. RSP is the current stack's shadow
 * stack, so a guest call is a host call, which records it and lets the host predict its return.
 * RAX, RCX and RDX are scratch, and so are the pinned registers that a map leaves empty.
 */
#pragma once

#include "core/engine/ir/ir.h"
#include "core/engine/shared/blocks.h"
#include "core/engine/x86/assembler.h"
#include "core/engine/x86/flag_op.h"
#include "core/engine/x86/register_map.h"

/* What generated code can ask of C. The higher bits hold the index of a Safepoint or an Exit. */
typedef enum NativeRequest {
    REQUEST_LINK,         /* an Exit that is not linked yet */
    REQUEST_SVC,          /* an Exit */
    REQUEST_JUMP,         /* to RAX, which the jump cache does not know */
    REQUEST_RETURN,       /* to RAX, which is not what the shadow stack says */
    REQUEST_MAYBE_RETURN, /* a plain jump to RAX, which is */
    REQUEST_BUDGET,
    REQUEST_BAILOUT,
    REQUEST_HOST_FAULT,
    REQUEST_OTHER_WINDOW, /* an address is not in the window that its access was translated for */
    REQUEST_TINY_OPERAND, /* see FLOAT_LEAVES */
    REQUEST_STALE,        /* the guest's code has changed */
    REQUEST_CALLBACK,
    REQUEST_GUARD, /* in the middle of an instruction; a jump and then a Guard follow its call */
    REQUEST_BEFORE_CALL, /* a call to RAX */
    REQUEST_PROFILE,     /* a Transfer to RAX, which the profile's cache does not know */
    REQUEST_STACK_GROWS, /* these resume in the middle of an instruction */
    REQUEST_SP_MOVES,
    REQUEST_FLOAT,
    REQUEST_COUNT,
} NativeRequest;

enum {
    REQUEST_BITS = 5,
    JUMP_SIZE = 5,
    JUMP_CACHE_SIZE = 1 << 14,
    VICTIM_BITS = 9,
    SPILL_SLOTS = 64,
    BUDGET_REGISTER = R15,
    STATE_REGISTER = RBP,
    STATE_BIAS = 192, /* brings most registers with no host register within a one-byte offset */
};

/* Where the flags are. One that is in several places is the same in each. */
typedef struct LazyFlags {
    FlagOp flag_op;
    FlagSet in_host;
    FlagSet constant, values;
    bool borrow;      /* the host's carry is the inverse of C, as after a subtraction */
    FlagSet stored;   /* in `native.flags` */
    FlagSet resolved; /* and known to be no tag */
    uint8_t saved;    /* a bit for each operand that is in `native.flag_operands` as well */
} LazyFlags;

/* A place where generated code can be left with the guest's state exact. */
typedef struct Safepoint {
    uint64_t key : 56, unfinished : 8;
    FlagOp flag_op;
    uint64_t offset : 28; /* of its code, in the buffer */
    uint64_t count : COUNT_ID_BITS;
    uint64_t in_host : 4, constant : 4, values : 4, borrow : 1;
} Safepoint;

typedef struct Exit {
    Link link;
    CodeKey key;
    uint8_t *jump; /* the instruction that linking patches */
    uint8_t *stub;
    struct Exit *sibling; /* the other way out of a conditional branch, until either is linked */
    uint32_t svc;
    MapId map;          /* in force at its jump */
    bool other_fp_mode; /* it leads to the same code, translated for another FPSCR */
    bool overwritten;   /* its target starts where its jump was */
} Exit;

typedef struct JumpCacheEntry {
    CodeKey key;
    const uint8_t *entry;
} JumpCacheEntry;

/* The virtual CPU's state while native code runs. */
typedef struct NativeState {
    uint64_t registers[GUEST_REGISTERS];
    uint8_t flags[FLAG_COUNT];
    uint32_t request;
    uint64_t flag_operands[2];
    GuestAddr low; /* copies of the shadow stack's */
    const ShadowFrame *full;
    uint64_t invalid_address_bits; /* those that no address in the lower window has */
    uint64_t upper_bits, mask;     /* copies of `tested_bits` and `mask` in `windows` */

    ptrdiff_t counter_offset;
    uint64_t arguments[6];
    uint32_t map; /* a MapId */
    uint64_t pins[PINNED_REGISTERS];
    uint64_t scratch[3];
    int64_t budget;
    ShadowFrame *innermost;
    ShadowStack *shadow_stack;
    const uint8_t *continuation;
    void *host_stack;
    VectorConstant vectors[16];
    VectorConstant float_operands[3];
    VectorConstant spills[SPILL_SLOTS];
} NativeState;

extern NativeState native;

/* Any static variable of ours, or of Unicorn's CPU. */
static inline Operand state_at(const void *field)
{
    return at((HostRegister)STATE_REGISTER, (intptr_t)field - ((intptr_t)&native + STATE_BIAS));
}

/* The reverse. */
static inline const void *state_at_offset(uint64_t offset)
{
    return (const void *)((uintptr_t)&native + STATE_BIAS + offset);
}

typedef struct Thunks {
    void (*enter)(void); /* goes to `native.continuation` */
    const uint8_t *leave;
    const uint8_t *request;       /* called; returns to `native.continuation` */
    const uint8_t *request_whole; /* the same, keeping the vector registers too */
    const uint8_t *request_callback, *request_guard, *request_from_fault;
    const uint8_t *call_helper;  /* the function in RAX, with `native.arguments` */
    const uint8_t *call_probe;   /* the AccessCall in RCX, with the address in `native.arguments` */
    const uint8_t *resolve_tags; /* changes nothing else but the host's flags */
    const uint8_t *load_flags;   /* from their home into the host's, and changes nothing else */
    const uint8_t *default_host_return;
    const uint8_t *unknown_target; /* for a jump to RAX that the jump cache does not know */
} Thunks;

/* The process's translated code. Hot code is contiguous; stubs and constants lie apart from it. */
typedef struct CodeBuffer {
    uint8_t *start;
    uint8_t *hot, *cold, *side, *constants; /* where the next of each goes */
    Safepoint *safepoints;                  /* in the order of their code */
    size_t safepoint_count;
    size_t saveable_blocks, saveable_traces; /* that have been translated, valid or not */
    Exit *last_jump;                         /* if the hot code ends with it */
    Thunks thunks;
    bool through_gs;
    bool has_floats;
    JumpCacheEntry jump_cache[JUMP_CACHE_SIZE];
    /* What has been pushed out of that, so that two busy targets with one place both stay known. */
    JumpCacheEntry victims[1 << VICTIM_BITS];
} CodeBuffer;

extern CodeBuffer buffer;

/* A victim's place is the top bits of its key's low half, times this. */
#define VICTIM_MULTIPLIER 0x61c88647U

/* Where generated code has called from. Safepoint 0 stands for no instruction. */
static inline const Safepoint *calling_safepoint(void)
{
    return &buffer.safepoints[native.request >> REQUEST_BITS];
}

/* The parts of the buffer's mapping. Each fills from its start. */
typedef enum Section {
    SECTION_HOT,
    SECTION_THUNKS,
    SECTION_COLD,
    SECTION_SIDE, /* the traces' side exits and changes of map, which have no guest access */
    SECTION_CONSTANTS,
    SECTION_SAFEPOINTS,
    SECTION_BLOCKS, /* with their exits */
    SECTION_COUNT,
} Section;

/* Requests name an exit by this number. */
static inline size_t exit_index(const Exit *exit)
{
    return (size_t)((const uint8_t *)exit - block_arena.start) / sizeof(void *);
}

static inline Exit *exit_at_index(size_t index)
{
    return (Exit *)(block_arena.start + index * sizeof(void *));
}

/* buffer.c */
bool buffer_create(void);
void buffer_destroy(void);
void buffer_reset(void);
bool buffer_is_full(void);
/* Gets the pages that the next few blocks will fill. */
void buffer_populate(void);
Operand buffer_constant(VectorConstant constant);
/* Whether it has the address that it has in other processes. */
bool buffer_is_in_usual_place(void);
uint8_t *section_start(Section section);
size_t section_used(Section section);
void section_set_used(Section section, size_t size);
/* Adds a block that has just been emitted to the cache. */
void buffer_add_block(Block *block, bool findable);

/* thunks.c */
void thunks_generate(void (*serve)(void), void (*serve_callback)(void), void (*serve_guard)(void));
void emit_request(NativeRequest request, size_t index);

/*
 * emit.c: the code for `ir`. If an instruction needs more room than the generator has, the result
 * is NULL and `too_large` is that instruction. The hot code that it adds expects the map `before`,
 * which is the usual one or the block's own.
 */
const uint8_t *emit_block(const Block *block, MapId before, CodeKey *too_large);
