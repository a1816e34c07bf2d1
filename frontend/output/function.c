/* Prints one function's disassembly beside its unwind rules. */
#include "frontend/output/function.h"

#include "core/arch/disassemble.h"
#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/program/code/walk.h"
#include "core/program/unwind/tables.h"

#include <inttypes.h>

typedef struct RuleLine {
    GuestAddr start;
    Phrase text;
} RuleLine;

typedef struct Rules {
    Arch arch;
    RuleLine *lines;
} Rules;

static void add_rule_line(void *context, const UnwindRow *row)
{
    Rules *rules = context;
    Phrase text = phrase("CFA=%s", rule_text(rules->arch, &row->cfa, 0).text);
    for (unsigned column = 0; column < COLUMN_COUNT; column++) {
        if (row->registers[column].kind != RULE_SAME)
            text = phrase("%s %s=%s", text.text, column_text(rules->arch, column).text,
                          rule_text(rules->arch, &row->registers[column], column).text);
    }
    arrput(rules->lines, ((RuleLine){row->start, text}));
}

/* Names each table that describes the function, and returns the rows of the most exact. */
static RuleLine *read_rules(const TextOutput *out, const Listing *listing, const Function *function)
{
    UnwindTables *tables = module_unwind_tables(listing->module);
    RuleLine *chosen = NULL;
    for (TableKind kind = 0; kind < TABLE_KIND_COUNT; kind++) {
        const Span *entry = spans_find(unwind_entries(tables, kind), function->start);
        if (!entry)
            continue;
        Rules rules = {listing->arch, NULL};
        const char *fault = unwind_rows(tables, kind, entry, add_rule_line, &rules);
        bool is_shown = !chosen && kind != TABLE_EXIDX;
        text_print(out, STYLE_FAINT, "  %s: %s", table_names[kind],
                   fault                                ? fault
                   : is_shown                           ? "its rules stand beside the code"
                   : kind == TABLE_EXIDX && rules.lines ? rules.lines->text.text
                                                        : "also has an entry");
        text_end_line(out);
        if (is_shown)
            chosen = rules.lines;
        else
            arrfree(rules.lines);
    }
    return chosen;
}

static void print_data(const TextOutput *out, const Listing *listing, GuestAddr start,
                       GuestAddr end)
{
    Bytes bytes = symbol_table_bytes(listing->symbols, start);
    Reader reader = reader_of(bytes.data, bytes.size);
    for (unsigned size = 0; start < end; start += size) {
        size = start % 4 == 0 && end - start >= 4 ? 4 : start % 2 == 0 && end - start >= 2 ? 2 : 1;
        text_print(out, STYLE_FAINT, "  %s  %-8s  .%s 0x%0*" PRIx64, phrase_hex(start).text, "",
                   size == 4   ? "word"
                   : size == 2 ? "short"
                               : "byte",
                   2 * (int)size, read_unsigned(&reader, size));
        text_end_line(out);
    }
}

void text_function(const TextOutput *out, const Listing *listing, const Function *function)
{
    RuleLine *rules = read_rules(out, listing, function);
    size_t next_rule = 0;
    GuestAddr done = function->start;
    Walk walk = {0};
    walk_start(&walk, listing, function);
    while (walk_next(&walk)) {
        const Instruction *instruction = &walk.instruction;
        print_data(out, listing, done, instruction->address);
        done = instruction->address + instruction->size;

        Phrase text = phrase("%s", disassemble(instruction).text);
        GuestAddr target = walk.effect.target & ~(GuestAddr)1;
        Symbol callee;
        if (target && (target <= function->start || target >= function->end) &&
            symbol_table_at(listing->symbols, target, &callee))
            text = phrase("%s <%s>", text.text, callee.name);
        const char *rule = NULL;
        while (next_rule < arrlenu(rules) && rules[next_rule].start <= instruction->address)
            rule = rules[next_rule++].text.text;
        text_print(out, STYLE_PLAIN, "  %s  %*s%0*" PRIx32 "  %-*s",
                   phrase_hex(instruction->address).text, 8 - 2 * (int)instruction->size, "",
                   2 * (int)instruction->size, instruction->encoding, rule ? 38 : 0, text.text);
        if (rule)
            text_print(out, STYLE_ADVICE, "  %s", rule);
        text_end_line(out);
    }
    print_data(out, listing, done, function->end);
    text_print(out, STYLE_PLAIN, "  its frame takes %s bytes%s", grouped(walk.frame.bytes).text,
               walk.frame.variable ? ", and a variable amount more" : "");
    text_end_line(out);
    walk_release(&walk);
    arrfree(rules);
}
