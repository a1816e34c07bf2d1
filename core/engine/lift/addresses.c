/*
 * From an AArch64 address to the host's: chooses each access's window, and tests its base.
 *
 * The choice is a guess, which the test makes safe. A block is first translated just before it
 * runs, so the guess comes from working out what the base register is about to hold.
 */
#include "core/engine/lift/lifter.h"

enum {
    /* Small enough that a whole block of such steps stays within the margin. */
    NEAR_STEP = 1 << 24,
    LONGEST_ESTIMATE = 24, /* in nodes */
};

/* The value that a base is a small step away from. */
static Ref without_steps(Ref value)
{
    const Node *n = node(value);
    return n->op == IR_SUM && n->wide && !n->b && llabs(n->imm) <= NEAR_STEP ? n->a : value;
}

static bool is_register(Ref value)
{
    return node(value)->op == IR_GET && lifter.registers[node(value)->kind] == value;
}

static Window known_window(Ref value)
{
    const Ref origin = without_steps(value);
    if (node(origin)->ones < SEGMENT_SIZE)
        return WINDOW_LOWER;
    if (is_constant(origin) && window_of((uint64_t)node(origin)->imm) == WINDOW_UPPER)
        return WINDOW_UPPER;
    const Window window =
        is_register(origin) ? (Window)lifter.facts.windows[node(origin)->kind] : WINDOW_UNKNOWN;
    /* The mask could take an address in a margin to another segment. */
    return window == WINDOW_MASKED && origin != value ? WINDOW_UNKNOWN : window;
}

Window window_after_write(unsigned number, Ref value)
{
    if (number == guest_sp_register() && windows.of_sp != WINDOW_ANY)
        return windows.of_sp;
    const Window window = lifter.after_branch ? WINDOW_UNKNOWN : known_window(value);
    /* An offset that was looked up is kept under the register's number. */
    const bool loses_offset = window == WINDOW_ANY && node(without_steps(value))->kind != number;
    return loses_offset ? WINDOW_UNKNOWN : window;
}

/* It ignores the block's own stores, and gives 0 for what it cannot work out. */
// NOLINTNEXTLINE(misc-no-recursion): `steps` bounds it
static uint64_t estimate(Ref value, unsigned *steps)
{
    const Node *n = node(value);
    if (!value || ++*steps > LONGEST_ESTIMATE)
        return 0;
    if (n->op == IR_CONSTANT)
        return (uint64_t)n->imm;
    if (n->op == IR_GET)
        return lifter.sources[value] ? estimate(lifter.sources[value], steps)
                                     : lifter.entry_registers[n->kind];
    if (n->op == IR_LOAD && n->kind != HOST_MEMORY && n->size <= sizeof(uint64_t)) {
        GuestMemory *memory = engine.config.memory;
        const GuestAddr address = without_tag(estimate(lifter.sources[value], steps));
        uint64_t loaded = 0;
        return mem_read_quietly(memory, address, &loaded, n->size) ? loaded : 0;
    }
    if (n->op == IR_SELECT)
        return estimate(n->b, steps) ?: estimate(n->c, steps);
    const uint64_t a = estimate(n->a, steps), b = estimate(n->b, steps);
    const uint64_t results[] = {
        [IR_SUM] = a + (b << n->shift) + (uint64_t)n->imm,
        [IR_SUBTRACT] = a - b,
        [IR_AND] = a & b,
        [IR_OR] = a | b,
        [IR_XOR] = a ^ b,
        [IR_SHIFT_LEFT] = a << b % 64,
        [IR_SHIFT_RIGHT] = a >> b % 64,
    };
    return n->op < COUNT_OF(results) ? results[n->op] & width_mask(n->wide) : 0;
}

static Window guess_window(Ref base)
{
    const GuestAddr pc = key_pc(lifter.instruction->key);
    const Window usual = windows.upper_bits ? WINDOW_UPPER : WINDOW_LOWER;
    const Window expected = window_expected_at(pc);
    if (expected || !lifter.entry_registers)
        return expected ?: usual;
    const uint64_t address = estimate(base, &(unsigned){0});
    if (window_of(address) == usual || !mem_region_at(engine.config.memory, without_tag(address)))
        return usual;
    window_expect(pc, window_of(address));
    if (window_of(address) == WINDOW_ANY && windows_table())
        windows_learn(address);
    return window_of(address);
}

