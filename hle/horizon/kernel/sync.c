/* The calls on events, timers, mutexes and semaphores. */
#include "hle/horizon/kernel/sync.h"

#include "hle/horizon/kernel/svc.h"

#include "hle/horizon/kernel/limits.h"
#include <limits.h>

/* A faster timer would leave no time for anything else, as on a console. */
enum {
    SHORTEST_INTERVAL_NS = 10000
};

typedef struct KernelTimer {
    KernelEvent event;
    Horizon *horizon;
    Timer timer;
    uint64_t due, interval;
    bool running;
} KernelTimer;

typedef struct Mutex {
    Object object;
    Thread *holder;
    uint64_t depth;
    LIST_ENTRY(Mutex) link;
} Mutex;

typedef struct Semaphore {
    Object object;
    int32_t count, maximum;
} Semaphore;

/* Events. */

static bool event_is_ready(const Object *object, const Thread *waiter)
{
    (void)waiter;
    return ((const KernelEvent *)object)->signalled;
}

static void event_acquire(Horizon *h, Object *object, Thread *waiter)
{
    (void)h, (void)waiter;
    KernelEvent *event = (KernelEvent *)object;
    if (event->reset == RESET_ONE_SHOT)
        event->signalled = false;
}

const ObjectType event_type = {"an event", sizeof(KernelEvent), event_is_ready, event_acquire,
                               NULL,       RESOURCE_EVENTS};

KernelEvent *event_create(Horizon *h, ResetType reset, const char *purpose)
{
    KernelEvent *event = object_create(h, &event_type);
    event->reset = reset;
    event->object.purpose = purpose;
    return event;
}

void event_signal(Horizon *h, KernelEvent *event)
{
    if (!event)
        return;
    /* A waiter may hold the last reference. */
    object_retain(event);
    event->signalled = true;
    wake_waiters(h, &event->object);
    if (event->reset == RESET_PULSE)
        event->signalled = false;
    object_release(h, event);
}

void event_register(Horizon *h, KernelEvent **slot, Object *event, const char *purpose)
{
    KernelEvent *before = *slot;
    if (before)
        before->object.periodic = false;
    *slot = object_retain(object_as(event, &event_type));
    if (*slot) {
        event->purpose = purpose;
        event->periodic = event->for_library = true;
    }
    object_release(h, before);
}

static Result create_resettable(const Thread *caller, const ObjectType *type, uint32_t *r)
{
    if (r[1] > RESET_PULSE)
        return RESULT_BAD_ENUM;
    ResetType reset = r[1];
    void *event;
    Result result = object_create_for(caller, type, &event, &r[1]);
    if (!failed(result))
        ((KernelEvent *)event)->reset = reset;
    return result;
}

static Result clear(KernelEvent *event)
{
    if (!event)
        return RESULT_BAD_HANDLE;
    event->signalled = false;
    return RESULT_OK;
}

Result svc_create_event(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    return create_resettable(caller, &event_type, r);
}

Result svc_signal_event(Horizon *h, Thread *caller, uint32_t *r)
{
    KernelEvent *event = handle_object(caller, r[0], &event_type);
    if (event)
        object_order(caller, ORDER_RELEASE, event);
    event_signal(h, event);
    return event ? RESULT_OK : RESULT_BAD_HANDLE;
}

Result svc_clear_event(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    return clear(handle_object(caller, r[0], &event_type));
}

/* Timers. */

static void timer_stop(Horizon *h, Object *object)
{
    KernelTimer *timer = (KernelTimer *)object;
    if (timer->running)
        scheduler_stop_timer(h->run->scheduler, &timer->timer);
    timer->running = false;
}

const ObjectType timer_type = {"a timer",     sizeof(KernelTimer), event_is_ready,
                               event_acquire, timer_stop,          RESOURCE_TIMERS};

bool timer_is_running(Object *object)
{
    const KernelTimer *timer = object_as(object, &timer_type);
    return timer && timer->running;
}

static void timer_schedule(KernelTimer *timer, uint64_t delay)
{
    timer->due += delay;
    timer->running = true;
    scheduler_start_timer(timer->horizon->run->scheduler, &timer->timer, timer->due);
}

static void timer_expired(void *context)
{
    KernelTimer *timer = context;
    timer->running = false;
    if (timer->interval)
        timer_schedule(timer, max_u64(timer->interval, SHORTEST_INTERVAL_NS));
    event_signal(timer->horizon, &timer->event);
}

Result svc_create_timer(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    return create_resettable(caller, &timer_type, r);
}

Result svc_set_timer(Horizon *h, Thread *caller, uint32_t *r)
{
    KernelTimer *timer = handle_object(caller, r[0], &timer_type);
    uint64_t first = join_words(r[2], r[3]);
    uint64_t interval = join_words(r[1], r[4]);
    if (first > INT64_MAX || interval > INT64_MAX)
        return RESULT_OUT_OF_RANGE;
    if (!timer)
        return RESULT_BAD_HANDLE;
    timer_stop(h, &timer->event.object);
    object_order(caller, ORDER_RELEASE, timer);
    timer->horizon = h;
    timer->timer.expired = timer_expired;
    timer->timer.context = timer;
    timer->interval = interval;
    timer->due = now_ns(h);
    if (first)
        timer_schedule(timer, first);
    else
        timer_expired(timer);
    return RESULT_OK;
}

