/*
 * Goes LEVELS calls deep on one kind of stack, whose size is SIZE.
 * Usage: deep_stacks main|thread|given|signal|endless|adaptive LEVELS [SIZE]
 */
// rom: armel armhf arm64 3ds -O1 -fno-inline
// rom musl: armhf arm64 musl
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __linux__
#include <pthread.h>
#include <signal.h>
#else
#include "roms/3ds/runtime/ctr.h"
#endif

static long levels;
static size_t size;
static volatile long reached;

static long descend(long left)
{
    volatile char locals[100];
    locals[0] = 1;
    return left ? descend(left - 1) + locals[0] : 0;
}

static void work(void)
{
    reached = descend(levels);
}

static long read_value(long depth);

static long read_list(long depth)
{
    return read_value(depth + 1) + reached;
}

static long read_value(long depth)
{
    return depth < 0 ? 0 : read_list(depth) + reached;
}

/* Deeper than `work` at a few levels, and no part of it. */
static void prepare(void)
{
    volatile char table[5000];
    table[0] = 0;
    reached = table[0];
}

#ifdef __linux__
static void *work_in_thread(void *unused)
{
    /* As a garbage collector does, to find what it must scan. */
    pthread_attr_t attributes;
    void *start;
    size_t length;
    if (pthread_getattr_np(pthread_self(), &attributes) ||
        pthread_attr_getstack(&attributes, &start, &length) ||
        (size_t)((char *)&length - (char *)start) >= length)
        exit(3);
    work();
    return unused;
}

static void run_thread(int gives_memory)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    if (gives_memory ? pthread_attr_setstack(&attributes, aligned_alloc(4096, size), size)
                     : pthread_attr_setstacksize(&attributes, size))
        exit(2);
    pthread_create(&thread, &attributes, work_in_thread, NULL);
    pthread_join(thread, NULL);
}

static void work_in_handler(int number)
{
    stack_t now;
    sigaltstack(NULL, &now);
    if (number == SIGUSR1 && now.ss_flags == SS_ONSTACK)
        work();
}

static void run_handler(void)
{
    static stack_t stack;
    stack = (stack_t){.ss_sp = malloc(size), .ss_size = size};
    struct sigaction action = {.sa_handler = work_in_handler, .sa_flags = SA_ONSTACK};
    if (sigaltstack(&stack, NULL) || sigaction(SIGUSR1, &action, NULL) || raise(SIGUSR1))
        exit(2);
}
#else
extern u32 __stacksize__;

static void work_in_thread(void *unused)
{
    (void)unused;
    work();
}

static void run_thread(int gives_memory)
{
    (void)gives_memory;
    Thread thread = threadCreate(work_in_thread, NULL, size, 0x30, 0, false);
    threadJoin(thread, ~0ULL);
    threadFree(thread);
}

/* Takes a quarter of whatever stack it has for a cache. */
static void work_with_cache(void)
{
    volatile char cache[__stacksize__ / 4];
    cache[0] = 0;
    work();
    reached += cache[0];
}
#endif

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "main";
    levels = argc > 2 ? strtol(argv[2], NULL, 0) : 100;
    size = argc > 3 ? strtoul(argv[3], NULL, 0) : 1 << 17;
    char *neighbour = strdup("intact"); /* lies just below a stack that comes from the heap */
    prepare();
    if (strcmp(mode, "thread") == 0 || strcmp(mode, "given") == 0)
        run_thread(strcmp(mode, "given") == 0);
    else if (strcmp(mode, "endless") == 0)
        reached = read_value(0);
#ifdef __linux__
    else if (strcmp(mode, "signal") == 0)
        run_handler();
#else
    else if (strcmp(mode, "adaptive") == 0)
        work_with_cache();
#endif
    else
        work();
    printf("%ld levels, heap %s\n", reached, neighbour);
    free(neighbour);
    return 0;
}
