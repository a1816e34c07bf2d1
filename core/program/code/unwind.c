/* Applies a row of an unwind table to registers and memory, to get the caller's registers. */
#include "core/program/code/unwind.h"

#include "core/base/containers.h"
#include "core/program/symbols/module.h"
#include "core/program/unwind/dwarf_expression.h"
#include "core/program/unwind/tables.h"

#include <dwarf.h>

static size_t vector_index(Arch arch, unsigned column)
{
    return (size_t)(column - COLUMN_D8 + 8) * (arch == ARCH_ARM ? 1 : 2);
}

uint64_t column_value(const Registers *regs, Arch arch, unsigned column)
{
    if (column == sp_column(arch))
        return regs->sp;
    if (column >= COLUMN_D8)
        return column < COLUMN_COUNT ? regs->vector[vector_index(arch, column)] : 0;
    bool is_pc = arch == ARCH_ARM ? column >= COLUMN_ARM_PC : column == COLUMN_A64_PC;
    return is_pc ? regs->pc : regs->r[column];
}

static uint64_t wrapped(const UnwindScope *scope, uint64_t value)
{
    return scope->arch == ARCH_ARM ? (uint32_t)value : value;
}

static bool load(const UnwindScope *scope, GuestAddr address, unsigned size, uint64_t *value)
{
    *value = 0;
    return mem_peek(scope->memory, wrapped(scope, address), value, size);
}

static bool push_register(DwarfMachine *machine, const Dwarf_Op *op)
{
    const UnwindScope *scope = machine->context;
    if (op->atom < DW_OP_breg0 || op->atom > DW_OP_breg31)
        return false;
    dwexpr_push(machine,
                column_value(scope->regs, scope->arch, op->atom - DW_OP_breg0) + op->number);
    return true;
}

static bool evaluate(const UnwindScope *scope, const Rule *rule, GuestAddr cfa, uint64_t *result)
{
    DwarfMachine machine = {scope->memory, arch_word_size(scope->arch), push_register, scope,
                            .ops = dwexpr_decode(rule->expression, (size_t)rule->offset)};
    machine.count = arrlenu(machine.ops);
    dwexpr_push(&machine, cfa);
    bool is_whole = (machine.count || !rule->offset) && !dwexpr_run(&machine);
    *result = dwexpr_pop(&machine);
    arrfree(machine.ops);
    return is_whole && !machine.failed;
}

bool rule_value(const UnwindScope *scope, const Rule *rule, unsigned column, GuestAddr cfa,
                uint64_t *value)
{
    unsigned size = column >= COLUMN_D8 ? 8 : arch_word_size(scope->arch);
    switch (rule->kind) {
    case RULE_SAME:
        *value = column_value(scope->regs, scope->arch, column);
        return true;
    case RULE_AT_OFFSET:
        return load(scope, cfa + (uint64_t)rule->offset, size, value);
    case RULE_IS_OFFSET:
        *value = wrapped(scope, cfa + (uint64_t)rule->offset);
        return true;
    case RULE_IN_REGISTER:
        *value = column_value(scope->regs, scope->arch, rule->column) + (uint64_t)rule->offset;
        return rule->column < COLUMN_COUNT;
    case RULE_AT_EXPRESSION:
        return evaluate(scope, rule, cfa, value) && load(scope, *value, size, value);
    case RULE_IS_EXPRESSION:
        return evaluate(scope, rule, cfa, value);
    default:
        return false;
    }
}

bool rule_cfa(const UnwindScope *scope, const Rule *rule, GuestAddr *cfa)
{
    if (!rule_value(scope, rule, 0, 0, cfa))
        return false;
    *cfa = wrapped(scope, *cfa);
    return true;
}

bool unwind_step(Symbols *symbols, GuestMemory *memory, Arch arch, UnwindFrame *frame)
{
    /* A call that never returns may be the last instruction of its function. */
    GuestAddr pc = frame->regs.pc - !frame->interrupted;
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, pc, &bias);
    const UnwindScope scope = {arch, memory, &frame->regs};
    UnwindRow row;
    GuestAddr cfa;
    uint64_t return_address;
    if (!module || !unwind_row_at(module_unwind_tables(module), pc - bias, &row) ||
        !rule_cfa(&scope, &row.cfa, &cfa) ||
        !rule_value(&scope, &row.registers[row.return_column], row.return_column, cfa,
                    &return_address))
        return false;

    Registers caller = frame->regs;
    caller.sp = cfa;
    for (unsigned column = 0; column < COLUMN_COUNT; column++) {
        uint64_t value;
        if (row.registers[column].kind == RULE_SAME ||
            !rule_value(&scope, &row.registers[column], column, cfa, &value))
            continue;
        if (column == sp_column(arch))
            caller.sp = value;
        else if (column >= COLUMN_D8)
            caller.vector[vector_index(arch, column)] = value;
        else if (column <= arch_link_register(arch))
            caller.r[column] = value;
    }
    registers_jump(&caller, arch, without_signature(return_address));
    if (!return_address || (caller.pc == frame->regs.pc && caller.sp == frame->regs.sp))
        return false;
    *frame = (UnwindFrame){caller, row.signal_frame};
    return true;
}