Result svc_cancel_timer(Horizon *h, Thread *caller, uint32_t *r)
{
    Object *timer = handle_object(caller, r[0], &timer_type);
    if (timer)
        timer_stop(h, timer);
    return timer ? RESULT_OK : RESULT_BAD_HANDLE;
}

Result svc_clear_timer(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    return clear(handle_object(caller, r[0], &timer_type));
}

/* Mutexes. A held one has a reference from its holder. */

static bool mutex_is_ready(const Object *object, const Thread *waiter)
{
    const Mutex *mutex = (const Mutex *)object;
    return !mutex->holder || mutex->holder == waiter;
}

static void mutex_acquire(Horizon *h, Object *object, Thread *waiter)
{
    (void)h;
    Mutex *mutex = (Mutex *)object;
    if (mutex->depth++ > 0)
        return;
    mutex->holder = waiter;
    object_order(waiter, ORDER_LOCK, mutex);
    object_retain(mutex);
    LIST_INSERT_HEAD(&waiter->mutexes, mutex, link);
}

static const ObjectType mutex_type = {"a mutex",     sizeof(Mutex), mutex_is_ready,
                                      mutex_acquire, NULL,          RESOURCE_MUTEXES};

Object *mutex_create(Horizon *h)
{
    return object_create(h, &mutex_type);
}

const Thread *mutex_holder(Object *object)
{
    const Mutex *mutex = object_as(object, &mutex_type);
    return mutex ? mutex->holder : NULL;
}

void mutex_inherit_priority(Object *object, const Thread *waiter)
{
    Mutex *mutex = object_as(object, &mutex_type);
    if (mutex && mutex->holder &&
        thread_effective_priority(waiter) < mutex->holder->inherited_priority) {
        mutex->holder->inherited_priority = thread_effective_priority(waiter);
        thread_update_priority(mutex->holder);
    }
}

static void mutex_unlock(Horizon *h, Mutex *mutex)
{
    Thread *former = mutex->holder;
    object_order(former, ORDER_UNLOCK, mutex);
    mutex->holder = NULL;
    mutex->depth = 0;
    LIST_REMOVE(mutex, link);
    wake_waiters(h, &mutex->object);
    object_release(h, mutex);

    former->inherited_priority = INT_MAX;
    thread_update_priority(former);
    const Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        for (uint32_t i = 0; i < thread->wait.object_count; i++)
            mutex_inherit_priority(thread->wait.objects[i], thread);
    }
}

void mutexes_abandon(Horizon *h, Thread *thread)
{
    while (!LIST_EMPTY(&thread->mutexes))
        mutex_unlock(h, LIST_FIRST(&thread->mutexes));
}

Result svc_create_mutex(Horizon *h, Thread *caller, uint32_t *r)
{
    void *mutex;
    bool locked = (uint8_t)r[1] != 0;
    Result result = object_create_for(caller, &mutex_type, &mutex, &r[1]);
    if (locked && !failed(result))
        mutex_acquire(h, mutex, caller);
    return result;
}

Result svc_release_mutex(Horizon *h, Thread *caller, uint32_t *r)
{
    Mutex *mutex = handle_object(caller, r[0], &mutex_type);
    if (!mutex)
        return RESULT_BAD_HANDLE;
    if (mutex->holder != caller)
        return RESULT_NOT_MUTEX_OWNER;
    if (--mutex->depth == 0)
        mutex_unlock(h, mutex);
    return RESULT_OK;
}

/* Semaphores. */

static bool semaphore_is_ready(const Object *object, const Thread *waiter)
{
    (void)waiter;
    return ((const Semaphore *)object)->count > 0;
}

static void semaphore_acquire(Horizon *h, Object *object, Thread *waiter)
{
    (void)h, (void)waiter;
    ((Semaphore *)object)->count--;
}

static const ObjectType semaphore_type = {
    "a semaphore", sizeof(Semaphore),  semaphore_is_ready, semaphore_acquire,
    NULL,          RESOURCE_SEMAPHORES};

Object *semaphore_create(Horizon *h, int32_t count, int32_t maximum)
{
    Semaphore *semaphore = object_create(h, &semaphore_type);
    semaphore->count = count;
    semaphore->maximum = maximum;
    return &semaphore->object;
}

Result svc_create_semaphore(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    if (r[2] > INT32_MAX || r[1] > r[2])
        return RESULT_BAD_COMBINATION;
    int32_t count = (int32_t)r[1];
    void *made;
    Result result = object_create_for(caller, &semaphore_type, &made, &r[1]);
    if (!failed(result)) {
        Semaphore *semaphore = made;
        semaphore->count = count;
        semaphore->maximum = (int32_t)r[2];
    }
    return result;
}

Result svc_release_semaphore(Horizon *h, Thread *caller, uint32_t *r)
{
    Semaphore *semaphore = handle_object(caller, r[1], &semaphore_type);
    if (!semaphore)
        return RESULT_BAD_HANDLE;
    if (r[2] > (uint32_t)(semaphore->maximum - semaphore->count))
        return RESULT_OUT_OF_RANGE;
    object_order(caller, ORDER_RELEASE, semaphore);
    r[1] = (uint32_t)semaphore->count;
    semaphore->count += (int32_t)r[2];
    wake_waiters(h, &semaphore->object);
    return RESULT_OK;
}
