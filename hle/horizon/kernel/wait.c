/* Waiting for objects, and for words in memory through an address arbiter. */
#include "hle/horizon/kernel/svc.h"
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/text.h"

#include "hle/horizon/kernel/limits.h"
#include <stdio.h>

/* Over two years. Programs pass such numbers for "no timeout". */
#define LONGEST_TIMEOUT_NS (INT64_C(1) << 56)

enum {
    ARBITER_WAKE,
    ARBITER_WAIT,
    ARBITER_DECREMENT_AND_WAIT,
    ARBITER_WAIT_TIMED,
    ARBITER_DECREMENT_AND_WAIT_TIMED,
};

static const ObjectType arbiter_type = {
    .name = "an address arbiter", .size = sizeof(Object), .resource = RESOURCE_ARBITERS};

void thread_wait(Thread *thread, WaitKind kind, int64_t timeout_ns)
{
    thread_wait_for_host(thread, kind, timeout_ns, NULL, 0);
}

void thread_wait_for_host(Thread *thread, WaitKind kind, int64_t timeout_ns,
                          const struct pollfd *descriptors, size_t count)
{
    Horizon *h = thread->horizon;
    ThreadWait *wait = &thread->wait;
    wait->kind = kind;
    wait->timed = timeout_ns >= 0 && timeout_ns < LONGEST_TIMEOUT_NS;
    wait->began_frame = h->frame;
    wait->began_at = h->machine->instructions;
    uint64_t deadline = wait->timed ? now_ns(h) + (uint64_t)timeout_ns : NO_DEADLINE;
    scheduler_wait(h->run->scheduler, thread->task, &(Wait){deadline, descriptors, count});
}

void thread_wait_ended(Thread *thread)
{
    ThreadWait *wait = &thread->wait;
    wait->kind = WAIT_NONE;
    while (wait->object_count > 0)
        object_release(thread->horizon, wait->objects[--wait->object_count]);
}

bool thread_will_wake(const Thread *thread)
{
    const ThreadWait *wait = &thread->wait;
    for (uint32_t i = 0; i < wait->object_count; i++) {
        if (timer_is_running(wait->objects[i]))
            return true;
    }
    return wait->timed;
}

static void wake(Thread *thread)
{
    if (thread->wait.kind != WAIT_NETWORK)
        thread_registers(thread)->r[0] = RESULT_OK;
    thread_wait_ended(thread);
    scheduler_wake(thread->horizon->run->scheduler, thread->task);
}

static bool wakes_before(const Thread *a, const Thread *b)
{
    if (!b || thread_effective_priority(a) != thread_effective_priority(b))
        return !b || thread_effective_priority(a) < thread_effective_priority(b);
    return a->wait.began_at < b->wait.began_at;
}

static bool is_ready(const Object *object, const Thread *waiter)
{
    return object->type->is_ready && object->type->is_ready(object, waiter);
}

/* The index of the object that ends the thread's wait (0 if it takes all of them), or -1. */
static int ready_index(const Thread *thread)
{
    const ThreadWait *wait = &thread->wait;
    for (uint32_t i = 0; i < wait->object_count; i++) {
        if (is_ready(wait->objects[i], thread) != wait->all)
            return wait->all ? -1 : (int)i;
    }
    return wait->all ? 0 : -1;
}

static uint32_t acquire_ready(Horizon *h, Thread *thread)
{
    const ThreadWait *wait = &thread->wait;
    uint32_t first = (uint32_t)ready_index(thread);
    for (uint32_t i = first; i < (wait->all ? wait->object_count : first + 1); i++) {
        Object *object = wait->objects[i];
        object_order(thread, ORDER_ACQUIRE, object);
        /* A service signals its events in answer to requests, which any thread may have made. */
        if (object->purpose)
            object_order(thread, ORDER_ACQUIRE, h);
        if (object->type->acquire && is_ready(object, thread))
            object->type->acquire(h, object, thread);
    }
    return first;
}

void wake_waiters(Horizon *h, Object *object)
{
    while (is_ready(object, NULL)) {
        Thread *next = NULL;
        Thread *thread;
        TAILQ_FOREACH (thread, &h->threads, link) {
            if (thread->wait.kind == WAIT_OBJECTS && ready_index(thread) >= 0 &&
                wakes_before(thread, next))
                next = thread;
        }
        if (!next)
            return;
        thread_registers(next)->r[1] = acquire_ready(h, next);
        wake(next);
    }
}

void wake_service_waiters(Horizon *h, uint64_t sockets)
{
    Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        if (thread->wait.kind == WAIT_NETWORK && thread->wait.sockets & sockets)
            wake(thread);
    }
}

