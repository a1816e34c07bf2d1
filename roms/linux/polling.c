// A thread that polls under a lock must let the others have it, whatever the length of its loop.
// rom musl: musl
#include "check.h"

#include <sched.h>

enum {
    WORKERS = 3
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int spin_lock, finished, spinning;

static void lock(void)
{
    if (!spinning)
        pthread_mutex_lock(&mutex);
    while (spinning && __atomic_exchange_n(&spin_lock, 1, __ATOMIC_ACQUIRE))
        sched_yield();
}

static void unlock(void)
{
    if (spinning)
        __atomic_store_n(&spin_lock, 0, __ATOMIC_RELEASE);
    else
        pthread_mutex_unlock(&mutex);
}

static void *finish(void *unused)
{
    lock();
    finished++;
    unlock();
    return unused;
}

/* Runs `count` instructions more than it does for 0. */
static void delay(unsigned count)
{
    if (count & 1)
        __asm__ volatile("nop");
    for (unsigned left = count / 2 + 1; --left;)
        __asm__ volatile("");
}

static void poll_with(unsigned held_for)
{
    pthread_t workers[WORKERS];
    finished = 0;
    for (int i = 0; i < WORKERS; i++)
        workers[i] = start_thread(finish, NULL);
    for (int seen = 0; seen < WORKERS;) {
        lock();
        delay(held_for);
        seen = finished;
        unlock();
    }
    for (int i = 0; i < WORKERS; i++)
        join(workers[i]);
}

int main(void)
{
    for (spinning = 0; spinning < 2; spinning++) {
        for (unsigned held_for = 0; held_for < 128; held_for++)
            poll_with(held_for);
    }
    /* The lock is free for one instruction in many thousands, so no turn would end there. */
    spinning = 0;
    poll_with(1000000);
    return 0;
}