/* For the lower or the upper window. `kind` says what a failure does. */
static void check_window(Ref value, Window window, GuestAddr upper_bits, uint8_t kind)
{
    const bool is_upper = window == WINDOW_UPPER;
    ir_add((Node){IR_CHECK, kind | (is_upper ? CHECK_FOR_MISSING_BITS : 0), .a = value,
                  .imm = (int64_t)(is_upper ? upper_bits : -SEGMENT_SIZE)});
}

void check_new_sp(Ref value)
{
    if (windows.of_sp != WINDOW_ANY && known_window(value) != windows.of_sp)
        check_window(value, windows.of_sp, windows.upper_bits, 0);
}

/* The access does not wait for this. The bits between segment and tag are left to the host. */
static void check_masked(Ref base)
{
    const Ref turned = ir_with_constant(IR_ROTATE_RIGHT, true, base, SEGMENT_BITS);
    const Ref segment = ir_with_constant(IR_AND, true, turned, SEGMENT_COUNT - 1);
    const Ref is_masked = ir_add((Node){IR_LOAD, HOST_MEMORY, 1, .wide = true, .b = segment,
                                        .imm = (intptr_t)windows.is_masked, .ones = 1});
    ir_add((Node){IR_CHECK, CHECK_OF_WINDOW | CHECK_FOR_MISSING_BITS, .a = is_masked, .imm = 1});
}

static Ref look_up_offset(Ref base)
{
    const Ref index = ir_with_constant(IR_SHIFT_RIGHT, true, base, SEGMENT_BITS);
    windows_table();
    const Ref table = read_state(&windows.table, 8);
    const Ref entry =
        ir_add((Node){IR_LOAD, HOST_MEMORY, 8, 3, .wide = true, .a = table, .b = index});
    ir_add((Node){IR_CHECK, CHECK_FOR_MISSING_BITS, .a = entry, .imm = 1});
    return entry;
}

/* Tests the base if need be. */
static CheckedBase check_base(Ref base)
{
    CheckedBase checked = {base, .window = known_window(base)};
    const bool is_known = checked.window;
    const bool can_learn = is_register(base) && !lifter.after_branch;
    uintptr_t *kept = &windows.looked_up[node(without_steps(base))->kind % GUEST_REGISTERS];
    if (!is_known) {
        checked.window = guess_window(base);
        if (checked.window == WINDOW_MASKED)
            check_masked(base);
        else if (checked.window != WINDOW_ANY)
            check_window(base, checked.window, windows.tested_bits, CHECK_OF_WINDOW);
        if (can_learn)
            lifter.facts.windows[node(base)->kind] = (uint8_t)checked.window;
    }
    if (checked.window == WINDOW_UPPER) {
        checked.offset = is_constant(base) ? ir_constant(windows.upper_offset)
                                           : read_state(&windows.upper_offset, 8);
    } else if (checked.window == WINDOW_MASKED) {
        checked.in_host = ir_binary(IR_AND, true, base, read_state(&windows.mask, 8));
    } else if (checked.window == WINDOW_ANY) {
        checked.offset = is_known ? read_state(kept, 8) : look_up_offset(base);
        if (!is_known && can_learn)
            write_state(kept, 8, checked.offset);
    }
    return checked;
}

void reach_host_memory(Node *access)
{
    /* The halves of a vector must get the very same nodes, so that they can join. */
    CheckedBase *checked = &lifter.checked_base;
    if (checked->base != access->a)
        *checked = check_base(access->a);
    if (checked->window == WINDOW_LOWER)
        return;
    access->kind = GUEST_MEMORY_BY_OFFSET;
    access->imm -= checked->window == WINDOW_ANY;
    if (access->b || !checked->offset || is_constant(checked->offset)) {
        checked->in_host = checked->in_host ?: ir_sum(true, checked->base, checked->offset);
        access->a = checked->in_host;
    } else {
        access->b = checked->offset;
        access->shift = 0;
    }
}
