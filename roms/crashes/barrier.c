/* A memory barrier written as the CP15 operation that came with ARMv6. */
// rom: armel 3ds
// rom fixed: armel -DFIXED

static __attribute__((noipa)) void publish(void)
{
#ifdef FIXED
    __sync_synchronize();
#else
    __asm__ volatile("mcr p15, 0, %0, c7, c10, 5" : : "r"(0) : "memory");
#endif
}

int main(void)
{
    publish();
    return 0;
}
