/* A hand-written stub saves one register in 8 bytes, and calls a function that uses the stack. */
// rom: arm64
// rom fixed: -DFIXED
#ifdef FIXED
#define SLOT 16
#else
#define SLOT 8
#endif

    .text
    .type resolve, %function
resolve:
    stp x29, x30, [sp, #-16]!
    mov w0, #0
    ldp x29, x30, [sp], #16
    ret
    .size resolve, . - resolve

    .global main
    .type main, %function
main:
    str x30, [sp, #-SLOT]!
    bl resolve
    ldr x30, [sp], #SLOT
    ret
    .size main, . - main

    .section .note.GNU-stack, "", %progbits
