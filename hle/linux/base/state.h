/* What the emulated kernel knows about the guest process and its threads. */
#pragma once

#include "core/explain/diagnose/diagnose.h"
#include "hle/linux/base/call.h"
#include "hle/run/run.h"

#include <signal.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum {
    SIGNAL_COUNT = 64,
    THREAD_BUCKETS = 1024,
    FUTEX_BUCKETS = 1024,
    THREAD_NAME_SIZE = 16,
    HANDLED_PLACES = 16,
};

/* Signal N is bit N - 1, as in the kernel. */
typedef uint64_t SignalSet;

typedef struct PendingSignals {
    SignalSet set;
    TAILQ_HEAD(, QueuedSignal) queue;
} PendingSignals;

/* The 64-bit kernel's struct sigaction. */
typedef struct SignalAction {
    GuestAddr handler;
    uint64_t flags;
    GuestAddr restorer;
    SignalSet mask;
} SignalAction;

/* The 64-bit kernel's stack_t. */
typedef struct SignalStack {
    GuestAddr base;
    uint32_t flags;
    uint64_t size;
} SignalStack;

/* A fault that went to the guest's handler. It is reported only if the guest then dies of it. */
typedef struct HandledFault {
    Finding *finding;
    GuestAddr pc, sp;
    GuestAddr frame;    /* of the signal */
    bool raised_again;  /* the handler returned with a fatal signal pending */
    uint64_t raised_at; /* the instruction count when the handler turned it into a call */
} HandledFault;

typedef struct FutexWait {
    TAILQ_ENTRY(Thread) link;
    GuestAddr address;
    uint32_t bitset, expected;
    bool queued, woken;
    uint64_t resumed_at; /* the instruction count when its last wait ended in a wake, or 0 */
    bool is_starved;     /* it was woken, found the lock taken again, and went back to waiting */
} FutexWait;

/* A thread's part in ptrace; see lifecycle/tracer.c. */
typedef struct Tracing {
    bool is_tracer;     /* it shares our memory, but the guest takes it for another process */
    bool is_attached;   /* a tracer has stopped it */
    bool stop_was_seen; /* by the tracer's wait4 */
    bool is_held;       /* it would be running otherwise */
} Tracing;

struct Thread {
    Process *process;
    Task *task;
    Registers *regs;
    int tid;
    char name[THREAD_NAME_SIZE];
    TAILQ_ENTRY(Thread) link;
    LIST_ENTRY(Thread) bucket_link;
    Call call;

    bool passes_tagged_addresses; /* to system calls: PR_TAGGED_ADDR_ENABLE */
    GuestAddr clear_tid, robust_list;
    FutexWait futex;
    struct {
        GuestAddr address;
        uint64_t words[2];
        bool is_needed_again; /* to free the stack by */
    } moved_record;           /* what libc had noted of a stack that enlarging has moved */
    Stack *stack;
    uint64_t cpu_time; /* in nanoseconds once `times_threads`, and until then in instructions */
    uint8_t *cores;    /* its own affinity mask, or NULL for the host's */

    SignalSet blocked;
    SignalSet blocked_before_call; /* while `call_has_mask` */
    bool call_has_mask;
    SignalSet awaited;
    SignalSet offered; /* those of the process's pending signals that are meant for it */
    PendingSignals pending;
    SignalStack signal_stack;
    StackOrigin signal_stack_origin;
    Stack *declared_signal_stack;
    HandledFault fault;
    Tracing tracing;
};

/* Region.tag */
enum {
    TAG_SYSTEM_V = 1,
    TAG_NOT_FORKED = 2,
    TAG_WIPED_ON_FORK = 4,
    TAG_NOT_READABLE = 8, /* as the guest asked for it; ARM lets it read all the same */
    TAG_GROWS_DOWN = 16,
};

/* A request that a kernel with smaller pages or more address bits would have granted. */
typedef struct Refusal {
    const char *call; /* its name, or NULL if there has been none */
    unsigned reason;  /* a RefusalReason */
    uint64_t value;   /* the address, offset or size that was at fault */
    GuestAddr caller; /* of the function that made the system call */
    uint32_t thread;
    uint64_t count; /* of all so far, of which this is the latest */
} Refusal;

