// Exits with the signed maximum of 5 and -3, plus 1 if return addresses are signed. Version 0.1.0
// gave 253 on `--cpu max`, and its recording of that must still replay.
// rom: arm64 -nostdlib
    .arch armv8.3-a
    .global _start
    .type _start, %function
_start:
    mov w0, #5
    str x0, [sp, #-16]!
    mov w1, #-3
    ldsmaxb w1, w2, [sp]
    ldrb w0, [sp]
    paciasp
    cmp x30, #0
    cinc w0, w0, ne
    mov x8, #94
    svc #0
    .size _start, . - _start
