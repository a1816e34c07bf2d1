// rom: -pthread
// rom dynamic: dynamic
// rom musl: musl
// rom unoptimised: -O0
/*
 * Threads that share data correctly, in each way that C offers. --check races must find nothing.
 * Every thread yields in the middle of its work, so that the others really come between.
 */
#include <assert.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    THREADS = 3,
    ROUNDS = 20
};

static volatile long data;

static void change_data(void)
{
    const long before = data;
    sched_yield();
    data = before + 1;
}

static void run_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    data = 0;
    for (intptr_t i = 0; i < THREADS; i++)
        assert(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        assert(pthread_join(threads[i], NULL) == 0);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *with_mutex(void *id)
{
    for (int i = 0; i < ROUNDS; i++) {
        while (id ? pthread_mutex_lock(&mutex) : pthread_mutex_trylock(&mutex))
            sched_yield();
        change_data();
        pthread_mutex_unlock(&mutex);
        sched_yield();
    }
    return NULL;
}

static void with_each_kind_of_mutex(void)
{
    for (int kind = 0; kind < 5; kind++) {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        if (kind == 1 || kind == 2)
            pthread_mutexattr_settype(&attributes, kind);
        if (kind == 3)
            pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        if (kind == 4)
            pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
        pthread_mutex_init(&mutex, &attributes);
        run_threads(with_mutex);
        assert(data == (long)THREADS * ROUNDS);
        pthread_mutex_destroy(&mutex);
    }
    pthread_mutex_init(&mutex, NULL);
}

static void *with_condition(void *id)
{
    static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
    for (int i = 0; i < ROUNDS; i++) {
        pthread_mutex_lock(&mutex);
        while (data % THREADS != (intptr_t)id)
            pthread_cond_wait(&changed, &mutex);
        change_data();
        pthread_mutex_unlock(&mutex);
        pthread_cond_broadcast(&changed);
    }
    return NULL;
}

static void *with_rwlock(void *id)
{
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    for (int i = 0; i < ROUNDS; i++) {
        if (i % THREADS == (intptr_t)id) {
            pthread_rwlock_wrlock(&lock);
            change_data();
        } else {
            pthread_rwlock_rdlock(&lock);
            sched_yield();
            assert(data >= 0);
        }
        pthread_rwlock_unlock(&lock);
    }
    return NULL;
}

static sem_t semaphore;
static pthread_spinlock_t spinlock;
static pthread_barrier_t barrier;

static void *with_semaphore(void *id)
{
    for (int i = 0; i < ROUNDS; i++) {
        sem_wait(&semaphore);
        change_data();
        sem_post(&semaphore);
        sched_yield();
    }
    return id;
}

static void *with_spinlock(void *id)
{
    for (int i = 0; i < ROUNDS; i++) {
        while (pthread_spin_trylock(&spinlock))
            sched_yield();
        change_data();
        pthread_spin_unlock(&spinlock);
        sched_yield();
    }
    return id;
}

static void *with_barrier(void *id)
{
    for (int i = 0; i < ROUNDS; i++) {
        if (i % THREADS == (intptr_t)id)
            change_data();
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void *with_once(void *id)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, change_data);
    assert(data == 1);
    return id;
}

static void *with_own_lock(void *id)
{
    static atomic_flag held = ATOMIC_FLAG_INIT;
    for (int i = 0; i < ROUNDS; i++) {
        while (atomic_flag_test_and_set_explicit(&held, memory_order_acquire))
            sched_yield();
        change_data();
        atomic_flag_clear_explicit(&held, memory_order_release);
        sched_yield();
    }
    return id;
}

static void *with_release_and_acquire(void *id)
{
    static atomic_int turn;
    for (int i = (int)(intptr_t)id; i < THREADS * ROUNDS; i += THREADS) {
        while (atomic_load_explicit(&turn, memory_order_acquire) != i)
            sched_yield();
        change_data();
        atomic_store_explicit(&turn, i + 1, memory_order_release);
    }
    return NULL;
}

static void *with_fences(void *id)
{
    static atomic_int turn;
    for (int i = (int)(intptr_t)id; i < THREADS * ROUNDS; i += THREADS) {
        while (atomic_load_explicit(&turn, memory_order_relaxed) != i)
            sched_yield();
        atomic_thread_fence(memory_order_acquire);
        change_data();
        atomic_thread_fence(memory_order_release);
        atomic_store_explicit(&turn, i + 1, memory_order_relaxed);
    }
    return NULL;
}

/* Neither the flag nor the counts hand anything over. */
static void *with_relaxed_atomics(void *id)
{
    static atomic_bool stop;
    static atomic_long total, progress;
    if (id == 0) {
        while (atomic_load_explicit(&total, memory_order_relaxed) < ROUNDS) {
            atomic_store_explicit(&progress, total, memory_order_relaxed);
            sched_yield();
        }
        atomic_store_explicit(&stop, true, memory_order_relaxed);
        return NULL;
    }
    long seen = 0;
    while (!atomic_load_explicit(&stop, memory_order_relaxed)) {
        atomic_fetch_add_explicit(&total, 1, memory_order_relaxed);
        seen += atomic_load_explicit(&progress, memory_order_relaxed);
        sched_yield();
    }
    return seen < 0 ? id : NULL;
}

static struct Counted {
    atomic_int references;
    volatile int parts[THREADS];
} * counted;

static void *with_reference_count(void *id)
{
    counted->parts[(intptr_t)id] = 1;
    sched_yield();
    if (atomic_fetch_sub_explicit(&counted->references, 1, memory_order_release) == 1) {
        atomic_thread_fence(memory_order_acquire);
        assert(counted->parts[0] + counted->parts[1] + counted->parts[2] == THREADS);
        free(counted);
    }
    return NULL;
}

static int ends[2];

static void *with_pipe(void *id)
{
    char token;
    for (int i = 0; i < ROUNDS; i++) {
        assert(read(ends[0], &token, 1) == 1);
        change_data();
        assert(write(ends[1], &token, 1) == 1);
        sched_yield();
    }
    return id;
}

/* Blocks pass from thread to thread, and each string lies right beside another thread's. */
static void *with_the_library(void *id)
{
    static char names[THREADS][5];
    char *name = names[(intptr_t)id];
    for (int i = 0; i < ROUNDS; i++) {
        char *block = malloc(40 + (size_t)i * 300);
        (void)snprintf(name, sizeof names[0], "%d", i);
        sched_yield();
        memcpy(block, name, strlen(name) + 1);
        assert(strcmp(block, name) == 0 && !strchr(name, 'x'));
        // NOLINTNEXTLINE(bugprone-suspicious-realloc-usage): memory does not run out here
        block = realloc(block, 3000);
        printf("%s\n", block);
        free(block);
    }
    FILE *file = fopen("/dev/null", "w");
    for (int i = 0; i < THREADS; i++, sched_yield())
        assert(fflush(NULL) == 0);
    assert(fclose(file) == 0);
    return NULL;
}

static void *use_own_stack(void *done)
{
    static _Thread_local volatile int own;
    volatile int local[32];
    sem_post(done);
    for (int i = 0; i < 32; i++)
        local[i] = own++;
    return local[0] ? done : NULL;
}

static void with_detached_threads(void)
{
    static sem_t done;
    sem_init(&done, 0, 0);
    for (int i = 0; i < ROUNDS; i++) {
        pthread_t thread;
        assert(pthread_create(&thread, NULL, use_own_stack, &done) == 0);
        pthread_detach(thread);
        sem_wait(&done);
        sched_yield();
    }
}

int main(void)
{
    with_each_kind_of_mutex();
    run_threads(with_condition);
    run_threads(with_rwlock);
    sem_init(&semaphore, 0, 1);
    run_threads(with_semaphore);
    pthread_spin_init(&spinlock, 0);
    run_threads(with_spinlock);
    pthread_barrier_init(&barrier, NULL, THREADS);
    run_threads(with_barrier);
    run_threads(with_once);
    run_threads(with_own_lock);
    run_threads(with_release_and_acquire);
    run_threads(with_fences);
    run_threads(with_relaxed_atomics);
    counted = calloc(1, sizeof *counted);
    atomic_init(&counted->references, THREADS);
    run_threads(with_reference_count);
    assert(pipe(ends) == 0 && write(ends[1], "t", 1) == 1);
    run_threads(with_pipe);
    run_threads(with_the_library);
    with_detached_threads();
    puts("done");
    return 0;
}
