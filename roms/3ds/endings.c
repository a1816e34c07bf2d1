/* The ways in which a program speaks, and in which it ends. */
#include "roms/3ds/check.h"

DEFINE_PART(status)
{
    exit((int)strtol(arguments[0], NULL, 0));
}

DEFINE_PART(streams)
{
    puts("out, with no console");
    fputs("err, ", stderr);
    fputs("with no console\n", stderr);
    svcOutputDebugString("a message", 9);
    consoleInit();
    consoleDebugInit();
    puts("\x1b[31mon the console\x1b[0m");
    fputs("in ", stderr);
    fputs("pieces\n", stderr);
}

/* Prints its arguments as lines, as a test runner would, and returns 0 whatever they say. */
DEFINE_PART(prints)
{
    consoleInit();
    for (; *arguments; arguments++)
        puts(*arguments);
}

DEFINE_PART(redraws)
{
    consoleInit();
    for (int score = 1; score <= 2; score++) {
        consoleClear();
        fputs("score ", stdout);
        printf("%d", score);
    }
}

/* The arguments are a service, a command, and how many words it takes. */
DEFINE_PART(switches_off)
{
    const u32 zeros[8] = {0};
    OK(request(service_open(arguments[0]), strtoul(arguments[1], NULL, 0), zeros,
               strtoul(arguments[2], NULL, 0), WORDS()));
    puts("closing");
    svcSleepThread(FOREVER);
    exit(1);
}

DEFINE_PART(broken)
{
    svcBreak(strtoul(arguments[0], NULL, 0));
}

DEFINE_PART(fatal_error)
{
    u32 error[32] = {4, 0xd8e007f7};
    memcpy(&error[8], "no luck", 8);
    request(SVC_VALUE(SVC_CONNECT_TO_PORT, 0, (u32) "err:f"), 1, error, 32, WORDS());
    for (;;)
        continue;
}

/* These have the names and the order of Rust's runtime: a panic runs a hook, and then unwinds. */
#define RUST_FUNCTION(name, symbol)                                                                \
    __attribute__((noinline)) void name(void) __asm__(symbol);                                     \
    void name(void)

RUST_FUNCTION(personality, "rust_eh_personality")
{
    __asm__ volatile("nop");
}

RUST_FUNCTION(unwind, "rust_panic")
{
    personality();
}

static const char *hook;

RUST_FUNCTION(panic, "_ZN3std9panicking20rust_panic_with_hook17h0123456789abcdefE")
{
    if (strcmp(hook, "prints") == 0)
        puts("thread 'main' panicked at src/main.rs:3:5:");
    if (strcmp(hook, "exits") == 0)
        exit(0);
    while (strcmp(hook, "returns") != 0 && !pad_scan().pressed)
        gspWaitForVBlank();
    unwind();
}

/* A panic whose hook returns is caught. Any other ends the program as Rust would. */
DEFINE_PART(panics)
{
    hook = arguments[0];
    gfxInitDefault();
    consoleInit();
    panic();
    while (strcmp(hook, "returns") == 0)
        gspWaitForVBlank();
    exit(101);
}

RUST_FUNCTION(run_test, "_ZN4test8run_test17h0123456789abcdefE")
{
    panic();
    personality();
}

/* The harness catches a test's panic, and exits with the status that a panic would give. */
DEFINE_PART(fails_test)
{
    hook = "returns";
    run_test();
    exit(101);
}

RUN_PARTS(PART(fails_test), PART(prints), PART(status), PART(streams), PART(broken),
          PART(fatal_error), PART(panics), PART(redraws), PART(switches_off))
