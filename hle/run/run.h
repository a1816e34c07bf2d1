/* One run of one program: what the frontend starts, and what a guest system is given. */
#pragma once

#include "core/debug/debugger.h"
#include "core/program/elf/elf.h"
#include "hle/host/sandbox.h"
#include "hle/run/horizon_options.h"
#include "hle/run/linux_options.h"
#include "hle/run/process_hooks.h"
#include "hle/run/semihosting_options.h"
#include "hle/sched/policy.h"

/* A number that the user may or may not have given. */
typedef struct Optional {
    bool given;
    uint64_t value;
} Optional;

typedef struct RunOptions {
    const char *program;
    Optional program_fd;    /* if the kernel has opened the program for us */
    char *const *arguments; /* those after the program; ends with NULL */
    const char *system;     /* --os, or NULL */
    const CpuModel *cpu;    /* or NULL */
    Optional stack_size, thread_stack_size, guard_size, seed, max_instructions, timeout_ns;
    ScheduleInterval *schedule; /* --schedule, or NULL */
    MachineOptions machine;
    LinuxOptions linux_options;
    HorizonOptions horizon_options;
    SemihostingOptions semihosting_options;
    SandboxOptions sandbox;
    const ProcessHooks *process_hooks; /* or NULL */
    const char *inherited_state;       /* from the GuestCommand that began this run, or NULL */
    Journal *journal;                  /* to record the run in, or NULL */
} RunOptions;

typedef struct Run {
    const RunOptions *options;
    Arena *arena; /* all of the guest system's and the scheduler's state */
    Host *host;
    Machine *machine;
    Scheduler *scheduler;
    struct Recorder *recorder; /* under --record, or NULL */
    GuestAddr lowest_address;  /* of a program that cannot move, or 0 */
    struct MachineSnapshot *saved_machine;
    struct MemorySnapshot *saved_memory;
} Run;

/* Runs until the machine has an outcome. */
void run_to_end(Run *run);
void run_destroy(Run *run);

/* For debugger_for_live. */
LiveSystem run_live_system(Run *run);

/*
 * Remembers this moment, which must be outside scheduler_run and with no host call under way. A
 * reset puts back memory, machine and arena, forgets the findings and keeps translated code. What
 * the run did to the host, such as opening or reading a descriptor, is undone only in a sandbox.
 */
void run_save(Run *run);
void run_reset(Run *run);

/* For a guest system, once it knows its target: creates the machine, host and scheduler. */
void run_create_machine(Run *run, const Target *target);

typedef struct GuestSystem {
    const Platform *platform;
    /* `elf` is NULL unless the file is an ELF; `head` holds its first bytes. */
    bool (*recognises)(const ElfFile *elf, const uint8_t *head, size_t head_size);
    /* Creates the machine, loads the program, attaches itself and spawns the first task. */
    bool (*start)(Run *run, const ElfFile *elf, Failure *failure);
} GuestSystem;
