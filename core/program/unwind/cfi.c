/*
 * DWARF call frame information, in .eh_frame and .debug_frame. libdw splits a section into
 * entries. Its interpreter answers for one address and does not say what is wrong with an entry.
 */
#include "core/program/unwind/formats.h"

#include "core/base/containers.h"
#include "core/base/reader.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum {
    MOST_REMEMBERED = 64
};

typedef struct Entry {
    Dwarf_CIE common;
    uint8_t encoding; /* of addresses */
    bool signal_frame;
    GuestAddr start, end;
    Reader instructions;
} Entry;

static int next_entry(const Table *table, Dwarf_Off offset, Dwarf_Off *next, Dwarf_CFI_Entry *entry)
{
    Elf_Data data = {.d_buf = (void *)table->bytes.data, .d_size = table->bytes.size};
    return dwarf_next_cfi((const unsigned char *)elf_getident(table->elf, NULL), &data,
                          table->kind == TABLE_EH_FRAME, offset, next, entry);
}

static GuestAddr read_encoded(const Table *table, Reader *reader, uint8_t encoding)
{
    GuestAddr place = table->address + (GuestAddr)(reader->at - table->bytes.data);
    bool is_signed = encoding & DW_EH_PE_signed;
    unsigned form = encoding & 7;
    unsigned size = form == DW_EH_PE_absptr ? arch_word_size(table->arch) : 1U << (form - 1);
    uint64_t value = 0;
    if (form == DW_EH_PE_uleb128)
        value = read_leb128(reader, is_signed);
    else if (size > 8)
        reader->overrun = true;
    else
        value = read_unsigned(reader, size);
    if (is_signed && form != DW_EH_PE_uleb128 && size < 8)
        value = (uint64_t)sign_extend(value, 8 * size);
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        value += place;
    return table->arch == ARCH_ARM ? (uint32_t)value : value;
}

static bool read_augmentation(const Table *table, Entry *entry)
{
    const char *letters = entry->common.augmentation;
    if (letters[0] != 'z')
        return !letters[0];
    Reader data = reader_of(entry->common.augmentation_data, entry->common.augmentation_data_size);
    for (const char *letter = letters + 1; *letter; letter++) {
        uint8_t encoding = strchr("RLP", *letter) ? (uint8_t)read_unsigned(&data, 1) : 0;
        if (*letter == 'R')
            entry->encoding = encoding;
        else if (*letter == 'P')
            read_encoded(table, &data, encoding);
        entry->signal_frame |= *letter == 'S';
    }
    return !data.overrun;
}

static bool read_entry(const Table *table, const Dwarf_FDE *description, Entry *entry)
{
    Dwarf_CFI_Entry common;
    Dwarf_Off next;
    if (description->CIE_pointer >= table->bytes.size ||
        next_entry(table, description->CIE_pointer, &next, &common) != 0 ||
        !dwarf_cfi_cie_p(&common))
        return false;
    *entry = (Entry){.common = common.cie};
    if (!read_augmentation(table, entry))
        return false;
    Reader reader = {description->start, description->end, false};
    entry->start = read_encoded(table, &reader, entry->encoding) & ~(GuestAddr)1;
    entry->end = entry->start + read_encoded(table, &reader, entry->encoding & 0x0f);
    if (entry->common.augmentation[0] == 'z')
        read_part(&reader, read_uleb(&reader));
    entry->instructions = reader;
    return !reader.overrun;
}

void cfi_index(Table *table)
{
    Dwarf_Off next;
    for (Dwarf_Off offset = 0; offset < table->bytes.size; offset = next) {
        Dwarf_CFI_Entry raw;
        Entry entry;
        next = 0;
        int result = next_entry(table, offset, &next, &raw);
        if (result < 0)
            table->damage = "an entry's length or header is wrong";
        if (result > 0 || next <= offset)
            return;
        if (result < 0 || dwarf_cfi_cie_p(&raw))
            continue;
        /* Linkers move code that they have discarded to 0, or to the very top. */
        if (!read_entry(table, &raw.fde, &entry))
            table->damage = "an entry has no valid CIE";
        else if (entry.start && entry.start < entry.end && (uint32_t)entry.start != UINT32_MAX - 1)
            arrput(table->entries,
                   ((Span){.start = entry.start, .end = entry.end, .value = offset}));
    }
}

