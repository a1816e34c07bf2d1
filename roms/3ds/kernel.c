/* Checks the kernel's objects, threads and memory. */
#include "roms/3ds/check.h"

#define BAD_HANDLE 0xd8e007f7
#define BAD_ADDRESS_STATE 0xe0a01bf5
#define OUT_OF_RANGE 0xe0e01bfd

static Handle shared;
static char order[8];
static volatile int word;

static Thread start(void (*entry)(void *), const char *name, int priority)
{
    return threadCreate(entry, (void *)name, 4096, priority, -2, false);
}

static void sign(void *name)
{
    order[strlen(order)] = *(const char *)name;
}

static void wait_and_sign(void *name)
{
    OK(svcWaitSynchronization(shared, FOREVER));
    sign(name);
}

static void expect_order(const char *expected)
{
    svcSleepThread(MILLISECOND);
    if (strcmp(order, expected) != 0) {
        fprintf(stderr, "threads ran as \"%s\", not \"%s\"\n", order, expected);
        exit(1);
    }
    memset(order, 0, sizeof order);
}

DEFINE_PART(priorities)
{
    start(sign, "c", 0x38);
    start(sign, "b", 0x30);
    start(sign, "a", 0x20);
    for (u64 began = svcGetSystemTick(); milliseconds_since(began) < 20;)
        for (word = 0; word < 10000;)
            word++;
    sign("m");
    expect_order("ambc");

    OK(SVC_RESULT(SVC_SET_THREAD_PRIORITY, THIS_THREAD, 0x3f));
    EQUAL(SVC_VALUE(SVC_GET_THREAD_PRIORITY, 0, THIS_THREAD), 0x3f);
}

/* A less urgent thread on another core runs while this one spins. */
DEFINE_PART(cores)
{
    OK(request(apt_session, 0x4f, WORDS(1, 30), WORDS()));
    threadCreate(sign, "a", 4096, 0x3f, 1, true);
    while (!*(volatile char *)order)
        continue;
    expect_order("a");
}

DEFINE_PART(events)
{
    static const char *const woken[] = {[RESET_ONESHOT] = "a", [RESET_STICKY] = "ab", "ab"};
    for (u32 reset = RESET_ONESHOT; reset <= RESET_PULSE; reset++) {
        shared = SVC_VALUE(SVC_CREATE_EVENT, 0, reset);
        start(wait_and_sign, "b", 0x21);
        start(wait_and_sign, "a", 0x20);
        OK(SVC_RESULT(SVC_SIGNAL_EVENT, shared));
        expect_order(woken[reset]);
        EQUAL(svcWaitSynchronization(shared, 0), reset == RESET_STICKY ? 0 : TIMED_OUT);
        OK(SVC_RESULT(SVC_CLEAR_EVENT, shared));
        EQUAL(svcWaitSynchronization(shared, MILLISECOND), TIMED_OUT);
    }

    Handle pair[] = {SVC_VALUE(SVC_CREATE_EVENT, 0, 0), SVC_VALUE(SVC_CREATE_EVENT, 0, 0)};
    SVC(SVC_SIGNAL_EVENT, pair[1]);
    EQUAL(SVC_RESULT(SVC_WAIT_MANY, 1000, (u32)pair, 2, true, 0), TIMED_OUT);
    EQUAL(SVC_VALUE(SVC_WAIT_MANY, 1000, (u32)pair, 2, false, 0), 1);
    SVC(SVC_SIGNAL_EVENT, pair[0]);
    SVC(SVC_SIGNAL_EVENT, pair[1]);
    OK(SVC_RESULT(SVC_WAIT_MANY, 1000, (u32)pair, 2, true, 0));
    EQUAL(SVC_RESULT(SVC_WAIT_MANY, 1000, (u32)pair, 2, false, 0), TIMED_OUT);
}

DEFINE_PART(mutexes)
{
    shared = SVC_VALUE(SVC_CREATE_MUTEX, 0, true);
    OK(svcWaitSynchronization(shared, 0));
    start(wait_and_sign, "a", 0x20);
    /* The waiter has lent its priority, so this one has to wait. */
    start(sign, "b", 0x28);
    sign("m");
    OK(SVC_RESULT(SVC_RELEASE_MUTEX, shared));
    OK(SVC_RESULT(SVC_RELEASE_MUTEX, shared));
    expect_order("mab");
    CHECK(SVC_RESULT(SVC_RELEASE_MUTEX, shared) < 0);
    /* Its holder has exited. */
    OK(svcWaitSynchronization(shared, 0));
}

DEFINE_PART(semaphores)
{
    shared = SVC_VALUE(SVC_CREATE_SEMAPHORE, 0, 1, 2);
    start(wait_and_sign, "a", 0x20);
    start(wait_and_sign, "b", 0x20);
    start(wait_and_sign, "c", 0x20);
    start(wait_and_sign, "d", 0x20);
    expect_order("a");
    EQUAL(SVC_RESULT(SVC_RELEASE_SEMAPHORE, 0, shared, 3), OUT_OF_RANGE);
    EQUAL(SVC_VALUE(SVC_RELEASE_SEMAPHORE, 0, shared, 2), 0);
    expect_order("bc");
}

