/* What a console refuses. With the argument "good", each part stays within the rule. */
#include "roms/3ds/check.h"

static bool is_good(char **arguments)
{
    return *arguments && strcmp(*arguments, "good") == 0;
}

static void sleep_for_good(void *unused)
{
    (void)unused;
    svcSleepThread(FOREVER);
}

static void return_at_once(void *unused)
{
    (void)unused;
}

/* 0 on failure. */
__attribute__((noipa)) static Handle make_one(const char *kind, bool lasting)
{
    static u8 page[4096] __attribute__((aligned(4096)));
    if (strcmp(kind, "threads") == 0) {
        Thread thread =
            threadCreate(lasting ? sleep_for_good : return_at_once, NULL, 1024, 0x20, -2, false);
        /* Its record starts with its handle. */
        return thread ? *(Handle *)thread : 0;
    }
    if (strcmp(kind, "handles") == 0)
        return service_open("cfg:u");
    SvcRegisters out = strcmp(kind, "events") == 0       ? SVC(SVC_CREATE_EVENT, 0, 0)
                       : strcmp(kind, "mutexes") == 0    ? SVC(SVC_CREATE_MUTEX, 0, 0)
                       : strcmp(kind, "semaphores") == 0 ? SVC(SVC_CREATE_SEMAPHORE, 0, 0, 1)
                       : strcmp(kind, "timers") == 0     ? SVC(SVC_CREATE_TIMER, 0, 0)
                       : strcmp(kind, "arbiters") == 0   ? SVC(SVC_CREATE_ARBITER, 0)
                                                         : SVC(SVC_CREATE_MEMORY_BLOCK, READ_WRITE,
                                                               (u32)page, sizeof page, READ_WRITE);
    return (Result)out.r[0] < 0 ? 0 : out.r[1];
}

/* Makes up to 600 of the kind that its argument names, and prints how many it got. */
DEFINE_PART(makes)
{
    int count = 0;
    for (Handle handle; count < 600 && (handle = make_one(arguments[0], !is_good(arguments + 1)));
         count++) {
        if (is_good(arguments + 1))
            SVC(SVC_CLOSE_HANDLE, handle);
    }
    printf("%d\n", count);
}

/* The arguments are a core, and the share of core 1 to ask for. Prints how many of two it got. */
DEFINE_PART(uses_core)
{
    request(apt_session, 0x4f, WORDS(1, strtoul(arguments[1], NULL, 0)), WORDS());
    int count = 0;
    for (int i = 0; i < 2; i++)
        count += threadCreate(sleep_for_good, NULL, 1024, 0x30, strtol(arguments[0], NULL, 0),
                              true) != NULL;
    svcSleepThread(20 * MILLISECOND);
    printf("%d\n", count);
}

DEFINE_PART(uses_priority)
{
    EQUAL(!threadCreate(return_at_once, NULL, 1024, is_good(arguments) ? 0x18 : 0x17, -2, true),
          !is_good(arguments));
}

DEFINE_PART(touches_vram)
{
    volatile u32 *vram = (u32 *)0x1f300000;
    if (is_good(arguments))
        EQUAL(*vram, 0);
    else
        *vram = 1;
}

/* Luma3DS lets homebrew reach the hardware's registers, and write to the status page. */
DEFINE_PART(touches_hardware)
{
    volatile u32 *word = (u32 *)(is_good(arguments) ? 0x1ff81f00 : 0x1ec46000);
    *word = 7;
    EQUAL(*word, 7);
}

DEFINE_PART(ignores_failure)
{
    (void)request(service_open("qtm:u"), 2, WORDS(), WORDS());
}

DEFINE_PART(asks_model)
{
    Handle cfg = is_good(arguments) ? service_open("cfg:u") : 0;
    EQUAL(request(cfg, 5, WORDS(), WORDS()) == 0, is_good(arguments));
}

static volatile bool working = true;

static void work(void *sleeps)
{
    while (working) {
        if (sleeps)
            svcSleepThread(7 * MILLISECOND);
    }
}

/* The first argument is "sleeping" or "busy". */
DEFINE_PART(leaves_worker)
{
    Thread worker = threadCreate(work, (void *)(arguments[0][0] == 's'), 4096, 0x3f, -2, false);
    svcSleepThread(MILLISECOND);
    if (is_good(arguments + 1)) {
        working = false;
        threadJoin(worker, FOREVER);
    }
}

/* As libctru does when camInit fails and its caller carries on. */
DEFINE_PART(uses_camera)
{
    Handle camera = service_open("cam:u");
    if (request(camera, 0x39, WORDS(), WORDS()) != 0)
        SVC(SVC_CLOSE_HANDLE, camera);
    request(camera, 0x3a, WORDS(), WORDS());
}

DEFINE_PART(opens)
{
    for (; *arguments; arguments++)
        printf("%d", service_open(*arguments) != 0);
}

RUN_PARTS(PART(makes), PART(uses_core), PART(uses_priority), PART(touches_vram), PART(asks_model),
          PART(leaves_worker), PART(uses_camera), PART(opens), PART(touches_hardware),
          PART(ignores_failure))
