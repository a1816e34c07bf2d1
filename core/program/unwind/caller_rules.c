/* Summarises a function's frame from its unwind rules. */
#include "core/program/unwind/caller_rules.h"

#include "core/base/containers.h"

#include <string.h>

typedef struct Builder {
    CallerRules caller_rules;
    Arch arch;
} Builder;

static void add_row(void *context, const UnwindRow *row)
{
    Builder *builder = context;
    const Rule *link = &row->registers[row->return_column];
    bool restores_sp = row->registers[sp_column(builder->arch)].kind != RULE_SAME;
    /* longjmp describes its buffer, which its first argument points to, as if it were a frame. */
    bool is_buffer = row->cfa.kind == RULE_IN_REGISTER && row->cfa.column == 0;
    bool is_call_frame =
        !row->signal_frame && !restores_sp && !is_buffer && link->kind != RULE_UNDEFINED;
    arrput(builder->caller_rules.spans, ((Span){.start = row->start, .end = row->end}));
    arrput(builder->caller_rules.rows,
           ((CallerRule){row->cfa, *link, row->return_column, is_call_frame}));
}

CallerRules caller_rules_of(UnwindTables *tables, TableKind kind, const Span *entry, Arch arch)
{
    Builder builder = {.arch = arch};
    builder.caller_rules.fault = unwind_rows(tables, kind, entry, add_row, &builder);
    return builder.caller_rules;
}

void caller_rules_free(CallerRules *caller_rules)
{
    arrfree(caller_rules->spans);
    arrfree(caller_rules->rows);
}

const CallerRule *caller_rule_at(const CallerRules *caller_rules, GuestAddr pc)
{
    const Span *span = spans_find(caller_rules->spans, pc);
    const CallerRule *row = span ? &caller_rules->rows[span - caller_rules->spans] : NULL;
    return row && row->is_call_frame ? row : NULL;
}

bool caller_rule_relies_on_link(const CallerRule *row, Arch arch)
{
    unsigned column = row->link.kind == RULE_SAME ? row->link_column : row->link.column;
    return (row->link.kind == RULE_SAME || row->link.kind == RULE_IN_REGISTER) &&
           column == arch_link_register(arch);
}

bool function_changes_context(const char *name)
{
    static const char *const parts[] = {"longjmp",    "setcontext", "swapcontext",
                                        "_Unwind_",   "clone",      /* libctru's */ "initSystem",
                                        "__ctru_exit"};
    bool is_reserved = name && name[0] == '_' && name[1] != 'Z' && name[1] != 'R';
    for (size_t i = 0; name && i < COUNT_OF(parts); i++) {
        if (is_reserved ? strstr(name, parts[i]) != NULL : strcmp(name, parts[i]) == 0)
            return true;
    }
    return false;
}
