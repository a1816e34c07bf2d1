/*
 * Six threads with a widely aligned thread-local. The last gets its block as libctru 2.1.2 and
 * later make one: the values are copied to an address that suits the alignment, less the ABI's
 * header.
 */
// rom: 3ds
// rom fixed: -DFIXED
#include "roms/3ds/runtime/ctr.h"

#include <string.h>

enum {
    ALIGNMENT = 32,
    HEADER = 8,
    THREADS = 6,
};

extern const u8 __tdata_lma[], __tdata_lma_end[];

static __thread volatile int attempts = 2;
static __thread _Alignas(ALIGNMENT) volatile float scratch[4];
static _Alignas(ALIGNMENT) u8 blocks[THREADS + 1][4 * ALIGNMENT];
static unsigned installed;
static int wrong;

void *tls_install(u8 *area)
{
    (void)area;
    u8 *pointer = blocks[installed++];
    u8 *values = pointer + ALIGNMENT;
#ifndef FIXED
    if (installed > THREADS) {
        pointer += ALIGNMENT - HEADER;
        values += HEADER;
    }
#endif
    memcpy(values, __tdata_lma, (u32)__tdata_lma_end - (u32)__tdata_lma);
    return pointer;
}

static void work(void *unused)
{
    (void)unused;
    scratch[0] = 0;
    wrong += attempts != 2;
}

int main(void)
{
    work(NULL);
    for (int i = 0; i < THREADS; i++)
        threadJoin(threadCreate(work, NULL, 4096, 0x30, 0, false), UINT64_MAX);
    return wrong;
}
