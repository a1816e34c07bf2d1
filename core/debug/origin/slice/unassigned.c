/*
 * An optimising compiler puts a zero, or any register, in place of a variable that has no value,
 * and its debug info does not say so. Only the source shows it. Whatever might be an assignment,
 * such as a macro, counts as one.
 */
#include "core/debug/origin/slice/unassigned.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/slice/source_text.h"
#include "core/program/symbols/module.h"
#include "core/program/symbols/source.h"

#include <dwarf.h>
#include <string.h>

enum {
    MOST_SCOPES = 64,
    LONGEST_SCOPE = 400, /* lines */
};

static bool is_automatic_scalar(Dwarf_Die *variable, const char *declaration)
{
    const int tag = tag_of_type(variable);
    return !line_has(declaration, "static", MENTION_ANY) &&
           !line_has(declaration, "extern", MENTION_ANY) &&
           (tag == DW_TAG_pointer_type || tag == DW_TAG_base_type);
}

/* Whether a loop can have brought the call back from further down. */
static bool may_have_passed(Past *past, const Site *site, const SourcePlace *use, unsigned end)
{
    CallWalk walk;
    if (!call_walk_begin(past, site->moment, &walk))
        return true;
    for (const Executed *executed; (executed = call_walk_back(past, &walk));) {
        SourcePlace places[MOST_SCOPES];
        for (size_t i = symbols_locate(site->symbols, executed->pc, places, MOST_SCOPES);
             i-- > 0;) {
            if (places[i].line > use->line && places[i].line < end &&
                path_ends_with(places[i].file, use->file))
                return true;
        }
    }
    const Executed *before = past_executed(past, walk.moment);
    return !before || before->depth.calls >= walk.depth.calls;
}

static bool is_in_one_register(Dwarf_Attribute *location)
{
    Dwarf_Op *ops;
    size_t count;
    return dwarf_getlocation(location, &ops, &count) == 0 && count == 1 &&
           ops[0].atom >= DW_OP_reg0 && ops[0].atom <= DW_OP_reg31;
}

bool has_global_in_register(const Site *site)
{
    Dwarf_Die function;
    Dwarf_Die unit;
    if (!scopes_at(site->symbols, site->chain.frames[0].pc, &function, 1) ||
        !dwarf_diecu(&function, &unit, NULL, NULL))
        return false;
    bool found = false;
    FOR_EACH_CHILD (die, &unit) {
        Dwarf_Attribute location;
        found |= dwarf_tag(&die) == DW_TAG_variable &&
                 dwarf_attr(&die, DW_AT_location, &location) && is_in_one_register(&location);
    }
    return found;
}

/* What the debug info says of the variable at the site: its operations, or none. */
static size_t locate(const Site *site, Dwarf_Die *variable, Dwarf_Op **ops)
{
    const GuestAddr pc = site->chain.frames[0].pc;
    GuestAddr bias;
    Dwarf_Attribute attribute;
    size_t count;
    return symbols_module_at(site->symbols, pc, &bias) &&
                   dwarf_getlocation_addr(dwarf_attr(variable, DW_AT_location, &attribute),
                                          pc - bias, ops, &count, 1) > 0
               ? count
               : 0;
}

/* The compiler knows a value only from an assignment, however well the source hides that. */
static bool has_known_value(const Site *site, Dwarf_Die *variable)
{
    Dwarf_Op *ops;
    const size_t count = locate(site, variable, &ops);
    return dwarf_hasattr(variable, DW_AT_const_value) ||
           (count && ops[count - 1].atom == DW_OP_stack_value);
}

/* Otherwise the debug info leaves out the values of variables that do have them. */
static bool tracks_variables(Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    const char *producer = dwarf_formstring(dwarf_attr(unit, DW_AT_producer, &attribute));
    return !producer || !strstr(producer, "-fno-var-tracking");
}

static bool is_unassigned(Past *past, const Site *site, Dwarf_Die *variable, const SourcePlace *use,
                          unsigned declared)
{
    const char *name = dwarf_diename(variable);
    Dwarf_Die unit;
    if (!dwarf_diecu(variable, &unit, NULL, NULL) || !tracks_variables(&unit) ||
        has_known_value(site, variable))
        return false;
    /* The debug info has the places of a variable that a macro gave a value. */
    Dwarf_Attribute location;
    const bool has_place = dwarf_attr(variable, DW_AT_location, &location);
    const bool has_values = has_place && !is_in_one_register(&location);
    SourcePlace place = *use;
    bool is_assigned_later = false;
    int depth = 0;
    for (place.line = declared; depth >= 0; place.line++) {
        char *line = place.line - declared < LONGEST_SCOPE ? source_line(&place) : NULL;
        const bool assigns =
            !line || (place.line == declared
                          ? !is_automatic_scalar(variable, line) || !line_only_declares(line, name)
                          : line_may_assign(line, name, has_place ? &unit : NULL) ||
                                (has_values && line_may_be_macro(line, &unit)));
        for (const char *at = line; at && *at; at++)
            depth += (*at == '{') - (*at == '}');
        const bool is_lost = !line || (assigns && place.line <= use->line);
        free(line);
        if (is_lost)
            return false;
        is_assigned_later |= assigns && has_place;
    }
    return use->line < place.line &&
           !(is_assigned_later && may_have_passed(past, site, use, place.line));
}

