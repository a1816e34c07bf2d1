// A stub keeps its return address in a register while it calls, and no table says so.
// rom bare: -DBARE
// rom fixed: -DFIXED
#include "roms/tools/assembly.h"

#ifdef BARE
#define CFI(text) ""
#else
#define CFI(text) text
#endif

#ifdef FIXED
#define MENDED(text) text
#else
#define MENDED(text) ""
#endif

/* clang-format off */
ASSEMBLY_FUNCTION(stub,
    CFI(".cfi_startproc\n")
    PER_ARCH("push {r4, r5}\n", "stp x19, x20, [sp, #-16]!\n")
    CFI(PER_ARCH(".cfi_def_cfa_offset 8\n.cfi_offset r4, -8\n",
                 ".cfi_def_cfa_offset 16\n.cfi_offset x19, -16\n"))
    PER_ARCH("mov r4, lr\n", "mov x19, x30\n")
    MENDED(PER_ARCH(".cfi_register lr, r4\n", ".cfi_register x30, x19\n"))
    "bl callback\n"
    PER_ARCH("mov lr, r4\n", "mov x30, x19\n")
    MENDED(PER_ARCH(".cfi_restore lr\n", ".cfi_restore x30\n"))
    PER_ARCH("pop {r4, r5}\n", "ldp x19, x20, [sp], #16\n")
    CFI(".cfi_def_cfa_offset 0\n")
    PER_ARCH("bx lr\n", "ret\n")
    CFI(".cfi_endproc\n"));
/* clang-format on */

int stub(int value);

int callback(int value)
{
    return value + 1;
}

int main(int argc, char **argv)
{
    (void)argv;
    return stub(argc) - argc - 1;
}
