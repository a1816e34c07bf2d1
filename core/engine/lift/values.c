/* TCG's temporaries, and the guest registers and flags that its globals stand for. */
#include "core/engine/lift/lifter.h"

typedef struct Global {
    enum {
        OTHER_STATE,
        REGISTER,
        PROGRAM_COUNTER,
        FLAG,
        CPU
    } role;
    unsigned number;
} Global;

static Global role_of(const TCGTemp *temp)
{
    static const size_t flag_offsets[FLAG_COUNT] = {
        offsetof(CPUARMState, VF), offsetof(CPUARMState, CF), offsetof(CPUARMState, ZF),
        offsetof(CPUARMState, NF)};
    if (temp->fixed_reg)
        return (Global){CPU, 0};
    size_t offset = (size_t)temp->mem_offset;
    if (offset == offsetof(CPUARMState, regs[15]) || offset == offsetof(CPUARMState, pc))
        return (Global){PROGRAM_COUNTER, 0};
    if (offset < offsetof(CPUARMState, xregs))
        return (Global){REGISTER, (unsigned)(offset / 4)};
    if (offset < offsetof(CPUARMState, pc))
        return (Global){REGISTER, (unsigned)((offset - offsetof(CPUARMState, xregs)) / 8)};
    for (unsigned flag = 0; flag < FLAG_COUNT; flag++) {
        if (offset == flag_offsets[flag])
            return (Global){FLAG, flag};
    }
    return (Global){OTHER_STATE, 0};
}

bool is_plain_register(TCGArg argument)
{
    Global global = role_of(arg_temp(argument));
    return global.role == REGISTER && global.number != guest_sp_register();
}

static void learn(unsigned number, uint64_t ones, bool constant)
{
    Facts *facts = &lifter.facts;
    uint32_t bit = 1U << number;
    facts->known |= bit;
    facts->ones[number] = ones;
    facts->constant = (facts->constant & ~bit) | (constant ? bit : 0);
}

static uint64_t ones_of_register(unsigned number)
{
    return lifter.facts.known >> number & 1 ? lifter.facts.ones[number]
                                            : width_mask(engine_is_64_bit());
}

void values_start_block(void)
{
    lifter.facts.known = lifter.facts.constant = lifter.facts.has_tested = 0;
    memset(lifter.facts.windows, WINDOW_UNKNOWN, sizeof lifter.facts.windows);
    memset(lifter.latest, 0, sizeof lifter.latest);
    if (windows.of_sp != WINDOW_ANY)
        lifter.facts.windows[guest_sp_register()] = (uint8_t)windows.of_sp;
    learn(guest_sp_register(), engine_is_64_bit() ? ~(uint64_t)15 : UINT32_MAX - 3, false);
    lifter.sp_was_used = false;
    lifter.block_use = (RegisterUse){0};
    lifter.written_in_parts = 0;
    memset(lifter.new_flags, 0, sizeof lifter.new_flags);
}

void values_clear(void)
{
    size_t globals = (size_t)unicorn.tcg->nb_globals;
    memset(lifter.temps + globals, 0, ((size_t)unicorn.tcg->nb_temps - globals) * sizeof(Ref));
    memset(lifter.registers, 0, sizeof lifter.registers);
    lifter.read = lifter.last_word = 0;
    lifter.checked_base = (CheckedBase){0};
    lifter.flags_are_set = false;
}

Ref get_register(unsigned number)
{
    uint64_t ones = ones_of_register(number);
    lifter.read |= 1U << number;
    lifter.block_use.inputs |= 1U << number & ~lifter.block_use.writes;
    lifter.block_use.rereads |= 1U << number & lifter.block_use.writes;
    if (!lifter.registers[number]) {
        lifter.registers[number] =
            (lifter.facts.constant >> number & 1) || !ones
                ? ir_constant(ones)
                : ir_add((Node){IR_GET, (uint8_t)number, engine_is_64_bit() ? 8 : 4,
                                .wide = engine_is_64_bit(), .ones = ones});
        lifter.sources[lifter.registers[number]] = lifter.latest[number];
    }
    return lifter.registers[number];
}

void require_restartable(void)
{
    for (const Node *n = node(lifter.first_node); n < node(ir.count); n++) {
        /* Loading a register that the instruction does not read can be done twice. */
        bool reloads =
            n->op == IR_SET && node(n->a)->op == IR_LOAD && !(lifter.read >> n->kind & 1);
        if ((n->op == IR_SET && !reloads) || (n->op == IR_STORE && n->kind != HOST_MEMORY) ||
            flags_written(n))
            lift_refuse();
    }
}

void check_bits(Ref value, uint64_t mask)
{
    Node *n = node(value);
    if (!(n->ones & mask))
        return;
    ir_add((Node){IR_CHECK, .a = value, .imm = (int64_t)mask});
    if (is_constant(value))
        return;
    /* 0 would read as "any bits". */
    n->ones = (n->ones & ~mask) ?: n->ones;
    if (n->op == IR_GET && lifter.registers[n->kind] == value && !lifter.after_branch)
        learn(n->kind, n->ones, false);
}

