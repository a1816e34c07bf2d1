/*
 * Executes guest instructions, counted exactly. It reports what it sees through hooks and keeps
 * no opinion of its own. There is one engine in a process.
 */
#pragma once

#include "core/arch/instruction.h"
#include "core/arch/models.h"
#include "core/engine/probes.h"
#include "core/engine/profile_counters.h"
#include "core/engine/stop.h"
#include "core/memory/memory.h"

/* Code from here up is the kernel's, and may use ARMv6K on any 32-bit core. */
#define KERNEL_CODE_START 0xffff0000U

typedef enum UnalignedResult {
    UNALIGNED_FAULTS,
    UNALIGNED_WORKS,
    UNALIGNED_DROPS_LOW_BITS, /* and a single word load rotates, as before ARMv6 */
} UnalignedResult;

/* A hook may use engine_pc, engine_executed and engine_sync, and may have code retranslated. */
typedef struct EngineHooks {
    void *context;

    /* An instruction is being translated. `probes` starts empty. */
    void (*translating)(void *context, const Instruction *instruction, Probes *probes);
    /* False if `translating` would do nothing now, for any instruction. Optional. */
    bool (*has_probes)(void *context);
    /* Before one that has `callbacks`, and again if it is retried. True stops the run there. */
    bool (*before_instruction)(void *context, GuestAddr pc, uint32_t callbacks);

    /*
     * Before SP falls by a constant to below the shadow stack's `low`, and before any other change
     * that could be more than a function tidying its own frame. False makes it an overflow.
     */
    bool (*sp_falls)(void *context, int64_t sp);
    bool (*sp_moves)(void *context, GuestAddr from, GuestAddr to);

    /*
     * Calls and returns that the shadow stack cannot settle. `certain` is false for a plain jump.
     */
    void (*calls)(void *context, GuestAddr return_address, GuestAddr sp);
    void (*returns)(void *context, GuestAddr target, GuestAddr sp, bool certain);
    /* Before each call, if the configuration asks for it. */
    void (*before_call)(void *context, GuestAddr target);
    /* Code was freed or set aside, so every frame's `host_return` must become
     * engine_default_host_return. */
    void (*code_left)(void *context);

    /*
     * Native code has reached a system call, and has stored the integer registers and PC. True if
     * the hook has served it, changing only the first register; false ends the run with `stop`.
     */
    bool (*system_call)(void *context, const Stop *stop);

    /* True carries on: a read gives 0 and a write is lost. */
    bool (*bad_access)(void *context, const Fault *fault);
    UnalignedResult (*unaligned)(void *context, const Fault *fault);

    /* After each access that touches a watched range. */
    void (*accessed)(void *context, Access access, GuestAddr address, unsigned size);

    /* The value of the system counter, which ticks at COUNTER_HZ. */
    uint64_t (*system_counter)(void *context);
} EngineHooks;

enum {
    COUNTER_HZ = 1000000000
};

typedef struct EngineConfig {
    Arch arch;
    const CpuModel *cpu;
    GuestMemory *memory;
    EngineHooks hooks;
    ProfileHooks profile;
    bool portable;      /* never use our own code generator */
    bool every_call;    /* is announced */
    bool may_be_shared; /* other processes can see shared regions, so atomics there must be real */
} EngineConfig;

typedef struct ExclusiveMonitor {
    GuestAddr address; /* MONITOR_CLEAR if none */
    uint64_t value[2];
} ExclusiveMonitor;

#define MONITOR_CLEAR UINT64_MAX

/* What a run reads and changes besides memory. */
typedef struct EngineThread {
    Registers *regs;
    ExclusiveMonitor *monitor;
    ShadowStack *shadow_stack; /* a hook may point this at another stack's */
} EngineThread;

void engine_start(const EngineConfig *config);
void engine_end(void);

/* Between runs: replaces the extra features. The array must last until the next call. */
void engine_set_extra_features(const ExtraFeatures *extra_features, size_t count);
/* Whether our own code generator is in use. */
bool engine_is_native(void);

Stop engine_run(EngineThread *thread, uint64_t budget);

/* Safe in a signal handler. */
void engine_interrupt(void);
/* For `accessed`: ends the run with `kind` once this instruction is complete. */
void engine_stop_after_instruction(StopKind kind);

/* Has `accessed` hear of these ranges, in place of any given before. They may overlap. */
void engine_watch(const WatchedRange *ranges, size_t count);

enum {
    BYTES_PER_WRITE_MARK = 4,
    WRITE_MARKS = 1 << 30, /* enough for 32-bit addresses */
    WRITE_MARK_TABLES = BYTES_PER_WRITE_MARK,
};

/* The tables lie one after another, and a store's later marks may run on past the end of one. */
#define WRITE_MARKS_SIZE ((size_t)WRITE_MARK_TABLES * WRITE_MARKS + 64)

/*
 * Has each store set the top bit of the marks for its bytes, and perhaps of the next few. They are
 * numbered by address, modulo WRITE_MARKS. In table N each stands for the bytes that lie N further
 * on, so that a store needs no test of its alignment. NULL ends that. It slows the portable
 * generator badly.
 */
void engine_mark_writes(uint8_t *marks);

/* Instructions completed by this run, or the last. */
uint64_t engine_executed(void);
/* In `system_call`: returns engine_executed, and has that count from here. The budget stays. */
uint64_t engine_restart_count(void);
/* After that: ends the run with STOP_INTERRUPT once exactly so many more instructions are done. */
void engine_interrupt_after(uint64_t instructions);
/* In a hook: the current instruction. */
GuestAddr engine_pc(void);
/* In a hook: brings the thread's registers up to date. Changes to them are not taken back. */
void engine_sync(void);

enum {
    ARGUMENT_REGISTERS = 4
};

/*
 * In `before_instruction`: a much cheaper engine_sync, of only those registers, LR and SP. It
 * returns what engine_executed would.
 */
uint64_t engine_sync_arguments(void);
/* In `before_instruction`: changes one of those registers. */
void engine_set_argument(unsigned number, uint64_t value);

/* Has the code in a range, or all code, translated afresh, so that it can get other probes. */
void engine_retranslate(GuestAddr start, GuestAddr end);
void engine_retranslate_all(void);
/*
 * Between runs: starts or ends a detour, on which all code is translated afresh. So a run can have
 * other probes everywhere, and the usual code is still there afterwards.
 */
void engine_set_detour(bool is_on);

/*
 * The `host_return` of a frame that generated code did not push. One more than it serves as well.
 */
uintptr_t engine_default_host_return(void);

/* In `sp_moves`: whether the code that leads here computes the new SP from the old. */
bool engine_sp_is_derived(void);
