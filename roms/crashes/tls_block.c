/*
 * A runtime that sets up thread-local storage itself, and forgets that one variable is aligned to
 * 32 bytes: it copies the block to the wrong place, or (PACKED) leaves out the padding.
 */
// rom: armel armhf arm64 3ds -O1 -fno-inline
// rom: armel:-nostartfiles armhf:-nostartfiles arm64:-nostartfiles
// rom fixed: -DFIXED
// rom packed: -DPACKED
#include <stdint.h>

enum {
    ALIGNMENT = 32,
    HEADER = 2 * sizeof(void *),
};

static __thread volatile int attempts = 2;
static __thread _Alignas(ALIGNMENT) volatile float scratch[16];

#if defined(FIXED)
enum {
    COPIED_TO = ALIGNMENT,
    SKEW = 0,
    ROOM = 256
};
#elif defined(PACKED)
enum {
    COPIED_TO = ALIGNMENT,
    SKEW = 8,
    ROOM = SKEW + ALIGNMENT + sizeof attempts + sizeof scratch
};
#else
enum {
    COPIED_TO = HEADER,
    SKEW = 0,
    ROOM = 256
};
#endif

static _Alignas(ALIGNMENT) uint8_t block[ROOM];

static void *install(const volatile uint8_t *image, uintptr_t size)
{
    uint8_t *thread_pointer = block + SKEW;
    for (uintptr_t i = 0; i < size; i++)
        thread_pointer[COPIED_TO + i] = image[i];
    return thread_pointer;
}

static int step(void)
{
    scratch[0] = 0;
    return attempts;
}

/* With an argument, it leaves its variables alone. */
int main(int argc, char **argv)
{
    (void)argv;
    return argc <= 1 && step() != 2;
}

#ifdef __3DS__
extern const uint8_t __tdata_lma[], __tdata_lma_end[];

void *tls_install(uint8_t *area)
{
    (void)area;
    return install(__tdata_lma, (uintptr_t)__tdata_lma_end - (uintptr_t)__tdata_lma);
}
#else
extern const uint8_t __tdata_start[];

static void system_call(long number, long argument)
{
#ifdef __arm__
    __asm__ volatile("mov r0, %1\n mov r7, %0\n svc 0"
                     :
                     : "r"(number), "r"(argument)
                     : "r0", "r7", "memory");
#else
    __asm__ volatile("mov x0, %1\n mov x8, %0\n svc 0"
                     :
                     : "r"(number), "r"(argument)
                     : "x0", "x8", "memory");
#endif
}

void _start(void)
{
    void *thread_pointer = install(__tdata_start, sizeof attempts);
#ifdef __arm__
    enum {
        SET_TLS = 0xf0005,
        EXIT = 1
    };
    system_call(SET_TLS, (long)thread_pointer);
#else
    enum {
        EXIT = 93
    };
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(thread_pointer) : "memory");
#endif
    system_call(EXIT, main(1, 0));
}
#endif
