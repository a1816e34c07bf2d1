// rom: -pthread
// rom dynamic: dynamic
// rom musl: musl
/*
 * The first argument names a mistake that two threads make. With a second, they do the same work
 * correctly. The first thread always runs before the second, so that the run does not vary.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

static bool is_fixed;
static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
long counter, message;
char *block;
static atomic_int ready;

static void lock_if_fixed(void)
{
    if (is_fixed)
        pthread_mutex_lock(&outer);
}

static void unlock_if_fixed(void)
{
    if (is_fixed)
        pthread_mutex_unlock(&outer);
}

static NOINLINE void count(void)
{
    lock_if_fixed();
    counter++;
    unlock_if_fixed();
}

/* The locks inside malloc and printf lie between the two counts, but are no excuse. */
static NOINLINE void count_and_print(void)
{
    char *volatile scratch = malloc(200000);
    printf("%s\n", is_fixed ? "fixed" : "faulty");
    count();
    puts("counted");
    free(scratch);
}

static NOINLINE void publish(void)
{
    message = 42;
    atomic_store_explicit(&ready, 1, memory_order_release);
}

static NOINLINE void publish_relaxed(void)
{
    message = 42;
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&ready, 1, memory_order_relaxed);
}

static NOINLINE void receive(void)
{
    while (!atomic_load_explicit(&ready, memory_order_acquire))
        sched_yield();
    if (message != 42)
        abort();
}

static NOINLINE void receive_relaxed(void)
{
    while (!atomic_load_explicit(&ready, memory_order_relaxed))
        sched_yield();
    atomic_signal_fence(memory_order_seq_cst);
    if (message != 42)
        abort();
}

static NOINLINE void fill_block(void)
{
    lock_if_fixed();
    block[24] = 1;
    unlock_if_fixed();
}

static NOINLINE void free_block(void)
{
    lock_if_fixed();
    free(block);
    unlock_if_fixed();
}

static NOINLINE void take_both(pthread_mutex_t *first, pthread_mutex_t *second, bool only_tries)
{
    pthread_mutex_lock(first);
    if ((only_tries ? pthread_mutex_trylock(second) : pthread_mutex_lock(second)) == 0)
        pthread_mutex_unlock(second);
    pthread_mutex_unlock(first);
    sched_yield();
}

static void lock_forwards(void)
{
    take_both(&outer, &inner, false);
}

static void lock_backwards(void)
{
    take_both(&inner, &outer, false);
}

static void try_backwards(void)
{
    take_both(&inner, &outer, true);
}

static void gate_forwards(void)
{
    pthread_mutex_lock(&gate);
    lock_forwards();
    pthread_mutex_unlock(&gate);
}

static void gate_backwards(void)
{
    pthread_mutex_lock(&gate);
    lock_backwards();
    pthread_mutex_unlock(&gate);
}

typedef void Part(void);

static const struct {
    const char *name;
    Part *faulty[2], *fixed[2];
} mistakes[] = {
    {"counter", {count, count}, {count, count}},
    {"printing", {count_and_print, count_and_print}, {count_and_print, count_and_print}},
    {"no-release", {publish_relaxed, receive}, {publish, receive}},
    {"no-acquire", {publish, receive_relaxed}, {publish, receive}},
    {"no-barrier", {publish_relaxed, receive_relaxed}, {publish, receive}},
    {"free", {fill_block, free_block}, {fill_block, free_block}},
    {"order", {lock_forwards, lock_backwards}, {lock_forwards, try_backwards}},
    {"no-gate", {gate_forwards, lock_backwards}, {gate_forwards, gate_backwards}},
};

static atomic_int turn;

/* Waiting on a relaxed flag orders nothing. */
static void take_turn(int own, Part *part)
{
    while (atomic_load_explicit(&turn, memory_order_relaxed) != own)
        sched_yield();
    part();
    atomic_store_explicit(&turn, own + 1, memory_order_relaxed);
}

static void *first_thread(void *parts)
{
    take_turn(0, ((Part **)parts)[0]);
    return NULL;
}

static void *second_thread(void *parts)
{
    take_turn(1, ((Part **)parts)[1]);
    return NULL;
}

int main(int argc, char **argv)
{
    is_fixed = argc > 2;
    block = malloc(64);
    for (size_t i = 0; argc > 1 && i < sizeof mistakes / sizeof *mistakes; i++) {
        if (strcmp(argv[1], mistakes[i].name) != 0)
            continue;
        void *parts = (void *)(is_fixed ? mistakes[i].fixed : mistakes[i].faulty);
        pthread_t first, second;
        pthread_create(&second, NULL, second_thread, parts);
        pthread_create(&first, NULL, first_thread, parts);
        pthread_join(first, NULL);
        pthread_join(second, NULL);
        return 0;
    }
    return 2;
}
