/*
 * Writes a function twice and runs it each time. The first argument says how its page becomes
 * executable. Each letter of the second is a way to flush it.
 */
#include "check.h"

static u32 page[1024] __attribute__((aligned(4096)));

__attribute__((noipa)) static void emit(u32 value)
{
    page[0] = 0xe3a00000 | value; /* mov r0, #value */
    page[1] = 0xe12fff1e;         /* bx lr */
}

static int flush_in_kernel(void)
{
    __asm__ volatile("mcr p15, 0, %0, c7, c14, 0; mcr p15, 0, %0, c7, c5, 0" : : "r"(0));
    return 0;
}

int main(int argc, char **argv)
{
    u32 entry = (u32)page;
    EQUAL(argc, 3);
    if (strcmp(argv[1], "protect") == 0)
        OK(SVC_RESULT(0x70, THIS_PROCESS, entry, 0, sizeof page, MEMORY_PROTECT, 7));
    else if (strcmp(argv[1], "everything") == 0)
        OK(SVC_RESULT(0xb3, THIS_PROCESS, 1));
    else
        OK(SVC_RESULT(0xa0, THIS_PROCESS, entry = 0x0f000000, THIS_PROCESS, (u32)page,
                      sizeof page));
    for (u32 value = 1; value <= 2; value++) {
        emit(value);
        if (strchr(argv[2], 'd'))
            SVC(0x54, THIS_PROCESS, (u32)page, 8);
        if (strchr(argv[2], 'i'))
            SVC(0x93, entry, 8);
        if (strchr(argv[2], 'w'))
            SVC(0x92, 0), SVC(0x94, 0);
        if (strchr(argv[2], 'k'))
            SVC(0x7b, (u32)flush_in_kernel);
        EQUAL(((u32(*)(void))entry)(), value);
    }
}
