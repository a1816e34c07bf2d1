/* The console as a whole: its model, the HOME menu and the lid, exceptions, and generated code. */
#include "roms/3ds/check.h"

#include <setjmp.h>

static u32 answer(const char *service, u32 command)
{
    OK(request(service_open(service), command, WORDS(), WORDS()));
    return reply_word(2);
}

static u32 ticks_for_some_work(void)
{
    u64 began = svcGetSystemTick();
    for (volatile int i = 0; i < 100000;)
        i++;
    return svcGetSystemTick() - began;
}

DEFINE_PART(describes)
{
    u32 slow = ticks_for_some_work();
    OK(request(service_open("ptm:sysm"), 0x818, WORDS(3), WORDS()));
    u32 fast = ticks_for_some_work();
    printf("new %lu, model %lu, %lu MiB, clock %lu, linear %p\n", answer("APT:U", 0x102),
           answer("cfg:u", 5), *(u32 *)0x1ff80040 >> 20, (slow + fast / 2) / fast, linearAlloc(1));
}

DEFINE_PART(reads_stick)
{
    gfxInitDefault();
    OK(request(service_open("ir:rst"), 1, WORDS(), WORDS()));
    volatile u32 *page = map_block(reply_word(3), 4096);
    while (!pad_scan().pressed)
        gspWaitForVBlank();
    volatile u32 *sample = &page[6 + 4 * page[4]];
    printf("%lx %d,%d\n", sample[0], (int16_t)sample[3], (int16_t)(sample[3] >> 16));
    gfxExit();
}

/* Answers APT as libctru does. The argument names what it does wrong or declines, if anything. */
DEFINE_PART(lives)
{
    enum {
        APPLICATION = 0x300,
        HOME = 1,
        SLEEP_QUERY = 3,
        SLEEP_ENTER = 5,
        WAKE_UP,
        TO_CLOSE = 12
    };
    const char *quirk = *arguments ? *arguments : "";
    OK(request(apt_session, 2, WORDS(APPLICATION, 0), WORDS()));
    Handle notified = reply_word(3), has_message = reply_word(4);
    for (;;) {
        while (svcWaitSynchronization(notified, 100 * MILLISECOND) == TIMED_OUT ||
               strcmp(quirk, "deaf") == 0)
            continue;
        OK(request(apt_session, 0x0b, WORDS(APPLICATION), WORDS()));
        u32 notification = reply_word(2);
        if (notification == SLEEP_QUERY) {
            OK(request(apt_session, 0x3e, WORDS(APPLICATION, strcmp(quirk, "wakeful") != 0),
                       WORDS()));
        } else if (notification == SLEEP_ENTER) {
            puts("asleep");
            OK(request(apt_session, 0x3f, WORDS(APPLICATION), WORDS()));
        } else if (notification == WAKE_UP) {
            puts("awake");
        } else if (notification == HOME) {
            u64 began = svcGetSystemTick();
            OK(request(apt_session, 0x2c, WORDS(0), WORDS(SHARED_HANDLE(0), STATIC_BUFFER(0, 0))));
            svcWaitSynchronization(has_message, FOREVER);
            OK(request(apt_session, 0x0d, WORDS(APPLICATION, 0), WORDS()));
            if (reply_word(3) == TO_CLOSE && strcmp(quirk, "stubborn") != 0)
                break;
            printf("back after %lu tenths\n", (milliseconds_since(began) + 50) / 100);
        }
    }
    puts("closed");
}

static jmp_buf recovery;
static const char *reaction;

static void on_exception(const u32 *info, const u32 *registers)
{
    printf("type %lu, write %lu, address %lx, r4 %lx\n", info[0] & 0xff, info[1] >> 11 & 1, info[2],
           registers[4]);
    if (strcmp(reaction, "resumes") == 0)
        longjmp(recovery, 1);
    if (strcmp(reaction, "exits") == 0)
        exit(0);
    svcSleepThread(FOREVER);
}

__attribute__((noipa)) static void store_wildly(void)
{
    __asm__ volatile("mov r4, #0x44; str r4, [r4, #4]" : : : "r4");
}

/* The arguments are what the handler does, and whether it has a stack of its own. */
DEFINE_PART(faults)
{
    static u64 stack[1024];
    reaction = arguments[0];
    const u32 setting[] = {(u32)on_exception, arguments[1] ? (u32)(stack + 1024) : 1, 0};
    memcpy(getThreadLocalStorage() + 16, setting, sizeof setting);
    for (volatile int i = 0; i < 2; i++) {
        if (!setjmp(recovery))
            store_wildly();
    }
}

static int clean_caches(void)
{
    __asm__ volatile("cpsid aif; mcr p15, 0, %0, c7, c10, 0; mcr p15, 0, %0, c7, c5, 0" : : "r"(0));
    return 5;
}

static int subtract(int a, int b, int c)
{
    return a - b - c;
}

static int read_kernel(void)
{
    return *(volatile int *)0xffff9004;
}

DEFINE_PART(backdoor)
{
    if (*arguments)
        CHECK(SVC_RESULT(0x7b, (u32)read_kernel) < 0);
    EQUAL(SVC_RESULT(0x7b, (u32)clean_caches), 5);
    EQUAL(SVC_RESULT(0x80, (u32)subtract, 9, 3, 2), 4);
}

/* The argument names the call that makes the page executable. */
DEFINE_PART(generates_code)
{
    static u32 page[1024] __attribute__((aligned(4096)));
    u32 entry = (u32)page;
    CHECK(SVC_VALUE(0x2a, 0, 0x10000, 0) >> 24 >= 10);
    if (strcmp(arguments[0], "protect") == 0)
        OK(SVC_RESULT(0x70, THIS_PROCESS, entry, 0, sizeof page, MEMORY_PROTECT, 7));
    else if (strcmp(arguments[0], "everything") == 0)
        OK(SVC_RESULT(0xb3, THIS_PROCESS, 1));
    else if (strcmp(arguments[0], "mirror") == 0)
        OK(SVC_RESULT(0xa0, THIS_PROCESS, entry = 0x0f000000, THIS_PROCESS, (u32)page,
                      sizeof page));
    for (u32 value = 1; value <= 2; value++) {
        page[0] = 0xe3a00000 | value; /* mov r0, #value */
        page[1] = 0xe12fff1e;         /* bx lr */
        SVC(0x92, 0);
        SVC(0x94, 0);
        EQUAL(((u32(*)(void))entry)(), value);
    }
}

RUN_PARTS(PART(describes), PART(reads_stick), PART(lives), PART(faults), PART(backdoor),
          PART(generates_code))
