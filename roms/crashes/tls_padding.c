/*
 * The main thread's block as devkitARM's linker script leaves it when a variable is widely aligned:
 * it is in the right place, but runs past its room, into the padding after the program's data.
 */
// rom: 3ds
#include "roms/3ds/runtime/ctr.h"

enum {
    ALIGNMENT = 32
};

extern u8 __tls_end[];
static __thread _Alignas(ALIGNMENT) volatile u8 wide[2 * ALIGNMENT];

void *tls_install(u8 *area)
{
    (void)area;
    return (void *)(((u32)__tls_end & -ALIGNMENT) - 2 * ALIGNMENT);
}

int main(void)
{
    return wide[sizeof wide - 1];
}
