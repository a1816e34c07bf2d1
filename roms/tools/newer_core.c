// An instruction that an older core lacks, on a path that seldom runs. The fixed one asks first.
// rom: armel arm64
// rom fixed: -DFIXED
#include <sys/auxv.h>

#ifdef __aarch64__
#define CAPABILITY (1 << 8)
#define NEWER_INSTRUCTION ".inst 0xb8e10040" /* ldaddal w1, w0, [x2] */
#else
#define CAPABILITY (1 << 12)
#define NEWER_INSTRUCTION ".fpu neon\n vadd.i32 q0, q0, q0"
#endif

__attribute__((noinline)) static void fast_path(void)
{
    __asm__ volatile(NEWER_INSTRUCTION);
}

/* On ARM this constant sits in a literal pool, where it would read as a NEON instruction. */
__attribute__((noinline)) unsigned scrambled(unsigned value)
{
    return value * value ^ 0xf2242846;
}

int main(int argc, char **argv)
{
    (void)argv;
#ifdef FIXED
    if (!(getauxval(AT_HWCAP) & CAPABILITY))
        return 0;
#endif
    if (argc > 100)
        fast_path();
    return scrambled((unsigned)argc) == 0;
}
