// rom: -pthread
// rom dynamic: dynamic
// rom musl: musl
/*
 * The first argument names a mistake that two threads make. With a second, they do the same work
 * correctly. The second thread sleeps while the first works, so a seeded run does not vary.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* With two different locks, only a relaxed flag lies between the two counts. */
static NOINLINE void count_then_signal(void)
{
    pthread_mutex_lock(&outer);
    counter++;
    pthread_mutex_unlock(&outer);
    atomic_store_explicit(&ready, 1, memory_order_relaxed);
}

static NOINLINE void wait_then_count(void)
{
    while (!atomic_load_explicit(&ready, memory_order_relaxed))
        sched_yield();
    pthread_mutex_lock(is_fixed ? &outer : &inner);
    counter++;
    pthread_mutex_unlock(is_fixed ? &outer : &inner);
}

static NOINLINE void count_atomically(void)
{
    __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED);
}

static NOINLINE void count_in_block(void)
{
    lock_if_fixed();
    __atomic_fetch_add((int *)block, 1, __ATOMIC_RELAXED);
    unlock_if_fixed();
}

static NOINLINE void count_under_rwlock(void)
{
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    (is_fixed ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&lock);
    counter++;
    pthread_rwlock_unlock(&lock);
}

static NOINLINE void use_lock(void)
{
    lock_if_fixed();
    pthread_mutex_lock(&inner);
    pthread_mutex_unlock(&inner);
    unlock_if_fixed();
}

static NOINLINE void destroy_lock(void)
{
    lock_if_fixed();
    pthread_mutex_destroy(&inner);
    unlock_if_fixed();
}

static NOINLINE void make_and_use_lock(void)
{
    lock_if_fixed();
    pthread_mutex_init(&inner, NULL);
    unlock_if_fixed();
    use_lock();
}

char text[16] = "some text";
static int pipes[2][2];

static NOINLINE void print_text(void)
{
    puts(text);
}

/* The library reads the bytes after the terminator too, but makes no use of them. */
static NOINLINE void change_text(void)
{
    text[is_fixed ? strlen("some text") + 1 : 2] = 'x';
}

static NOINLINE void format_text(void)
{
    lock_if_fixed();
    (void)snprintf(text, sizeof text, "%d", is_fixed);
    unlock_if_fixed();
}

static NOINLINE void send_text(void)
{
    if (write(pipes[0][1], text, strlen("some text")) < 0)
        abort();
}

static void receive_byte(int from, char *to)
{
    if (read(pipes[from][0], to, 1) != 1)
        abort();
}

static NOINLINE void receive_into_text(void)
{
    receive_byte(!is_fixed, text);
}

static NOINLINE void close_pipe(void)
{
    if (is_fixed)
        receive_into_text();
    close(pipes[0][1]);
}

static volatile int *_Atomic local_of_first;

/* By the time that it hands a local over, this thread is busy enough to have its stack skipped. */
static NOINLINE void share_local(void)
{
    volatile int local[1024];
    for (int round = 0; round < 200; round++) {
        for (size_t i = 0; i < sizeof local / sizeof *local; i++)
            local[i] = round;
        count_atomically();
        sched_yield();
    }
    local_of_first = local;
    lock_if_fixed();
    local[0] = 1;
    unlock_if_fixed();
    while (local_of_first)
        usleep(1000);
}

static NOINLINE void change_local(void)
{
    while (!local_of_first)
        usleep(1000);
    lock_if_fixed();
    *local_of_first = 2;
    unlock_if_fixed();
    local_of_first = NULL;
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
    {"two-locks", {count_then_signal, wait_then_count}, {count_then_signal, wait_then_count}},
    {"half-atomic", {count_atomically, count}, {count_atomically, count_atomically}},
    {"free-atomic", {count_in_block, free_block}, {count_in_block, free_block}},
    {"read-lock",
     {count_under_rwlock, count_under_rwlock},
     {count_under_rwlock, count_under_rwlock}},
    {"destroy", {use_lock, destroy_lock}, {use_lock, destroy_lock}},
    {"initialise", {make_and_use_lock, use_lock}, {make_and_use_lock, use_lock}},
    {"format", {format_text, format_text}, {format_text, format_text}},
    {"string", {print_text, change_text}, {print_text, change_text}},
    {"buffer", {send_text, receive_into_text}, {send_text, receive_into_text}},
    {"close", {send_text, close_pipe}, {send_text, close_pipe}},
    {"local", {share_local, change_local}, {share_local, change_local}},
};

static void *first_thread(void *parts)
{
    ((Part **)parts)[0]();
    return NULL;
}

/* Sleeping orders nothing. */
static void *second_thread(void *parts)
{
    usleep(20000);
    ((Part **)parts)[1]();
    return NULL;
}

int main(int argc, char **argv)
{
    is_fixed = argc > 2;
    block = calloc(1, 64);
    if (pipe(pipes[0]) || pipe(pipes[1]) || write(pipes[1][1], "x", 1) != 1)
        return 2;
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