typedef struct Interpreter {
    const Table *table;
    Entry entry;
    UnwindRow row, initial;
    UnwindRow *remembered;
    Rule untracked;
    RowVisitor *visit;
    void *context;
    const char *fault;
} Interpreter;

/* COLUMN_COUNT for a register that unwinding has no use for. */
static unsigned column_of(Interpreter *state, uint64_t number)
{
    bool is_arm = state->table->arch == ARCH_ARM;
    uint64_t d8 = is_arm ? 264 : 72;
    if (number <= (is_arm ? COLUMN_ARM_PC : COLUMN_A64_PC))
        return (unsigned)number;
    if (number >= d8 && number < d8 + 8)
        return (unsigned)(COLUMN_D8 + number - d8);
    /* GCC names a 32-bit core's d8 to d15 by their halves, s16 to s31. */
    if (is_arm && number >= 80 && number < 96 && number % 2 == 0)
        return (unsigned)(COLUMN_D8 + (number - 80) / 2);
    if (number >= (is_arm ? 16384 : 128))
        state->fault = "it names a register that does not exist";
    return COLUMN_COUNT;
}

static Rule *rule_for(Interpreter *state, uint64_t number)
{
    unsigned column = column_of(state, number);
    return column < COLUMN_COUNT ? &state->row.registers[column] : &state->untracked;
}

static void restore(Interpreter *state, uint64_t number)
{
    unsigned column = column_of(state, number);
    if (column < COLUMN_COUNT)
        state->row.registers[column] = state->initial.registers[column];
}

static void advance_to(Interpreter *state, GuestAddr address)
{
    UnwindRow *row = &state->row;
    if (address < row->start)
        state->fault = "its addresses go backwards";
    row->end = min_u64(address, state->entry.end);
    if (row->start < row->end && row->cfa.kind == RULE_UNDEFINED)
        state->fault = "it gives no rule for the CFA";
    if (row->start < row->end && !state->fault)
        state->visit(state->context, row);
    if (address > state->entry.end)
        state->fault = "it advances past the end of its function";
    row->start = address;
}

static void advance_by(Interpreter *state, uint64_t steps)
{
    advance_to(state, state->row.start + steps * state->entry.common.code_alignment_factor);
}

static int64_t factored(const Interpreter *state, uint64_t offset)
{
    return (int64_t)(offset * (uint64_t)state->entry.common.data_alignment_factor);
}

static Rule read_expression(Reader *code, RuleKind kind)
{
    Reader part = read_part(code, read_uleb(code));
    return (Rule){.kind = kind, .offset = (int64_t)reader_left(&part), .expression = part.at};
}

static bool run_cfa_instruction(Interpreter *state, uint8_t opcode, Reader *code)
{
    Rule *cfa = &state->row.cfa;
    bool is_factored = opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf;
    bool sets_both = opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf;
    bool sets_register = sets_both || opcode == DW_CFA_def_cfa_register;
    bool sets_offset = sets_both || is_factored || opcode == DW_CFA_def_cfa_offset;
    if (opcode == DW_CFA_def_cfa_expression) {
        *cfa = read_expression(code, RULE_IS_EXPRESSION);
        return true;
    }
    if (!sets_register && !sets_offset)
        return false;
    if (!sets_both && cfa->kind == RULE_IS_EXPRESSION)
        state->fault = "it changes half of a CFA rule that is an expression";
    if (sets_register) {
        cfa->kind = RULE_IN_REGISTER;
        cfa->column = column_of(state, read_uleb(code));
        if (cfa->column >= COLUMN_D8)
            state->fault = "it bases the CFA on something that is no core register";
    }
    if (sets_offset)
        cfa->offset =
            is_factored ? factored(state, read_leb128(code, true)) : (int64_t)read_uleb(code);
    return true;
}

