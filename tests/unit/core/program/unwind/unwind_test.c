#include "core/program/code/unwind.h"

#include <criterion/criterion.h>

enum {
    STACK = 0x70000000,
    SAVED = 0x1234
};

/* `stub` has pushed two registers, keeps its return address in the first, and is in a call. */
static void check_step(const char *program, Arch arch, unsigned keeper)
{
    Symbols *symbols = symbols_create();
    symbols_add_image(symbols, program, 0, STACK, 0);
    GuestMemory *memory = mem_create((MemoryOptions){ADDRESS_BITS_ARM, .allows_direct = false});
    Region stack = {.start = STACK, .end = STACK + GUEST_PAGE_SIZE, .permissions = PERM_RW};
    cr_assert_eq(mem_map(memory, &stack, -1), 0);
    cr_assert(mem_write(memory, STACK, &(uint64_t){SAVED}, 8));
    Symbol stub;
    Symbol start;
    cr_assert(symbols_find(symbols, "stub", &stub) && symbols_find(symbols, "_start", &start));

    UnwindFrame frame = {.regs = {.pc = stub.address + 12, .sp = STACK}};
    frame.regs.r[keeper] = start.address + 8;
    cr_assert(unwind_step(symbols, memory, arch, &frame));
    cr_expect_eq(frame.regs.pc, start.address + 8);
    cr_expect_eq(frame.regs.sp, STACK + 2 * arch_word_size(arch));
    cr_expect_eq(frame.regs.r[keeper], SAVED);
    cr_expect_not(unwind_step(symbols, memory, arch, &frame));
    mem_destroy(memory);
    symbols_destroy(symbols);
}

Test(unwind, a_callers_registers_are_recovered)
{
    check_step(ROM_DIR "/arm64/hidden_return-fixed", ARCH_AARCH64, 19);
    check_step(ROM_DIR "/armel/hidden_return-fixed", ARCH_ARM, 4);
}

Test(unwind, expressions)
{
    static const uint8_t sum[] = {0x71, 0x78, 0x33, 0x34, 0x1e, 0x22}; /* r1 - 8 + 3 * 4 */
    Registers regs = {.r = {0, 100}};
    const UnwindScope scope = {ARCH_ARM, NULL, &regs};
    Rule rule = {.kind = RULE_IS_EXPRESSION, .offset = sizeof sum, .expression = sum};
    GuestAddr cfa;
    cr_assert(rule_cfa(&scope, &rule, &cfa));
    cr_expect_eq(cfa, 104);
    rule.offset = 1;
    cr_expect_not(rule_cfa(&scope, &rule, &cfa));
}
