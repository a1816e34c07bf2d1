// Valid CFI that remembers a state before its first advance. It describes the frame from the first
// instruction on, before the push has made it; the fixed one waits for the push.
// rom fixed: -DFIXED
// rom unpaired: -DFIXED -DUNPAIRED
// rom short: -DFIXED -DSHORT
#include "roms/tools/assembly.h"

#define PUSH PER_ARCH("push {r4, r5, r6, lr}\n", "stp x29, x30, [sp, #-16]!\n")
#define POP PER_ARCH("pop {r4, r5, r6, lr}\n", "ldp x29, x30, [sp], #16\n")

#ifdef SHORT
#define FRAME_SIZE ".cfi_def_cfa_offset 8\n"
#else
#define FRAME_SIZE ".cfi_def_cfa_offset 16\n"
#endif
#define FRAME FRAME_SIZE PER_ARCH(".cfi_offset lr, -4\n", ".cfi_offset x30, -8\n")

#ifdef FIXED
#define PROLOGUE PUSH FRAME
#else
#define PROLOGUE FRAME PUSH
#endif

/* As bytes, since the assembler would refuse one without the other. */
#ifdef UNPAIRED
#define REMEMBER_STATE ""
#else
#define REMEMBER_STATE ".cfi_escape 0x0a\n"
#endif
#define RESTORE_STATE ".cfi_escape 0x0b\n"

/* clang-format off */
ASSEMBLY_FUNCTION(wrapper,
    ".cfi_startproc\n"
    REMEMBER_STATE
    PROLOGUE
    "bl callback\n"
    POP
    RESTORE_STATE
    PER_ARCH("bx lr\n", "ret\n")
    ".cfi_endproc\n");
/* clang-format on */

int wrapper(int value);

int callback(int value)
{
    return value + 1;
}

int main(int argc, char **argv)
{
    (void)argv;
    return wrapper(argc) - argc - 1;
}
