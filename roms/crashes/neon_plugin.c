/* A stripped library that uses NEON without asking whether the core has it. */
// rom: armel shared -s -march=armv7-a -mfpu=neon -mfloat-abi=softfp -marm

int mix_samples(void)
{
    __asm__ volatile("vadd.i16 q0, q0, q0" : : : "d0", "d1");
    return 0;
}
