/* The machine's own state, and its parts in the engine's hooks. */
#pragma once

#include "core/engine/engine.h"
#include "core/machine/machine.h"
#include "core/machine/stack/tracking.h"

typedef struct AddressRange {
    GuestAddr start, end;
} AddressRange;

typedef struct ThreadTracking {
    Stack *stack;        /* NULL until it first runs */
    uint64_t generation; /* of the stacks, when `stack` was last confirmed */
    GuestAddr sp, pc;    /* as it last left them, to see what the system has changed since */
    uint64_t instructions;

    /* Observers see an instruction once, however often it is started. */
    GuestAddr attended_pc;
    uint64_t attended_after;

    uint64_t jumped_after; /* when SP last left frames behind, plus one */
    StrayReturn stray;
    bool has_strayed;
    GuestAddr sp_misaligned_at;
    AddressRange *blocks; /* for --trace tls */
    AddressRange variables;
    unsigned keepers; /* the machine, and each snapshot that has the thread */
    bool has_run, tls_checked;
} ThreadTracking;

typedef struct TlsWatch {
    Observer observer;
    bool at_risk;
    unsigned unchecked_threads;
    struct {
        GuestAddr key;
        bool value;
    } * unwatched; /* reads of the thread pointer that were translated with no check due */
    GuestAddr last_checked;
    struct ThreadLocals *locals; /* for --trace tls */
} TlsWatch;

typedef struct FunctionWatch {
    Observer observer;
    size_t modules; /* that have been searched for it */
    GuestAddr address;
} FunctionWatch;

typedef struct Execution {
    GuestThread *thread; /* that runs, or ran last */
    bool running;
    EngineThread engine_thread;
    ExclusiveMonitor monitor;
    uint64_t instructions_before; /* this run */
    uint32_t next_thread_id;

    struct {
        GuestAddr key;
        unsigned value;
    } * breakpoints;
    const Observer *observers[31]; /* bit 31 of what is wanted stands for a breakpoint */
    size_t observer_count;
    Observer tracer;
    const Watcher *watcher;
    struct Checks *checks; /* or NULL */
    TlsWatch tls;
    FunctionWatch function;

    struct {
        GuestAddr key;
        bool value;
    } * derives_sp;           /* by PC */
    uint64_t unaligned_after; /* the count at the latest unaligned access, plus one */
} Execution;

/* In a hook: brings the running thread's registers and the count up to date, and returns it. */
GuestThread *machine_sync(Machine *machine);

void thread_release(GuestThread *thread);

/* watch.c */
bool on_page_lookup(void *context, GuestAddr page);
void on_access(void *context, Access access, GuestAddr address, unsigned size);

/* stack_hooks.c */
void follow_system_changes(Machine *machine, GuestThread *thread);
bool on_sp_falls(void *context, int64_t sp);
bool on_sp_moves(void *context, GuestAddr from, GuestAddr to);
void on_call(void *context, GuestAddr return_address, GuestAddr sp);
void on_return(void *context, GuestAddr target, GuestAddr sp, bool certain);

/* coroutines.c: the stack that SP has just jumped to, with its limit if that can be known. */
Stack *coroutine_stack(Machine *machine, Stack *stack, GuestAddr sp);

/* observers.c */
uint32_t on_translation(void *context, GuestAddr pc, InstructionSet isa, uint32_t encoding);
bool on_attention(void *context, GuestAddr pc, uint32_t wanted);

/* access_hooks.c */
bool on_bad_access(void *context, const Fault *fault);
UnalignedResult on_unaligned(void *context, const Fault *fault);

/* tls_watch.c */
void tls_watch_thread_starts(Machine *machine, const GuestThread *thread);
/* Watches again, if a thread has yet to be checked. */
void tls_watch_resume(Machine *machine);
void trace_variable(Machine *machine, const GuestThread *thread, Event event);

/* function.c */
void function_watch_start(Machine *machine);

/* tracing.c */
void tracing_start(Machine *machine);
void trace_guest_call(void *context, GuestAddr target);
void trace_fault(Machine *machine, const GuestThread *thread, const Fault *fault);
bool tracing_watches(const Machine *machine, GuestAddr page);
void trace_access(Machine *machine, Access access, GuestAddr address, unsigned size);