/* Whether it is declared without a value, and the debug info gives it none at the site. */
static bool has_no_value(const Site *site, Dwarf_Die *variable, const SourcePlace *use,
                         unsigned declared)
{
    char *line = source_line(&(SourcePlace){.path = use->path, .line = declared});
    const bool only_declares = line && is_automatic_scalar(variable, line) &&
                               line_only_declares(line, dwarf_diename(variable));
    free(line);
    Dwarf_Op *ops;
    return only_declares && !dwarf_hasattr(variable, DW_AT_const_value) &&
           !locate(site, variable, &ops);
}

static Phrase function_of(Dwarf_Die *scopes, size_t block)
{
    while (block && dwarf_tag(&scopes[block]) == DW_TAG_lexical_block)
        block--;
    return phrase("%s", dwarf_diename(&scopes[block]) ?: "a function");
}

/* As in `first ? NULL : previous`, where the variable is named but need not have been read. */
static bool may_take_another_value(const char *line)
{
    return strchr(line, '?') || (line_has(line, "else", MENTION_ANY) && line_has_zero(line)) ||
           line_has(line, "NULL", MENTION_ANY);
}

static UnassignedUse find_on_line(Past *past, const Site *site, const SourcePlace *use,
                                  bool reads_unwritten)
{
    const char *ending = use->file ? strrchr(use->file, '.') : NULL;
    /* In C++, any function may take a reference. */
    char *line = ending && strcmp(ending, ".c") == 0 ? source_line(use) : NULL;
    Dwarf_Die scopes[MOST_SCOPES];
    const size_t count =
        line && !line_has(line, "sizeof", MENTION_ANY) &&
                (reads_unwritten || !may_take_another_value(line))
            ? scopes_at(site->symbols, site->chain.frames[0].pc, scopes, MOST_SCOPES)
            : 0;
    UnassignedUse found = {0};
    bool is_sure = false;
    unsigned candidates = 0;
    for (size_t i = count; i-- > 0;) {
        FOR_EACH_CHILD (die, &scopes[i]) {
            const char *name = dwarf_tag(&die) == DW_TAG_variable ? dwarf_diename(&die) : NULL;
            int declared;
            if (is_sure || !name || !line_has(line, name, MENTION_ANY) ||
                !path_ends_with(dwarf_decl_file(&die), basename(use->file)) ||
                dwarf_decl_line(&die, &declared) != 0 || (unsigned)declared >= use->line)
                continue;
            is_sure = is_unassigned(past, site, &die, use, declared);
            if (!is_sure && !(reads_unwritten && !line_has(line, name, MENTION_ASSIGNS) &&
                              has_no_value(site, &die, use, declared)))
                continue;
            candidates++;
            found = (UnassignedUse){
                phrase("%s", name), phrase("%s:%d", basename(use->file), declared),
                function_of(scopes, i), phrase_line(&(BacktraceFrame){.place = *use})};
        }
    }
    free(line);
    return is_sure || candidates == 1 ? found : (UnassignedUse){0};
}

UnassignedUse find_unassigned_use(Past *past, const Site *site, bool reads_unwritten)
{
    if (!site_is_in_program(site))
        return (UnassignedUse){0};
    UnassignedUse found =
        find_on_line(past, site, &site->backtrace.frames[site->row].place, reads_unwritten);
    /* A function that was inlined may have the variable as an argument. */
    const BacktraceFrame *rows = site->backtrace.frames;
    for (size_t i = site->row;
         !found.name.text[0] && rows[i].place.inlined && i + 1 < arrlenu(rows); i++) {
        found = find_on_line(past, site, &rows[i + 1].place, false);
    }
    SourcePlace *statements = statements_at(site->symbols, site->chain.frames[0].pc);
    for (size_t i = arrlenu(statements); i-- > 0 && !found.name.text[0];)
        found = find_on_line(past, site, &statements[i], false);
    arrfree(statements);
    return found;
}
