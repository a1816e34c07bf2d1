/* .ARM.exidx and .ARM.extab, as the "Exception Handling ABI for the Arm Architecture" has them. */
#include "core/program/unwind/formats.h"

#include "core/base/containers.h"
#include "core/base/reader.h"

enum {
    ENTRY_SIZE = 8,
    CANNOT_UNWIND = 1,
    FINISH = 0xb0,
    MOST_OPCODES = 3 + 4 * 255,
};

static GuestAddr from_prel31(GuestAddr place, uint64_t word)
{
    return (uint32_t)(place + (uint64_t)sign_extend(word, 31));
}

void exidx_index(Table *table)
{
    Reader reader = reader_of(table->bytes.data, table->bytes.size);
    if (table->bytes.size % ENTRY_SIZE)
        table->damage = "it ends inside an entry";
    GuestAddr previous = 0;
    bool is_open = false;
    for (size_t offset = 0; reader_left(&reader) >= ENTRY_SIZE; offset += ENTRY_SIZE) {
        GuestAddr start = from_prel31(table->address + offset, read_unsigned(&reader, 4)) & ~1U;
        if (start < previous)
            table->damage = "its entries are not in address order";
        /* An entry lasts until the next. */
        if (is_open)
            arrlast(table->entries).end = max_u64(start, previous);
        previous = start;
        is_open = read_unsigned(&reader, 4) != CANNOT_UNWIND;
        if (is_open)
            arrput(table->entries, ((Span){.start = start, .value = offset}));
    }
    if (is_open)
        arrlast(table->entries).end = previous + elf_bytes_at(table->elf, previous).size;
}

/* The opcodes are packed into words, highest byte first. */
static const char *gather(const Table *table, const Span *entry, uint8_t *opcodes, size_t *count)
{
    Reader words = reader_of(table->bytes.data + entry->value + 4, 4);
    uint64_t word = read_unsigned(&words, 4);
    if (!(word >> 31)) {
        Bytes more = elf_bytes_at(table->elf, from_prel31(table->address + entry->value + 4, word));
        words = reader_of(more.data, more.size);
        word = read_unsigned(&words, 4);
    }
    int bytes = 3;
    uint64_t further = 0;
    if (!(word >> 31)) {
        /* A personality routine's address. GCC's, LLVM's and Rust's all go on in this way. */
        word = read_unsigned(&words, 4);
        further = word >> 24;
    } else if (word >> 24 == 0x81 || word >> 24 == 0x82) {
        further = word >> 16 & 0xff;
        bytes = 2;
    } else if (word >> 24 != 0x80) {
        return "it names a reserved personality routine";
    }
    for (;; bytes = 4, word = read_unsigned(&words, 4)) {
        while (bytes-- > 0)
            opcodes[(*count)++] = (uint8_t)(word >> 8 * bytes);
        if (further-- == 0)
            return words.overrun ? "its instructions lie outside the file" : NULL;
    }
}

/* While the opcodes run, the CFA rule is the virtual SP, and offsets count from its register. */
static void pop_core(UnwindRow *row, unsigned mask)
{
    for (unsigned i = 0; i < 16; i++) {
        if (mask >> i & 1) {
            row->registers[i] = (Rule){.kind = RULE_AT_OFFSET, .offset = row->cfa.offset};
            row->cfa.offset += 4;
        }
    }
}

static void pop_doubles(UnwindRow *row, unsigned first, unsigned count, unsigned padding)
{
    for (unsigned d = first; d < first + count; d++, row->cfa.offset += 8) {
        if (d >= 8 && d < 16)
            row->registers[COLUMN_D8 + d - 8] =
                (Rule){.kind = RULE_AT_OFFSET, .offset = row->cfa.offset};
    }
    row->cfa.offset += padding;
}

static void rebase(UnwindRow *row, unsigned column)
{
    /* Where the registers popped so far lie is no longer known relative to the CFA. */
    for (unsigned i = 0; i < COLUMN_COUNT; i++) {
        if (row->registers[i].kind == RULE_AT_OFFSET)
            row->registers[i].kind = RULE_UNDEFINED;
    }
    row->cfa = (Rule){.kind = RULE_IN_REGISTER, .column = column};
}

static bool run_opcode(UnwindRow *row, unsigned opcode, Reader *code)
{
    bool has_operand =
        opcode >> 4 == 8 || opcode == 0xb1 || opcode == 0xb3 || (opcode >= 0xc6 && opcode <= 0xc9);
    unsigned operand = has_operand ? (unsigned)read_unsigned(code, 1) : 0;
    if (opcode < 0x80) {
        row->cfa.offset += (opcode & 0x40 ? -4 : 4) * (int64_t)((opcode & 0x3f) + 1);
    } else if (opcode < 0x90) {
        unsigned mask = (opcode & 15) << 12 | operand << 4;
        pop_core(row, mask);
        if (!mask) /* "refuse to unwind" */
            row->registers[COLUMN_ARM_PC].kind = RULE_UNDEFINED;
    } else if (opcode < 0xa0 && opcode != 0x9d && opcode != 0x9f) {
        rebase(row, opcode & 15);
    } else if (opcode >> 4 == 0xa) {
        pop_core(row, ((2U << (opcode & 7)) - 1) << 4 | (opcode & 8 ? 1U << ARM_LR : 0));
    } else if (opcode == 0xb1 && operand && operand < 16) {
        pop_core(row, operand);
    } else if (opcode == 0xb2) {
        row->cfa.offset += 0x204 + 4 * (int64_t)(uint32_t)read_uleb(code);
    } else if (opcode == 0xb3 || opcode == 0xc9) {
        pop_doubles(row, operand >> 4, (operand & 15) + 1, opcode == 0xb3 ? 4 : 0);
    } else if (opcode >> 3 == 0xb8 >> 3 || opcode >> 3 == 0xd0 >> 3) {
        pop_doubles(row, 8, (opcode & 7) + 1, opcode < 0xd0 ? 4 : 0);
    } else if (opcode == 0xc7) {
        row->cfa.offset += 4 * (int64_t)__builtin_popcount(operand);
    } else if (opcode >= 0xc0 && opcode <= 0xc8) { /* iWMMXt's registers, and d16 to d31 */
        pop_doubles(row, 16, (has_operand ? operand & 15 : opcode & 7) + 1, 0);
    } else {
        return false;
    }
    return true;
}

const char *exidx_rows(const Table *table, const Span *entry, RowVisitor *visit, void *context)
{
    uint8_t opcodes[MOST_OPCODES];
    size_t count = 0;
    const char *fault = gather(table, entry, opcodes, &count);
    if (fault)
        return fault;
    UnwindRow row = {.start = entry->start,
                     .end = entry->end,
                     .cfa = {.kind = RULE_IN_REGISTER, .column = COLUMN_ARM_SP}};
    Reader code = reader_of(opcodes, count);
    while (reader_left(&code) && *code.at != FINISH) {
        if (!run_opcode(&row, (unsigned)read_unsigned(&code, 1), &code))
            return "it has a reserved instruction";
    }
    if (code.overrun)
        return "it ends inside an instruction";
    for (unsigned i = 0; i < COLUMN_COUNT; i++) {
        if (row.registers[i].kind == RULE_AT_OFFSET)
            row.registers[i].offset -= row.cfa.offset;
    }
    row.return_column = row.registers[COLUMN_ARM_PC].kind == RULE_SAME ? ARM_LR : COLUMN_ARM_PC;
    row.signal_frame = row.registers[COLUMN_ARM_SP].kind != RULE_SAME;
    visit(context, &row);
    return NULL;
}
