/* Threads, each in one heap block: its record, its stack, then its thread-local variables. */
#include "roms/3ds/runtime/internal.h"

#include <malloc.h>
#include <string.h>

struct ThreadRecord {
    Handle handle;
    void (*entry)(void *);
    void *argument;
    void *thread_pointer;
    bool detached;
    u8 *stack_top; /* last, so that it marks where the stack begins */
};

enum {
    TLS_HEADER_SIZE = 8,
    VARIABLES_MAGIC = 0x21545624,
    FLUSH_TO_ZERO_DEFAULT_NAN = 3 << 24
};

static u32 round_up(u32 value, u32 alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

u32 *getThreadLocalStorage(void)
{
    u32 *block;
    __asm__("mrc p15, 0, %0, c13, c0, 3" : "=r"(block));
    return block;
}

__attribute__((weak)) void *tls_install(u8 *area)
{
    u32 offset = round_up(TLS_HEADER_SIZE, __tdata_align);
    u8 *variables = (u8 *)round_up((u32)area, offset);
    memset(area, 0, (u32)__tls_end - (u32)__tls_start);
    memcpy(variables, __tdata_lma, (u32)__tdata_lma_end - (u32)__tdata_lma);
    return variables - offset;
}

void thread_variables_init(Thread thread, void *thread_pointer)
{
    u32 *block = getThreadLocalStorage();
    block[0] = VARIABLES_MAGIC;
    block[1] = (u32)thread;
    block[3] = (u32)thread_pointer;
    __asm__ volatile("vmsr fpscr, %0" : : "r"(FLUSH_TO_ZERO_DEFAULT_NAN));
}

static void thread_begin(Thread thread)
{
    thread_variables_init(thread, thread->thread_pointer);
    thread->entry(thread->argument);
    if (thread->detached)
        SVC(SVC_CLOSE_HANDLE, thread->handle);
    SVC(SVC_EXIT_THREAD, 0);
}

Thread threadCreate(void (*entry)(void *), void *argument, size_t stack_size, int priority,
                    int core, bool detached)
{
    u32 top = round_up(sizeof(struct ThreadRecord), 8) + round_up(stack_size, 8);
    Thread thread = memalign(8, top + (u32)__tls_end - (u32)__tls_start);
    if (!thread)
        return NULL;
    u8 *stack_top = (u8 *)thread + top;
    *thread =
        (struct ThreadRecord){0, entry, argument, tls_install(stack_top), detached, stack_top};
    SvcRegisters out =
        SVC(SVC_CREATE_THREAD, priority, (u32)thread_begin, (u32)thread, (u32)stack_top, core);
    if ((Result)out.r[0] < 0) {
        free(thread);
        return NULL;
    }
    thread->handle = out.r[1];
    return thread;
}

Result threadJoin(Thread thread, u64 nanoseconds)
{
    return svcWaitSynchronization(thread->handle, nanoseconds);
}

void threadFree(Thread thread)
{
    SVC(SVC_CLOSE_HANDLE, thread->handle);
    free(thread);
}

void flag_take(volatile int *flag)
{
    while (!*flag)
        SVC(SVC_ARBITRATE, arbiter, (u32)flag, ARBITER_WAIT_IF_LESS, 1);
    *flag = 0;
}

void flag_set(volatile int *flag)
{
    *flag = 1;
    SVC(SVC_ARBITRATE, arbiter, (u32)flag, ARBITER_WAKE, -1);
}
