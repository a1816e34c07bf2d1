/* Reaches an instruction that cannot run, for the reason in argv[1]. With none, runs clean. */
// rom: armel armhf arm64 3ds -O1 -fno-inline
#include <stdint.h>
#include <string.h>

typedef void Function(void);

/* In the code section, as tables in assembly files often are. */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".type lookup_table, %object\n"
        "lookup_table: .word 0xffffffff, 0xffffffff\n"
        ".size lookup_table, 8\n"
        ".popsection");
extern const uint32_t lookup_table[];

#ifdef __arm__
/* These two Thumb instructions, read as one ARM instruction, are undefined. */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".thumb\n"
        ".type thumb_routine, %function\n"
        "thumb_routine: .inst.n 0x46f0, 0xe7ff, 0x4770\n"
        ".size thumb_routine, 6\n"
        ".balign 4\n"
#ifndef __thumb__
        ".arm\n"
#endif
        ".popsection");
Function thumb_routine;
#endif

static void call(volatile uintptr_t address)
{
    ((Function *)address)();
}

static void check_invariant(volatile int holds)
{
    if (holds)
        return;
#ifdef __arm__
    __asm__ volatile("udf #1");
#else
    __asm__ volatile("brk #1000");
#endif
}

static void read_control_register(void)
{
    unsigned long value;
#ifdef __arm__
    __asm__ volatile("mrc p15, 0, %0, c1, c0, 0" : "=r"(value));
#else
    __asm__ volatile("mrs %0, sctlr_el1" : "=r"(value));
#endif
}

int main(int argc, char **argv)
{
    const char *reason = argc > 1 ? argv[1] : "";
    check_invariant(strcmp(reason, "trap"));
    if (strcmp(reason, "privileged") == 0)
        read_control_register();
    if (strcmp(reason, "data") == 0)
        call((uintptr_t)lookup_table);
#ifdef __arm__
    call((uintptr_t)thumb_routine & (strcmp(reason, "state") == 0 ? ~1U : ~0U));
#endif
    return 0;
}
