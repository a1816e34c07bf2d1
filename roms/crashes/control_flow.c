/*
 * Ways of leaving or growing a frame that are not plain calls and returns. After the one that its
 * argument names it reads through null, two calls below main, so that the call chain can be
 * checked.
 */
// rom: -fno-optimize-sibling-calls
// rom fixed: -DFIXED
// rom unoptimised: -O0
// rom small: armel -Os -mthumb
// rom clang: clang
#include "cases.h"

#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define KEPT __attribute__((noinline))

enum {
    ROUNDS = 300,
    COROUTINE_STACK = 32768
};

static volatile int sink;
static jmp_buf landing;
static sigjmp_buf signal_landing;
static ucontext_t caller, coroutine;

KEPT static void touch(volatile char *bytes)
{
    bytes[0] = 1;
    sink += bytes[0];
}

KEPT static void descend(int depth, void (*at_bottom)(void))
{
    volatile char frame[40];
    touch(frame);
    if (depth > 0)
        descend(depth - 1, at_bottom);
    else
        at_bottom();
    touch(frame);
}

KEPT static void inner(void)
{
#ifndef FIXED
    sink = *(volatile int *volatile)(size_t)(sink * 0);
#endif
    sink++;
}

KEPT static void jump_out(void)
{
    longjmp(landing, 1);
}

KEPT static void long_jumps(void)
{
    for (volatile int round = 0; round < ROUNDS; round++) {
        if (!setjmp(landing))
            descend(round % 7, jump_out);
    }
    inner();
    sink++;
}

KEPT static void long_jump_past_alloca(void)
{
    if (!setjmp(landing)) {
        touch(alloca(100 + sink % 2));
        descend(3, jump_out);
    }
    inner();
    sink++;
}

KEPT static void variable_frames(void)
{
    for (int round = 1; round < ROUNDS; round++) {
        volatile char array[round * 32];
        touch(array);
    }
    touch(alloca(5000 + sink % 2));
    inner();
    sink++;
}

KEPT static void yield(void)
{
    swapcontext(&coroutine, &caller);
    sink++;
}

KEPT static void yield_often(void)
{
    for (int round = 0; round < ROUNDS; round++)
        descend(round % 5, yield);
}

static void run_coroutine(char *stack)
{
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = COROUTINE_STACK};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, yield_often, 0);
    for (int round = 0; round <= ROUNDS; round++)
        swapcontext(&caller, &coroutine);
}

KEPT static void heap_coroutine(void)
{
    char *stack = malloc(COROUTINE_STACK);
    run_coroutine(stack);
    free(stack);
    inner();
    sink++;
}

KEPT static void local_coroutine(void)
{
    _Alignas(16) char stack[COROUTINE_STACK];
    run_coroutine(stack);
    inner();
    sink++;
}

static void on_signal(int number)
{
    if (sink++ % 2)
        siglongjmp(signal_landing, number);
}

KEPT static void send_signal(void)
{
    sink += raise(SIGUSR1);
}

KEPT static void handlers(void)
{
    static char stack[COROUTINE_STACK];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (volatile int round = 0; round < ROUNDS; round++) {
        sigaction(
            SIGUSR1,
            &(struct sigaction){.sa_handler = on_signal, .sa_flags = round % 3 ? SA_ONSTACK : 0},
            NULL);
        if (!sigsetjmp(signal_landing, 1))
            descend(round % 4, send_signal);
    }
    inner();
    sink++;
}

/* Thumb before ARMv6T2 calls a helper that returns into the table. */
KEPT static void switches(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        switch (round % 7) {
        case 0:
            sink += 3;
            break;
        case 1:
            sink ^= 5;
            break;
        case 2:
            sink *= 7;
            break;
        case 3:
            sink -= 11;
            break;
        case 4:
            sink |= 64;
            break;
        case 5:
            sink &= 0xfff;
            break;
        default:
            sink >>= 1;
        }
    }
    inner();
    sink++;
}

int main(int argc, char **argv)
{
    static const Case ways[] = {ROW(long_jumps),      ROW(long_jump_past_alloca),
                                ROW(variable_frames), ROW(heap_coroutine),
                                ROW(local_coroutine), ROW(handlers),
                                ROW(switches)};
    for (size_t i = 0; argc == 2 && i < sizeof ways / sizeof *ways; i++) {
        if (strcmp(argv[1], ways[i].name) == 0) {
            ways[i].run();
            return puts("done") < 0;
        }
    }
    return 2;
}
