/* Reads the thread pointer with an instruction that ARMv5 lacks, where the compiler would not. */
// rom: armel
// rom fixed: -DFIXED

static __attribute__((noipa)) void *thread_handle(void)
{
#ifdef FIXED
    return __builtin_thread_pointer();
#else
    void *pointer;
    __asm__ volatile("mrc p15, 0, %0, c13, c0, 3" : "=r"(pointer));
    return pointer;
#endif
}

int main(void)
{
    return thread_handle() == 0;
}
