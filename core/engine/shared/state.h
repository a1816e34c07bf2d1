/* What the engine's dispatcher and its two code generators share. */
#pragma once

#include "core/engine/engine.h"

#include <signal.h>

/*
 * Where an instruction is and how to decode it: its address with the Thumb bit, then the IT
 * state. The bits above those tell the several translations of one place apart.
 */
typedef uint64_t CodeKey;

enum {
    KEY_IT_SHIFT = ADDRESS_BITS_AARCH64,
    KEY_VECTOR_MODE_SHIFT = 56, /* the five bits of FPSCR_VECTOR_MODE, side by side */
    KEY_VARIANT_SHIFT = 56,     /* in their place without KEY_PORTABLE, in the block table alone */
};
/* The bits that an address in a 64-bit guest can have. */
#define GUEST_RANGE (((uint64_t)1 << ADDRESS_BITS_AARCH64) - 1)

#define KEY_BIG_ENDIAN ((CodeKey)1 << 61)
#define KEY_PORTABLE ((CodeKey)1 << 62)
#define KEY_SINGLE ((CodeKey)1 << 63) /* with KEY_PORTABLE */
/* Without KEY_PORTABLE: a second copy of a block whose place a trace has taken. */
#define KEY_PLAIN ((CodeKey)1 << 63)

static inline GuestAddr key_pc(CodeKey key)
{
    return key & (((CodeKey)1 << KEY_IT_SHIFT) - 2);
}

static inline uint8_t key_it_state(CodeKey key)
{
    return (uint8_t)(key >> KEY_IT_SHIFT);
}

enum {
    MAX_BLOCK_INSTRUCTIONS = 128,
};

/* Names a count of shared/counters.h. 0 is none. */
typedef uint32_t CountId;
#define COUNT_ID_BITS 20

/* An instruction within a running block. */
typedef struct Position {
    CodeKey key;
    unsigned unfinished; /* it and those after it, which the block has already counted */
    CountId count;       /* that the block has added one to */
} Position;

/* One call of an AccessProbe, all but its address. */
typedef struct AccessCall {
    AccessCallback *callback;
    void *context;
    unsigned size; /* 0 at a function's entry, whose probes may hear of it again */
    Access access;
    const AccessWindow *ignored;
} AccessCall;

/*
 * What generated code calls when a test of an instruction's operands fails, before the instruction
 * has changed a register. In native code, true leaves the block so that it can be translated again.
 */
typedef struct Guard {
    bool (*failed)(struct Guard *guard);
} Guard;

/* Why a code generator's run came back. The thread's registers are up to date in every case. */
typedef enum RunResult {
    RUN_AGAIN,   /* only the dispatcher can say what is next */
    RUN_BUDGET,  /* the next block is longer than the budget */
    RUN_REFUSED, /* the next instruction needs the portable path */
    RUN_STOPPED, /* see `stop` */
} RunResult;

/* How hooks reach into whichever generator's code is running. */
typedef struct Generator {
    Position (*position)(void);
    int64_t (*budget)(void);
    void (*store_integer_registers)(void);
    /* Takes the floating-point exceptions that the host has gathered, as FPSCR bits. Optional. */
    uint32_t (*take_fp_exceptions)(void);
    /* Is told that the guest has written FPSCR. Optional. */
    void (*fp_mode_changed)(void);
} Generator;

/* Aids to work on the engine, each named by a word in the variable FAULTLINE_ENGINE. */
enum {
    DEBUG_VERIFY = 1,    /* "verify": checks the IR of every block */
    DEBUG_PRINT = 2,     /* "print": lists it on standard error */
    DEBUG_NO_SPILLS = 4, /* "no-spills": makes an instruction too large as soon as it spills */
    DEBUG_NO_TRACES = 8, /* "no-traces": leaves hot code as it is */
    DEBUG_ALL_HOT = 16,  /* "all-hot": takes any code that runs for a moment to be hot */
};

/* What belongs to the guest process, and lasts from engine_start to engine_end. */
typedef struct Engine {
    EngineConfig config;
    bool native;         /* our own code generator is in use */
    FeatureSet features; /* the core's own, and all that were added for any code */
    const ExtraFeatures *extra_features;
    size_t extra_feature_count;
    bool has_guarded_pages; /* or has had, so that indirect branches are checked */
    bool real_atomics;
    unsigned variant;          /* see blocks.h */
    uint8_t *write_marks;      /* see engine_mark_writes */
    uint8_t *translated_marks; /* the latest that were not NULL */
    bool saves_code;           /* or may: see code_image.h */
    unsigned debugging;
} Engine;

/*
 * What belongs to the virtual CPU, on which the guest's threads take turns. During a run their
 * registers are in the running generator's own part of it: `native` or `unicorn.env`.
 */
typedef struct Vcpu {
    EngineThread *thread;
    const Generator *running; /* or NULL between blocks */
    uint32_t fp_mode;         /* cpu_state_fp_mode, where generated code can compare it */
    uint64_t runs;

    uint64_t executed; /* in earlier slices */
    uint64_t counted_from;
    uint64_t limit; /* of `executed`: the budget, unless engine_interrupt_after has lowered it */
    int64_t slice;  /* instructions granted to the generator */
    int64_t budget; /* what is left of them; native code keeps it in a host register */
    const struct PortableStep *portable_step; /* the last of the latest portable block */

    Stop stop;
    bool stop_pending; /* after this instruction */
    volatile sig_atomic_t interrupted;
} Vcpu;

extern Engine engine;
extern Vcpu vcpu;

/* Whether generated code can reach a host address by its distance from our static variables. */
static inline bool is_near_state(int64_t address)
{
    return (uint64_t)address - (uintptr_t)&engine + INT32_MAX / 2 < INT32_MAX;
}

/* What engine_executed gives while so much of the current slice is left. */
static inline uint64_t executed_with_unused(int64_t unused)
{
    return vcpu.executed + (uint64_t)(vcpu.slice - unused) - vcpu.counted_from;
}

static inline bool engine_is_64_bit(void)
{
    return engine.config.arch == ARCH_AARCH64;
}

static inline bool engine_has(Feature feature)
{
    return (engine.features & FEATURE_BIT(feature)) != 0;
}

static inline FeatureSet engine_features_at(GuestAddr pc)
{
    return features_at(engine.config.cpu, engine.extra_features, engine.extra_feature_count, pc);
}

static inline InstructionSet key_isa(CodeKey key)
{
    if (engine_is_64_bit())
        return ISA_A64;
    return key & 1 ? ISA_THUMB : ISA_ARM;
}

/* Our own code generator takes for granted that SP has none of these bits. */
static inline uint64_t odd_sp_bits(void)
{
    return engine_is_64_bit() ? ~GUEST_RANGE | 15 : 3;
}

/* Whether a jump to `target`, with its Thumb bit, can be used as a key as it is. */
static inline bool target_is_key(GuestAddr target)
{
    if (engine_is_64_bit())
        return (target & (~GUEST_RANGE | 3)) == 0;
    return (target & 3) != 2;
}

CodeKey key_of_registers(const Registers *regs);
void registers_set_key(Registers *regs, CodeKey key);

/* These fill in `stop` and return RUN_STOPPED. */
RunResult stop_with(StopKind kind, GuestAddr pc);
RunResult stop_with_fault(const Fault *fault);
/* `fault` has all but its kind, which depends on what lies at its address. */
void classify_bad_access(Fault *fault);
