/*
 * A thread's block as libctru's threadCreate prepares it: the variables are cleared from 8 bytes
 * above the stack's top, for which the heap block has no room. A Rust program gets such a variable
 * from #[repr(align(32))]. The thread never touches it, and the allocator crashes later.
 */
// rom: 3ds -fdata-sections
// rom fixed: -DFIXED
#include "roms/3ds/runtime/ctr.h"

#include <malloc.h>
#include <string.h>

enum {
    ALIGNMENT = 32,
    HEADER = 8,
    STACK_SIZE = 4096,
};

/* Its debug info stays, with the offset of the first variable. Rust programs have many such. */
__thread _Alignas(ALIGNMENT) u8 discarded[32];
static __thread volatile u8 large_and_plain[96] = {1};
static __thread _Alignas(ALIGNMENT) volatile u8 small_and_wide[32];

static void work(void)
{
    SVC(SVC_EXIT_THREAD, 0);
}

int main(void)
{
    large_and_plain[0] = small_and_wide[0] = 1;
    const size_t variables = sizeof large_and_plain + sizeof small_and_wide;
#ifdef FIXED
    u8 *block = memalign(ALIGNMENT, STACK_SIZE + variables + ALIGNMENT);
#else
    u8 *block = memalign(ALIGNMENT, STACK_SIZE + variables);
#endif
    memset(block + STACK_SIZE + HEADER, 0, variables);
    const Handle thread =
        SVC_VALUE(SVC_CREATE_THREAD, 0x3f, (u32)work, 0, (u32)block + STACK_SIZE, -2);
    svcWaitSynchronization(thread, UINT64_MAX);
    return 0;
}
