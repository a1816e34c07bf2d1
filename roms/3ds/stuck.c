/* Programs that never end, and their twins that only take their time. */
#include "roms/3ds/check.h"

static Handle first, second;

static void lock_in_reverse(void *unused)
{
    (void)unused;
    svcWaitSynchronization(second, FOREVER);
    svcWaitSynchronization(first, FOREVER);
}

DEFINE_PART(deadlock)
{
    if (*arguments)
        gfxInitDefault();
    first = SVC_VALUE(SVC_CREATE_MUTEX, 0, true);
    second = SVC_VALUE(SVC_CREATE_MUTEX, 0, false);
    threadCreate(lock_in_reverse, NULL, 4096, 0x20, -2, false);
    svcWaitSynchronization(second, FOREVER);
}

static void sleep_long(void *unused)
{
    (void)unused;
    svcSleepThread(1000000 * MILLISECOND);
}

DEFINE_PART(long_join)
{
    gfxInitDefault();
    pad_scan();
    threadJoin(threadCreate(sleep_long, NULL, 4096, 0x20, -2, false), FOREVER);
}

/* Only one negative time means for ever. */
DEFINE_PART(sleeps)
{
    svcSleepThread(strtoll(arguments[0], NULL, 0));
}

/* Redraws one prompt while it polls. With an argument, it counts instead, and ends. */
DEFINE_PART(prompt)
{
    gfxInitDefault();
    consoleInit();
    for (int frame = 0; !pad_scan().pressed && !(*arguments && frame == 1500); frame++) {
        printf("\x1b[1;1HPress a key %d", *arguments ? frame / 100 : frame / 30 % 2);
        gspWaitForVBlank();
    }
}

DEFINE_PART(animation)
{
    u16 *pixels = linearAlloc(400 * 240 * 2);
    gfxInitDefault();
    gfx_present(TOP_SCREEN, pixels, RGB565, 2);
    for (; *pixels < 1500 && !pad_scan().pressed; ++*pixels)
        gspWaitForVBlank();
}

/* Without an argument, for ever. */
DEFINE_PART(frames)
{
    gfxInitDefault();
    for (int frame = 0; !*arguments || frame < 1500; frame++)
        gspWaitForVBlank();
}

DEFINE_PART(server)
{
    Handle soc = service_open("soc:U");
    OK(request(soc, 0x02, WORDS(2, 1, 0), WORDS(PROCESS_ID)));
    u32 socket = reply_word(2);
    OK(request(soc, 0x03, WORDS(socket, 1), WORDS(PROCESS_ID)));
    OK(reply_word(2));
    request(soc, 0x04, WORDS(socket, 0), WORDS(PROCESS_ID));
    exit(1);
}

static volatile bool released;

static void release_later(void *unused)
{
    (void)unused;
    svcSleepThread(200 * MILLISECOND);
    released = true;
}

/* Gives up as programs do that have no better way. With an argument, it has started its screens. */
DEFINE_PART(gives_up)
{
    if (*arguments)
        gfxInitDefault();
    for (;;)
        continue;
}

/* The argument is the priority of the thread that is to end the loop. */
DEFINE_PART(spins_on_flag)
{
    gfxInitDefault();
    Thread thread =
        threadCreate(release_later, NULL, 4096, strtol(arguments[0], NULL, 0), -2, false);
    while (!released)
        continue;
    threadJoin(thread, FOREVER);
}

DEFINE_PART(spins_on_keys)
{
    gfxInitDefault();
    while (!pad_scan().held)
        continue;
}

/* Its registers are the same at the end of each lap, and only memory moves on. */
DEFINE_PART(counts_in_memory)
{
    static u32 counter;
    __asm__ volatile("1: ldr r0, [%0]; add r0, #1; str r0, [%0]; mov r0, #0; b 1b"
                     :
                     : "r"(&counter)
                     : "r0", "memory");
}

RUN_PARTS(PART(gives_up), PART(spins_on_flag), PART(spins_on_keys), PART(counts_in_memory),
          PART(deadlock), PART(long_join), PART(prompt), PART(animation), PART(frames),
          PART(server), PART(sleeps))