/* Lets a load or a flag-setting operation write the register itself, if nothing could tell. */
static void aim_at_register(Ref value, unsigned number)
{
    if (node(value)->op != IR_LOAD && node(value)->op != IR_ARITHMETIC)
        return;
    for (const Node *n = node(value) + 1; n < node(ir.count); n++) {
        bool same_register = (n->op == IR_GET || n->op == IR_SET) && n->kind == number;
        if (same_register || can_refuse(n) || n->op >= IR_BRANCH || n->target == number)
            return;
    }
    if (node(value)->target == NO_TARGET)
        node(value)->target = (uint8_t)number;
}

static void commit_flag(Flag flag, Ref value)
{
    ir_add((Node){IR_SET_FLAG, flag, .a = value});
    lifter.new_flags[flag] = 0;
}

void set_register(unsigned number, Ref value)
{
    if (lifter.predicate)
        value = ir_select(false, lifter.predicate, value, get_register(number));
    /* A shift's carry comes from the register that it is about to overwrite. */
    if (lifter.new_flags[FLAG_C])
        commit_flag(FLAG_C, lifter.new_flags[FLAG_C]);
    /*
     * SP is taken to be in its window at the start of every block. A fall is checked, and an access
     * shows that SP was in guest memory; but rises alone could walk it out, a block at a time.
     */
    if (number == guest_sp_register() && !lifter.sp_was_used)
        check_new_sp(value);
    if (engine_is_64_bit())
        lifter.facts.windows[number] = (uint8_t)window_after_write(number, value);
    if (lifter.facts.has_tested >> number & 1)
        tested_bytes_follow_write(number, value);
    aim_at_register(value, number);
    lifter.block_use.writes |= 1U << number;
    ir_add((Node){IR_SET, (uint8_t)number, engine_is_64_bit() ? 8 : 4, .a = value});
    if (lifter.after_branch)
        learn(number, node(value)->ones | ones_of_register(number), false);
    else
        learn(number, node(value)->ones, is_constant(value));
    lifter.registers[number] = lifter.latest[number] = value;
}

Ref get_flag(Flag flag)
{
    return ir_add((Node){IR_GET_FLAG, flag, .reads = (FlagSet)(1 << flag), .ones = 1});
}

/* TCG keeps N and V in a word's top bit, and Z as a word that is zero when it is set. */
static Ref flag_in_tcg_form(Flag flag)
{
    if (lifter.new_flags[flag])
        return lifter.new_flags[flag];
    Ref bit = get_flag(flag);
    if (flag == FLAG_C)
        return bit;
    return flag == FLAG_Z ? ir_with_constant(IR_XOR, false, bit, 1)
                          : ir_with_constant(IR_SHIFT_LEFT, false, bit, 31);
}

void commit_flags(void)
{
    const Ref *flags = lifter.new_flags;
    if (flags[FLAG_C])
        commit_flag(FLAG_C, flags[FLAG_C]);
    if (flags[FLAG_V])
        commit_flag(FLAG_V, ir_bit_field(false, flags[FLAG_V], 31, 1));
    if (flags[FLAG_N] && flags[FLAG_N] == flags[FLAG_Z] && !is_constant(flags[FLAG_N])) {
        ir_add((Node){IR_TEST, SET_N | SET_Z, .a = flags[FLAG_N]});
        lifter.new_flags[FLAG_N] = lifter.new_flags[FLAG_Z] = 0;
    }
    if (flags[FLAG_N])
        commit_flag(FLAG_N, ir_bit_field(false, flags[FLAG_N], 31, 1));
    if (flags[FLAG_Z])
        commit_flag(FLAG_Z, ir_compare(EQUAL, false, flags[FLAG_Z], ir_constant(0)));
}

static const void *state_of(const TCGTemp *temp)
{
    return (const uint8_t *)unicorn.env + temp->mem_offset;
}

Ref value_of(TCGArg argument)
{
    TCGTemp *temp = arg_temp(argument);
    if (!temp->temp_global)
        return lifter.temps[temp_idx(unicorn.tcg, temp)] ?: lift_refuse();
    Global global = role_of(temp);
    switch (global.role) {
    case REGISTER:
        return get_register(global.number);
    case FLAG:
        return flag_in_tcg_form(global.number);
    case CPU:
        return ir_constant((uintptr_t)unicorn.env);
    case PROGRAM_COUNTER:
        return lifter.pc ?: lift_refuse();
    default:
        return read_state(state_of(temp), 8);
    }
}

void assign(TCGArg argument, Ref value)
{
    TCGTemp *temp = arg_temp(argument);
    if (!temp->temp_global) {
        lifter.temps[temp_idx(unicorn.tcg, temp)] = value;
        return;
    }
    Global global = role_of(temp);
    if (global.role == REGISTER)
        set_register(global.number, value);
    else if (global.role == PROGRAM_COUNTER)
        lifter.pc = value;
    else if (global.role == FLAG)
        lifter.new_flags[global.number] = lifter.flags_are_set ? 0 : value;
    else
        write_state(state_of(temp), 8, value);
}