typedef struct AddressSpace {
    GuestAddr end;                  /* of the addresses that a program can use */
    GuestAddr heap_start, heap_end; /* the break */
    GuestAddr mapping_ceiling;      /* mmap searches downward from here */
    GuestAddr stack_top, stack_limit, guard_start;
    GuestAddr signal_return, rt_signal_return; /* the kernel's own code that makes these calls */
    GuestAddr arguments, environment, environment_end, auxv;
    uint64_t auxv_size;
    Refusal refusal;
} AddressSpace;

typedef struct MemoryLocks {
    bool any;    /* the guest has asked for one */
    bool future; /* MCL_FUTURE */
    int future_flags;
} MemoryLocks;

typedef struct Limit {
    uint64_t soft, hard;
} Limit;

typedef struct Limits {
    Limit guest[RLIM_NLIMITS];
    Limit own[RLIM_NLIMITS]; /* the host's, before the guest changed them */
    unsigned known, changed; /* bit sets */
} Limits;

typedef struct Timers {
    struct GuestTimer **table; /* the three of setitimer, then those of timer_create */
    size_t capacity, first_free, armed;
} Timers;

struct Process {
    Run *run;
    Arena *arena;
    Host *host;
    Machine *machine;
    GuestMemory *memory;
    Scheduler *scheduler;
    Arch arch;
    unsigned word_size;
    const uint16_t *rows; /* by system call number */

    int host_pid;
    int seeded_pid; /* the host's id of the process whose id --seed fixes, or 0 */
    char *executable;
    struct stat executable_status;
    const char *sysroot; /* or NULL */
    bool sysroot_only_has_libraries;
    uint32_t personality;
    Limits limits;
    AddressSpace space;
    MemoryLocks locks;

    TAILQ_HEAD(, Thread) threads;
    LIST_HEAD(, Thread) thread_buckets[THREAD_BUCKETS];
    size_t thread_count;
    unsigned next_thread;
    TAILQ_HEAD(FutexQueue, Thread) futex_queues[FUTEX_BUCKETS];
    struct VforkChild *vfork;
    struct {
        int id;     /* or 0 if there is none to wait for */
        int status; /* as wait4 gives it, once the thread has ended */
    } tracer;
    bool has_other_processes; /* it has forked, or another guest process started it */
    struct {
        Timer timer;
        uint64_t instructions; /* the count when the timer started */
    } grace_period; /* the time that another process gets to kill this one when it is stuck */

    SignalAction actions[SIGNAL_COUNT + 1];
    PendingSignals pending;
    size_t queued_signals;
    struct {
        GuestAddr pc;
        unsigned count;
    } handled_places[HANDLED_PLACES];

    struct Descriptor *descriptors;
    size_t descriptor_capacity;
    struct {
        int fd;
        char *path;
    } last_opened;              /* names a library in a root that has no /proc */
    uint64_t last_stderr_write; /* the instruction count at the last write to stderr */
    size_t signalfd_end;        /* past the highest signalfd so far */

    Timers timers;
    uint64_t monotonic_base;
    Thread *running;
    bool times_threads; /* the guest has asked for a thread's CPU time */
    uint64_t running_since;
    uint64_t forked_at; /* the instruction count */
};

static inline bool is_aarch64(const Process *process)
{
    return process->arch == ARCH_AARCH64;
}

static inline uint64_t page_size(const Process *process)
{
    return process->machine->target.page_size;
}

static inline uint64_t truncate_to_word(const Process *process, uint64_t value)
{
    return is_aarch64(process) ? value : (uint32_t)value;
}

MUST_CHECK static inline bool read_word(Process *process, GuestAddr address, uint64_t *word)
{
    *word = 0;
    return mem_read(process->memory, address, word, process->word_size);
}

/* These give 0 or -EFAULT, ready to be a call's result. */

MUST_CHECK static inline int copy_in(Process *process, GuestAddr address, void *out, size_t size)
{
    return mem_read(process->memory, address, out, size) ? 0 : -EFAULT;
}

MUST_CHECK static inline int copy_out(Process *process, GuestAddr address, const void *data,
                                      size_t size)
{
    return mem_write(process->memory, address, data, size) ? 0 : -EFAULT;
}

MUST_CHECK static inline int write_word(Process *process, GuestAddr address, uint64_t word)
{
    return copy_out(process, address, &word, process->word_size);
}

/* For a write whose failure the kernel ignores. */
static inline void try_copy_out(Process *process, GuestAddr address, const void *data, size_t size)
{
    const bool written = mem_write(process->memory, address, data, size);
    (void)written;
}
