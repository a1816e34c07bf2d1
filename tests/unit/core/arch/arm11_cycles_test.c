/* The estimate of cycles, on one example of each class of instruction. */
#include "core/arch/arm11_cycles.h"

#include <criterion/criterion.h>

Test(arm11_cycles, follow_the_manuals_tables)
{
    static const struct {
        InstructionSet isa;
        uint32_t encoding;
        unsigned cycles;
        const char *text;
    } examples[] = {
        {ISA_ARM, 0xe0810002, 1, "add r0, r1, r2"},
        {ISA_ARM, 0xe0810312, 2, "add r0, r1, r2, lsl r3"},
        {ISA_ARM, 0xe0000291, 2, "mul r0, r1, r2"},
        {ISA_ARM, 0xe0100291, 5, "muls r0, r1, r2"},
        {ISA_ARM, 0xe0c10392, 3, "smull r0, r1, r2, r3"},
        {ISA_ARM, 0xe1d100b0, 1, "ldrh r0, [r1]"},
        {ISA_ARM, 0xe16f0f11, 1, "clz r0, r1"},
        {ISA_ARM, 0xe320f000, 1, "nop"},
        {ISA_ARM, 0xe12fff1e, 4, "bx lr"},
        {ISA_ARM, 0xe92d40f0, 3, "push {r4-r7, lr}"},
        {ISA_ARM, 0xe8bd80f0, 6, "pop {r4-r7, pc}"},
        {ISA_ARM, 0xee800a20, 15, "vdiv.f32 s0, s0, s1"},
        {ISA_ARM, 0xee800b01, 29, "vdiv.f64 d0, d0, d1"},
        {ISA_ARM, 0xeeb10bc0, 29, "vsqrt.f64 d0, d0"},
        {ISA_ARM, 0xee200b01, 2, "vmul.f64 d0, d0, d1"},
        {ISA_ARM, 0xee300b01, 1, "vadd.f64 d0, d0, d1"},
        {ISA_ARM, 0xed2d8b10, 8, "vpush {d8-d15}"},
        {ISA_ARM, 0xed900b10, 1, "vldr d0, [r0, #64]"},
        {ISA_ARM, 0xec410b10, 1, "vmov d0, r0, r1"},
        {ISA_THUMB, 0x4348, 5, "muls r0, r1"},
        {ISA_THUMB, 0xb510, 1, "push {r4, lr}"},
        {ISA_THUMB, 0xbd10, 4, "pop {r4, pc}"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        const Instruction instruction = {.isa = examples[i].isa, .encoding = examples[i].encoding};
        cr_expect_eq(arm11_cycles(&instruction), examples[i].cycles, "%s", examples[i].text);
    }
}