static bool run_register_instruction(Interpreter *state, uint8_t opcode, Reader *code)
{
    static const struct {
        uint8_t opcode;
        RuleKind kind;
        bool is_signed;
    } forms[] = {
        {DW_CFA_offset_extended, RULE_AT_OFFSET, false},
        {DW_CFA_offset_extended_sf, RULE_AT_OFFSET, true},
        {DW_CFA_val_offset, RULE_IS_OFFSET, false},
        {DW_CFA_val_offset_sf, RULE_IS_OFFSET, true},
        {DW_CFA_undefined, RULE_UNDEFINED, false},
        {DW_CFA_same_value, RULE_SAME, false},
        {DW_CFA_register, RULE_IN_REGISTER, false},
        {DW_CFA_expression, RULE_AT_EXPRESSION, false},
        {DW_CFA_val_expression, RULE_IS_EXPRESSION, false},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (forms[i].opcode != opcode)
            continue;
        Rule *rule = rule_for(state, read_uleb(code));
        *rule = (Rule){.kind = forms[i].kind};
        if (rule->kind == RULE_AT_OFFSET || rule->kind == RULE_IS_OFFSET)
            rule->offset = factored(state, read_leb128(code, forms[i].is_signed));
        else if (rule->kind == RULE_IN_REGISTER)
            rule->column = column_of(state, read_uleb(code));
        else if (rule->kind >= RULE_AT_EXPRESSION)
            *rule = read_expression(code, rule->kind);
        return true;
    }
    return false;
}

static void run_instruction(Interpreter *state, Reader *code)
{
    uint8_t opcode = (uint8_t)read_unsigned(code, 1);
    uint8_t operand = opcode & 0x3f;
    switch (opcode > 0x3f ? opcode & 0xc0 : opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* whoever reads a return address strips its signature */
        break;
    case DW_CFA_GNU_args_size:
        read_uleb(code);
        break;
    case DW_CFA_advance_loc:
        advance_by(state, operand);
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        advance_by(state, read_unsigned(code, 1U << (opcode - DW_CFA_advance_loc1)));
        break;
    case DW_CFA_set_loc:
        advance_to(state, read_encoded(state->table, code, state->entry.encoding));
        break;
    case DW_CFA_offset:
        *rule_for(state, operand) =
            (Rule){.kind = RULE_AT_OFFSET, .offset = factored(state, read_uleb(code))};
        break;
    case DW_CFA_restore:
        restore(state, operand);
        break;
    case DW_CFA_restore_extended:
        restore(state, read_uleb(code));
        break;
    case DW_CFA_remember_state:
        if (arrlenu(state->remembered) == MOST_REMEMBERED)
            state->fault = "it nests remember_state more than 64 deep";
        arrput(state->remembered, state->row);
        break;
    case DW_CFA_restore_state:
        if (!arrlenu(state->remembered)) {
            state->fault = "it has a restore_state without a remember_state";
            break;
        }
        arrlast(state->remembered).start = state->row.start;
        state->row = arrpop(state->remembered);
        break;
    default:
        if (!run_cfa_instruction(state, opcode, code) &&
            !run_register_instruction(state, opcode, code))
            state->fault = "it has an unknown instruction";
    }
    if (code->overrun)
        state->fault = "it ends inside an instruction";
}

static void run(Interpreter *state, Reader code)
{
    while (reader_left(&code) && !state->fault)
        run_instruction(state, &code);
}

const char *cfi_rows(const Table *table, const Span *entry, RowVisitor *visit, void *context)
{
    Interpreter state = {.table = table, .visit = visit, .context = context};
    Dwarf_CFI_Entry raw;
    Dwarf_Off next;
    if (next_entry(table, entry->value, &next, &raw) != 0 ||
        !read_entry(table, &raw.fde, &state.entry))
        return "it is damaged";
    const Dwarf_CIE *common = &state.entry.common;
    state.row.start = state.entry.start;
    state.row.cfa.kind = RULE_UNDEFINED;
    state.row.signal_frame = state.entry.signal_frame;
    state.row.return_column = column_of(&state, common->return_address_register);
    /* A return column that is no register of ours leaves nothing to follow. */
    if (state.row.return_column == COLUMN_COUNT)
        return state.fault;
    run(&state, (Reader){common->initial_instructions, common->initial_instructions_end, false});
    state.initial = state.row;
    run(&state, state.entry.instructions);
    if (!state.fault)
        advance_to(&state, state.entry.end);
    arrfree(state.remembered);
    return state.fault;
}
