/*
 * Entry and exit. The parameter block and the two stack switches have the shapes by which a
 * loader or an emulator knows a libctru program, so that stripped ROMs take the same paths.
 */
    .arm
    .cfi_sections .debug_frame

.macro function name
    .global \name
    .type \name, %function
\name:
    .cfi_startproc
.endm

.macro end_function name
    .cfi_endproc
    .ltorg
    .size \name, . - \name
.endm

    .section .entry, "ax"
function _start
    .cfi_undefined lr
    b 1f
    .ascii "_prm"
    .word 0          /* handles from a homebrew launcher */
    .word 0x300      /* the applet id */
    .word 24 << 20   /* heap */
    .word 32 << 20   /* linear heap */
    .global loader_arguments
loader_arguments:
    .word 0
    .word 0          /* flags */
1:  bl set_up
    ldr r3, =argument_count
    ldr r0, [r3]
    ldr r3, =argument_vector
    ldr r1, [r3]
    ldr lr, =exit
    ldr r3, =main
    bx r3
end_function _start

    .text
/* Takes the main stack from the start of the heap. */
function set_up
    .cfi_undefined lr
    ldr r2, =loader_context
    stm r2, {sp, lr}
    bl runtime_init
    ldr r2, =heap_next
    ldr sp, [r2]
    ldr r3, =__stacksize__
    ldr r3, [r3]
    add sp, sp, r3
    add sp, sp, #7
    bics sp, sp, #7
    str sp, [r2]
    bl services_init
    bl __libc_init_array
    ldr r2, =loader_context
    ldr lr, [r2, #4]
    bx lr
end_function set_up

/* The status in r0 goes no further. The heap is about to be freed, so this leaves its stack. */
function __ctru_exit
    .cfi_undefined lr
    bl services_exit
    ldr r2, =loader_context
    ldr sp, [r2]
    b runtime_exit
end_function __ctru_exit

/* May change r0 only. */
function __aeabi_read_tp
    mrc p15, 0, r0, c13, c0, 3
    ldr r0, [r0, #12]
    bx lr
end_function __aeabi_read_tp

    .data
    .balign 4
    .weak __stacksize__
    .type __stacksize__, %object
    .size __stacksize__, 4
__stacksize__:
    .word 32768

    .bss
    .balign 4
loader_context:
    .space 8
