/*
 * Two threads share a count through each of the kernel's objects and through locks like libctru's.
 * The argument names a mistake to make instead. Older versions of libctru lock with no barrier.
 */
// rom barrierless: -DBARRIERLESS
#include "roms/3ds/runtime/ctr.h"

#include <stdatomic.h>
#include <string.h>

enum {
    ROUNDS = 5,
    FOR_EVER = -1
};

volatile int counter;
static Handle object, arbiter;
static int light_locks[2] = {1, 1};
static atomic_int ready;

static void change_counter(void)
{
    const int before = counter;
    svcSleepThread(1000);
    counter = before + 1;
}

static void barrier(void)
{
#ifndef BARRIERLESS
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* It is held while it is negative. */
static __attribute__((noinline)) void light_lock(int *lock)
{
    for (int free = 1;
         !__atomic_compare_exchange_n(lock, &free, -1, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
         free = 1)
        svcSleepThread(1000);
    barrier();
}

static __attribute__((noinline)) void light_unlock(int *lock)
{
    barrier();
    __atomic_exchange_n(lock, 1, __ATOMIC_RELAXED);
}

static void with_light_lock(void *is_second)
{
    (void)is_second;
    for (int i = 0; i < ROUNDS; i++) {
        light_lock(light_locks);
        change_counter();
        light_unlock(light_locks);
    }
}

/* The sleep lets the other thread find the object ready, so that no wake-up orders the two. */
static void with_object(void (*release)(void))
{
    for (int i = 0; i < ROUNDS; i++) {
        svcWaitSynchronization(object, FOR_EVER);
        counter++;
        release();
        svcSleepThread(100000);
    }
}

static void release_mutex(void)
{
    SVC(SVC_RELEASE_MUTEX, object);
}

static void release_semaphore(void)
{
    SVC(SVC_RELEASE_SEMAPHORE, 0, object, 1);
}

static void signal_event(void)
{
    SVC(SVC_SIGNAL_EVENT, object);
}

static void with_mutex(void *is_second)
{
    (void)is_second;
    with_object(release_mutex);
}

static void with_semaphore(void *is_second)
{
    (void)is_second;
    with_object(release_semaphore);
}

static void with_event(void *is_second)
{
    (void)is_second;
    with_object(signal_event);
}

/* Like a sticky LightEvent, whose waiter has no barrier. */
static void with_light_event(void *is_second)
{
    static volatile int is_set;
    if (is_second) {
        while (!is_set)
            svcSleepThread(1000);
    }
    change_counter();
    is_set = 1;
    SVC(SVC_ARBITRATE, arbiter, (u32)&is_set, ARBITER_WAKE, -1);
}

static void with_nothing(void *is_second)
{
    (void)is_second;
    change_counter();
}

static void with_relaxed_store(void *is_second)
{
    while (is_second && !atomic_load_explicit(&ready, memory_order_acquire))
        svcSleepThread(1000);
    change_counter();
    atomic_store_explicit(&ready, 1, memory_order_relaxed);
}

static void with_both_orders(void *is_second)
{
    int *first = &light_locks[is_second != NULL], *second = &light_locks[is_second == NULL];
    svcSleepThread(is_second ? 1000000 : 0);
    light_lock(first);
    light_lock(second);
    light_unlock(second);
    light_unlock(first);
}

static void run_two(void (*body)(void *))
{
    Thread threads[2];
    counter = 0;
    for (int i = 0; i < 2; i++)
        threads[i] = threadCreate(body, i ? threads : NULL, 4096, 0x31, -2, false);
    svcSleepThread(10000000);
    for (int i = 0; i < 2; i++) {
        threadJoin(threads[i], FOR_EVER);
        threadFree(threads[i]);
    }
}

int main(int argc, char **argv)
{
    light_lock(light_locks);
    light_unlock(light_locks);
    if (argc > 1) {
        run_two(strcmp(argv[1], "counter") == 0      ? with_nothing
                : strcmp(argv[1], "no-release") == 0 ? with_relaxed_store
                                                     : with_both_orders);
        return 0;
    }
    run_two(with_light_lock);
    object = SVC_VALUE(SVC_CREATE_MUTEX, 0, false);
    run_two(with_mutex);
    object = SVC_VALUE(SVC_CREATE_SEMAPHORE, 0, 1, 1);
    run_two(with_semaphore);
    object = SVC_VALUE(SVC_CREATE_EVENT, 0, RESET_ONESHOT);
    signal_event();
    run_two(with_event);
    arbiter = SVC_VALUE(SVC_CREATE_ARBITER, 0);
    run_two(with_light_event);
    return counter != 2;
}
