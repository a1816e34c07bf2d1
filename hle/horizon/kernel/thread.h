/* Threads, and what they wait for. */
#pragma once

#include "hle/horizon/kernel/object.h"

enum {
    MAX_THREADS = 32,
    HIGHEST_PRIORITY = 0x18,
    CORE_COUNT = 4,
    MAX_AWAITED = 256,
    THREAD_BLOCK_SIZE = 0x200,
    FOREVER = -1,
};

typedef enum WaitKind {
    WAIT_NONE,
    WAIT_SLEEP,
    WAIT_OBJECTS,
    WAIT_ADDRESS,
    WAIT_SERVICE, /* for a reply that is on its way */
    WAIT_NETWORK,
} WaitKind;

typedef struct ThreadWait {
    WaitKind kind;
    bool timed;
    uint64_t began_frame;
    uint64_t began_at; /* an instruction count, so that equals wake in order */

    Object *objects[MAX_AWAITED]; /* each holds a reference */
    uint32_t object_count;
    bool all;
    uint32_t address;
    uint64_t sockets; /* a bit for each one whose closing ends the wait */
} ThreadWait;

/* Kept from one try of a request to the next, and zeroed by its reply. */
typedef struct Retry {
    uint64_t deadline;
    uint32_t progress; /* the handler's own, such as the bytes that it has sent */
} Retry;

struct Thread {
    Object object;
    Horizon *horizon;
    TAILQ_ENTRY(Thread) link;
    Task *task; /* NULL once it has exited */
    uint32_t id;
    int priority;
    int inherited_priority; /* of the most urgent thread that waits for one of its mutexes */
    int core;
    bool runs_alone; /* no other thread runs unless this one waits for it */
    uint32_t block;  /* its thread-local block */
    Stack *stack;
    LIST_HEAD(, Mutex) mutexes;
    bool panicking;                /* inside Rust's panic hook */
    bool writing_stream;           /* its next debug string is a piece of stderr */
    uint64_t interrupt_wait_frame; /* when it last waited for a periodic event, or 0 */
    uint64_t svc_count;
    Registers *backdoor_caller; /* while it is in svcBackdoor, the registers to go back to */
    Retry retry;
    char failed_open[160]; /* its last request for a handle, if that failed */
    ThreadWait wait;
};

extern const ObjectType thread_type;

/* NULL if there are too many. It belongs to the kernel until it exits. */
Thread *thread_start(Horizon *h, uint32_t entry, uint32_t argument, uint32_t stack_top,
                     int priority, int core);
void thread_update_priority(Thread *thread);

static inline Registers *thread_registers(const Thread *thread)
{
    return &thread->task->thread->regs;
}

static inline int thread_effective_priority(const Thread *thread)
{
    return thread->inherited_priority < thread->priority ? thread->inherited_priority
                                                         : thread->priority;
}

/* Whether it has lately waited for an event that a device signals, as libctru's threads do. */
static inline bool thread_serves_interrupts(const Thread *thread)
{
    return thread->interrupt_wait_frame && thread->interrupt_wait_frame >= thread->horizon->frame;
}

/* A negative timeout means none. The registers that the thread has now are those of a timeout. */
void thread_wait(Thread *thread, WaitKind kind, int64_t timeout_ns);
/* The same, but any of the host's descriptors can end it too. */
void thread_wait_for_host(Thread *thread, WaitKind kind, int64_t timeout_ns,
                          const struct pollfd *descriptors, size_t count);
/* Cleans up after a wait that the scheduler has ended. */
void thread_wait_ended(Thread *thread);
/* Whether a timeout or a timer will end its wait. */
bool thread_will_wake(const Thread *thread);
void thread_describe_wait(const Thread *thread, char *text, size_t capacity);

/* Wakes the threads that `object` now satisfies, the most urgent first. */
void wake_waiters(Horizon *h, Object *object);
/* Ends the waits on any of these sockets. */
void wake_service_waiters(Horizon *h, uint64_t sockets);
