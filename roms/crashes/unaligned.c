/* Loads from the byte offset in argv[2], with the kind of instruction in argv[1], and prints it. */
// rom: armel armhf arm64 3ds -O1 -fno-inline
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Alignas(16) uint8_t message[32] = {0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0x77, 0x88};

static uint32_t load_word(const uint8_t *bytes)
{
    return *(const volatile uint32_t *)bytes;
}

static uint32_t load_exclusive(const uint8_t *bytes)
{
    return __atomic_fetch_or((uint32_t *)bytes, 0, __ATOMIC_RELAXED);
}

#ifdef __arm__
static uint32_t load_multiple(const uint8_t *bytes)
{
    register uint32_t first __asm__("r2");
    __asm__ volatile("ldm %1, {r2, r3}" : "=r"(first) : "r"(bytes) : "r3", "memory");
    return first;
}
#endif

#if defined(__arm__) && defined(__ARM_FP)
static uint32_t load_float(const uint8_t *bytes)
{
    uint32_t bits;
    __asm__ volatile("vldr s0, [%1]\n vmov %0, s0" : "=r"(bits) : "r"(bytes) : "s0", "memory");
    return bits;
}
#endif

static const struct {
    const char *name;
    uint32_t (*load)(const uint8_t *bytes);
} loads[] = {
    {"word", load_word},
    {"exclusive", load_exclusive},
#ifdef __arm__
    {"multiple", load_multiple},
#endif
#if defined(__arm__) && defined(__ARM_FP)
    {"float", load_float},
#endif
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 3 && i < sizeof loads / sizeof loads[0]; i++) {
        if (strcmp(loads[i].name, argv[1]) != 0)
            continue;
        const uint8_t *bytes = message + strtol(argv[2], NULL, 10);
        loads[i].load(bytes);
        printf("%08lx\n", (unsigned long)loads[i].load(bytes));
        return 0;
    }
    return 2;
}