DEFINE_PART(timers)
{
    Handle timer = SVC_VALUE(SVC_CREATE_TIMER, 0, RESET_ONESHOT);
    u64 began = svcGetSystemTick();
    OK(SVC_RESULT(SVC_SET_TIMER, timer, 100 * MILLISECOND, 500 * MILLISECOND));
    for (int i = 0; i < 4; i++)
        OK(svcWaitSynchronization(timer, FOREVER));
    EQUAL(milliseconds_since(began), 800);
    OK(SVC_RESULT(SVC_CANCEL_TIMER, timer));
    EQUAL(svcWaitSynchronization(timer, 1000 * MILLISECOND), TIMED_OUT);
    svcSleepThread(-5 * MILLISECOND);
    svcSleepThread(3600000 * MILLISECOND);
    EQUAL(milliseconds_since(began), 3601800);
}

static void arbitrate_and_sign(void *name)
{
    OK(SVC_RESULT(SVC_ARBITRATE, shared, (u32)&word, ARBITER_WAIT_IF_LESS + 1, 1));
    sign(name);
}

DEFINE_PART(arbiters)
{
    shared = SVC_VALUE(SVC_CREATE_ARBITER, 0);
    OK(SVC_RESULT(SVC_ARBITRATE, shared, (u32)&word, ARBITER_WAIT_IF_LESS, 0));
    EQUAL(SVC_RESULT(SVC_ARBITRATE, shared, (u32)&word, ARBITER_WAIT_IF_LESS_TIMED, 1, 1000),
          TIMED_OUT);
    start(arbitrate_and_sign, "b", 0x21);
    start(arbitrate_and_sign, "c", 0x21);
    start(arbitrate_and_sign, "a", 0x20);
    EQUAL(word, -3);
    SVC(SVC_ARBITRATE, shared, (u32)&word, ARBITER_WAKE, 2);
    expect_order("ab");
    SVC(SVC_ARBITRATE, shared, (u32)&word, ARBITER_WAKE, -1);
    expect_order("c");
}

DEFINE_PART(handles)
{
    shared = SVC_VALUE(SVC_CREATE_EVENT, 0, RESET_STICKY);
    Handle copy = SVC_VALUE(SVC_DUPLICATE_HANDLE, 0, shared);
    start(wait_and_sign, "a", 0x20);
    OK(SVC_RESULT(SVC_CLOSE_HANDLE, shared));
    CHECK(SVC_VALUE(SVC_CREATE_EVENT, 0, 0) != shared);
    EQUAL(SVC_RESULT(SVC_CLOSE_HANDLE, shared), BAD_HANDLE);
    EQUAL(SVC_RESULT(SVC_RELEASE_MUTEX, copy), BAD_HANDLE);
    OK(SVC_RESULT(SVC_SIGNAL_EVENT, copy));
    expect_order("a");

    for (int i = 0; i < 1000; i++) {
        Thread thread = start(sign, "", 0x20);
        OK(threadJoin(thread, FOREVER));
        threadFree(thread);
    }
}

DEFINE_PART(memory)
{
    const u32 mirror = 0x0f000000;
    volatile u32 *page = linearAlloc(4096);
    SvcRegisters region = SVC(SVC_QUERY_MEMORY, 0, 0, (u32)page + 8);
    CHECK(region.r[1] == (u32)page && region.r[2] == 32 << 20 && region.r[3] == READ_WRITE);
    EQUAL(SVC(SVC_QUERY_MEMORY, 0, 0, mirror).r[4], 0);
    CHECK(SVC_RESULT(SVC_CONTROL_MEMORY, MEMORY_ALLOCATE, mirror, 0, 4096, READ_WRITE) < 0);

    OK(SVC_RESULT(SVC_CONTROL_MEMORY, MEMORY_MIRROR, mirror, (u32)page, 4096, READ_WRITE));
    *page = 42;
    EQUAL(*(volatile u32 *)mirror, 42);
    OK(SVC_RESULT(SVC_CONTROL_MEMORY, MEMORY_UNMIRROR, mirror, (u32)page, 4096));
    EQUAL(SVC_RESULT(SVC_CONTROL_MEMORY, MEMORY_FREE, mirror, 0, 4096), BAD_ADDRESS_STATE);

    Handle block = SVC_VALUE(SVC_CREATE_MEMORY_BLOCK, READ_WRITE, (u32)page, 4096, READ_WRITE);
    EQUAL(*(volatile u32 *)map_block(block, 4096), 42);

    OK(SVC_RESULT(SVC_CONTROL_MEMORY, MEMORY_FREE, (u32)page + 4096, 0, 4096));
    OK(SVC_RESULT(SVC_CONTROL_MEMORY, MEMORY_ALLOCATE, mirror, 0, 4096, READ_WRITE));
    EQUAL(*(volatile u32 *)mirror, 0);
}

RUN_PARTS(PART(priorities), PART(cores), PART(events), PART(mutexes), PART(semaphores),
          PART(timers), PART(arbiters), PART(handles), PART(memory))