static Result wait_for_handles(Thread *caller, const Handle *handles, uint32_t count,
                               int64_t timeout_ns, uint32_t *index)
{
    ThreadWait *wait = &caller->wait;
    for (uint32_t i = 0; i < count; i++) {
        Object *object = handle_object(caller, handles[i], NULL);
        if (!object) {
            thread_wait_ended(caller);
            return RESULT_BAD_HANDLE;
        }
        wait->objects[wait->object_count++] = object_retain(object);
        /* The thread that calls ndspInit waits once for a sound frame, and is the program's. */
        bool is_library_thread =
            object->for_library && (!object->periodic || caller->interrupt_wait_frame);
        if (is_library_thread && caller->id != 1 && caller->stack)
            stack_clear_setting(caller->stack);
        if (object->periodic)
            caller->interrupt_wait_frame = caller->horizon->frame + 1;
    }
    bool ready = ready_index(caller) >= 0;
    *index = ready ? acquire_ready(caller->horizon, caller) : UINT32_MAX;
    if (ready || timeout_ns == 0) {
        thread_wait_ended(caller);
    } else {
        thread_wait(caller, WAIT_OBJECTS, timeout_ns);
        for (uint32_t i = 0; i < count; i++)
            mutex_inherit_priority(wait->objects[i], caller);
    }
    return ready ? RESULT_OK : RESULT_TIMEOUT;
}

Result svc_wait(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    caller->wait.all = false;
    return wait_for_handles(caller, &r[0], 1, (int64_t)join_words(r[2], r[3]), &r[1]);
}

Result svc_wait_many(Horizon *h, Thread *caller, uint32_t *r)
{
    Handle handles[MAX_AWAITED];
    if (r[2] > MAX_AWAITED)
        return RESULT_OUT_OF_RANGE;
    if (!mem_read(h->memory, r[1], handles, r[2] * sizeof *handles))
        return RESULT_BAD_POINTER;
    caller->wait.all = (uint8_t)r[3] != 0;
    return wait_for_handles(caller, handles, r[2], (int64_t)join_words(r[0], r[4]), &r[1]);
}

Result svc_create_arbiter(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    void *arbiter;
    return object_create_for(caller, &arbiter_type, &arbiter, &r[1]);
}

/* A negative count stands for all. */
static void wake_at_address(Horizon *h, const Object *arbiter, uint32_t address, int32_t count)
{
    for (int32_t woken = 0; count < 0 || woken < count; woken++) {
        Thread *next = NULL;
        Thread *thread;
        TAILQ_FOREACH (thread, &h->threads, link) {
            const ThreadWait *wait = &thread->wait;
            if (wait->kind == WAIT_ADDRESS && wait->address == address &&
                wait->objects[0] == arbiter && wakes_before(thread, next))
                next = thread;
        }
        if (!next)
            return;
        wake(next);
    }
}

Result svc_arbitrate(Horizon *h, Thread *caller, uint32_t *r)
{
    Object *arbiter = handle_object(caller, r[0], &arbiter_type);
    uint32_t address = r[1];
    uint32_t type = r[2];
    if (!arbiter)
        return RESULT_BAD_HANDLE;
    if (type > ARBITER_DECREMENT_AND_WAIT_TIMED)
        return RESULT_BAD_ENUM;
    if (type == ARBITER_WAKE) {
        /* libctru's LightEvent_Wait returns with no barrier if it finds a sticky event set. */
        machine_note_order(h->machine, caller->task->thread, ORDER_RELEASE_WORD, address);
        wake_at_address(h, arbiter, address, (int32_t)r[3]);
        return RESULT_OK;
    }

    uint32_t word;
    if (!mem_read(h->memory, address, &word, sizeof word))
        return RESULT_BAD_POINTER;
    if ((int32_t)word >= (int32_t)r[3])
        return RESULT_OK;
    word--;
    if ((type == ARBITER_DECREMENT_AND_WAIT || type == ARBITER_DECREMENT_AND_WAIT_TIMED) &&
        !mem_write(h->memory, address, &word, sizeof word))
        return RESULT_BAD_POINTER;
    caller->wait.address = address;
    caller->wait.objects[caller->wait.object_count++] = object_retain(arbiter);
    thread_wait(caller, WAIT_ADDRESS,
                type >= ARBITER_WAIT_TIMED ? (int64_t)join_words(r[4], r[5]) : FOREVER);
    return RESULT_TIMEOUT;
}

static void describe_object(Line *line, Object *object)
{
    const Thread *thread = object_as(object, &thread_type);
    const Thread *holder = mutex_holder(object);
    if (thread)
        line_add(line, "thread %u to exit", thread->id);
    else if (holder)
        line_add(line, "a mutex that thread %u holds", holder->id);
    else
        line_add(line, "%s", object->purpose ? object->purpose : object->type->name);
}

void thread_describe_wait(const Thread *thread, char *text, size_t capacity)
{
    const ThreadWait *wait = &thread->wait;
    Line line = {0};
    Symbol symbol;
    if (wait->kind == WAIT_SERVICE || wait->kind == WAIT_NETWORK) {
        line_add(&line, wait->kind == WAIT_SERVICE ? "a service's reply" : "the network");
    } else if (wait->kind == WAIT_ADDRESS) {
        line_add(&line, "a light lock or event at 0x%08x", wait->address);
        if (symbols_at(thread->horizon->machine->symbols, wait->address, &symbol))
            line_add(&line, " (%s)", symbol.name);
    } else if (wait->object_count == 0) {
        line_add(&line, "the end of %s sleep", wait->timed ? "its" : "an endless");
    } else {
        for (uint32_t i = 0; i < wait->object_count; i++) {
            line_add(&line, "%s", i == 0 ? "" : wait->all ? " and " : " or ");
            describe_object(&line, wait->objects[i]);
        }
    }
    (void)snprintf(text, capacity, "%s", line.text);
}
