/* A game whose 20th frame is slow. The argument says what it does then, and each takes as many
 * instructions. */
#include "roms/3ds/check.h"

enum {
    ROUNDS = 200000
};

__attribute__((noipa)) static void divide(void)
{
    for (int i = 0; i < ROUNDS; i++)
        __asm__ volatile("vdiv.f64 d0, d0, d1" : : : "d0");
}

__attribute__((noipa)) static void add(void)
{
    for (int i = 0; i < ROUNDS; i++)
        __asm__ volatile("vadd.f64 d0, d0, d1" : : : "d0");
}

static void divide_elsewhere(void *unused)
{
    (void)unused;
    divide();
}

__attribute__((noipa)) static void load_level(const char *how)
{
    if (strcmp(how, "divides") == 0)
        divide();
    else if (strcmp(how, "adds") == 0)
        add();
    else
        threadCreate(divide_elsewhere, NULL, 4096, 0x30, 1, true);
    __asm__ volatile("nop");
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    OK(request(apt_session, 0x4f, WORDS(1, 30), WORDS()));
    OK(request(service_open("ptm:sysm"), 0x818, WORDS(3), WORDS()));
    gfxInitDefault();
    divide();
    for (int frame = 0; frame < 30; frame++) {
        if (frame == 20)
            load_level(argv[1]);
        gspWaitForVBlank();
    }
    gfxExit();
    return 0;
}
