/*
 * An assignment of null often leaves no instruction in optimised code. The debug info still gives
 * the variable's value, and GCC's line table marks the address at which each statement would have
 * run.
 */
#include "core/debug/origin/causes/folded_nulls.h"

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
    MOST_INSTRUCTIONS = 1024, /* of the function's own, from the assignment to the use */
    ADJACENT_STORE = 4,
    RECENT_STORE = 64,
    RECENT_CONDITION = 512,
    ADJACENT_STATEMENT = 8,
};

/* A variable that one line uses. Its module's own addresses are the guest's less `bias`. */
typedef struct Variable {
    GuestAddr bias;
    SourcePlace use;
    Dwarf_Die die;
} Variable;

typedef enum KnownValue {
    KNOWN_NOTHING,
    KNOWN_NULL, /* as a constant */
    KNOWN_OTHER,
} KnownValue;

static KnownValue value_at_pc(Variable *variable, GuestAddr pc)
{
    Dwarf_Attribute attribute;
    Dwarf_Word constant;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_formudata(dwarf_attr(&variable->die, DW_AT_const_value, &attribute), &constant) == 0)
        return constant ? KNOWN_OTHER : KNOWN_NULL;
    if (dwarf_getlocation_addr(dwarf_attr(&variable->die, DW_AT_location, &attribute),
                               pc - variable->bias, &ops, &count, 1) <= 0)
        return KNOWN_NOTHING;
    return count == 2 && ops[0].atom == DW_OP_lit0 && ops[1].atom == DW_OP_stack_value
               ? KNOWN_NULL
               : KNOWN_OTHER;
}

/* The line of the last statement at `pc` that assigns to the variable, or 0. */
static unsigned assignment_at(Symbols *symbols, Variable *variable, GuestAddr pc)
{
    int declared = 0;
    dwarf_decl_line(&variable->die, &declared);
    SourcePlace *statements = statements_at(symbols, pc);
    unsigned found = 0;
    for (const SourcePlace *place = statements; place < statements + arrlenu(statements); place++) {
        if (place->line < (unsigned)declared || place->line >= variable->use.line ||
            strcmp(place->file, variable->use.file) != 0)
            continue;
        char *line = source_line(place);
        const char *name = dwarf_diename(&variable->die);
        Dwarf_Die unit;
        if (line_has(line, name, MENTION_ASSIGNS) ||
            (line && dwarf_diecu(&variable->die, &unit, NULL, NULL) &&
             line_may_be_macro(line, &unit) && line_may_assign(line, name, &unit) &&
             value_at_pc(variable, pc - 1) != KNOWN_NULL))
            found = place->line;
        free(line);
    }
    arrfree(statements);
    return found;
}

/* Goes back through one call for as long as the variable can have been null. Gives a line, or 0. */
static unsigned find_assignment(Past *past, Variable *variable, uint64_t *moment)
{
    CallWalk walk;
    if (!call_walk_begin(past, *moment, &walk))
        return 0;
    bool is_null = false;
    for (GuestAddr pc = past_thread(past)->regs.pc; walk.instructions < MOST_INSTRUCTIONS;) {
        const KnownValue value = value_at_pc(variable, pc);
        if (value == KNOWN_OTHER)
            break;
        is_null |= value == KNOWN_NULL;
        const unsigned line = assignment_at(past->machine->symbols, variable, pc);
        *moment = walk.moment;
        if (line)
            return is_null ? line : 0;
        const Executed *executed = call_walk_back(past, &walk);
        if (!executed)
            break;
        pc = executed->pc;
    }
    return 0;
}

static bool describe_if_null(Explanation *explanation, Variable *variable, uint64_t moment)
{
    BacktraceFrame assignment = {.place = variable->use};
    assignment.place.line = find_assignment(explanation->past, variable, &moment);
    if (!assignment.place.line || explanation_mentions(explanation, phrase_line(&assignment).text))
        return false;
    const Site site = site_at(explanation->past, moment, 0);
    explanation_add(explanation, &site,
                    "the compiler knew %s to be null after its assignment at %s",
                    dwarf_diename(&variable->die), phrase_line(&assignment).text);
    return true;
}

static bool describe_variable(Explanation *explanation, uint64_t moment, Mention mention)
{
    Past *past = explanation->past;
    if (!past_go(past, moment))
        return false;
    const GuestAddr pc = past_thread(past)->regs.pc;
    Variable variable = {0};
    if (!symbols_module_at(past->machine->symbols, pc, &variable.bias))
        return false;
    Dwarf_Die scopes[MOST_SCOPES];
    SourcePlace places[MOST_SCOPES];
    const size_t count = scopes_at(past->machine->symbols, pc, scopes, MOST_SCOPES);
    const size_t frames = symbols_locate(past->machine->symbols, pc, places, MOST_SCOPES);
    /* An inlined function may have the null from its caller, but only if it uses one itself. */
    bool uses_null = false;
    bool is_described = false;
    for (size_t i = count, frame = 0; i-- > 0 && frame < frames && !is_described;) {
        /* GCC may split a function, and inline one part into the other. */
        const bool is_split = frame && places[frame].function && places[frame - 1].function &&
                              strcmp(places[frame].function, places[frame - 1].function) == 0;
        variable.use = places[frame - is_split];
        char *line = variable.use.file ? source_line(&variable.use) : NULL;
        FOR_EACH_CHILD (die, &scopes[i]) {
            variable.die = die;
            if (is_described || !dwarf_diename(&die) ||
                !line_has(line, dwarf_diename(&die), mention) ||
                tag_of_type(&die) != DW_TAG_pointer_type)
                continue;
            uses_null |= value_at_pc(&variable, pc) == KNOWN_NULL;
            is_described = describe_if_null(explanation, &variable, moment);
        }
        free(line);
        if (dwarf_tag(&scopes[i]) == DW_TAG_lexical_block)
            continue;
        if (!uses_null)
            break;
        uses_null = false;
        mention = MENTION_ANY;
        frame++;
    }
    return is_described;
}

bool describe_null_variable(Explanation *explanation, uint64_t moment)
{
    return describe_variable(explanation, moment, MENTION_DEREFERENCES);
}

void describe_folded_null(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const SliceStep *last = slice->steps ? &arrlast(slice->steps) : NULL;
    uint64_t use = last ? last->site.moment : slice->first_moment;
    if (last && last->kind == STEP_ARGUMENT && !find_call(past, use, last->calls - 1, 0, &use))
        return;
    char *line = site_source_line(&slice->site);
    if (!describe_variable(explanation, use, last ? MENTION_ANY : MENTION_DEREFERENCES) && line &&
        !line_has_zero(line) && !describe_assignment_in_condition(explanation, use) &&
        (!last || last->kind != STEP_RETURN))
        describe_inlined_return(explanation, use);
    free(line);
}

/* The name of the place, if the instruction at `moment` stores a null there; or else empty. */
static SliceStep null_store_at(Past *past, uint64_t moment, AddressRange stored)
{
    SliceStep store = {STEP_STORE, .address = stored.start, .size = past_word_size(past)};
    if (stored.end - stored.start < store.size || stored.end - stored.start > 2 * store.size ||
        !past_go(past, moment + 1) || machine_word_at(past->machine, stored.start))
        return store;
    store.site = site_at(past, moment, 0);
    const DataNode *address = address_node(past, stored.start, true);
    if (address)
        name_access(past, &store, address);
    return store;
}

/* The debug info and the slice follow a local pointer better. */
static bool is_number_or_local(Past *past, const SliceStep *store)
{
    const Object variable = variable_at(past, store->address, store->site.moment);
    return variable.is_scalar && (variable.kind == OBJECT_LOCAL || !variable.is_pointer);
}

/* One instruction may make the stores of two lines, and has the number of only one. */
static bool is_named_on_own_line(const SliceStep *store)
{
    char *line = site_source_line(&store->site);
    const bool is_named = line_names_place(line, store->name.text);
    free(line);
    return is_named;
}

bool describe_null_store_before(Explanation *explanation, const Site *use, bool is_known_null)
{
    Past *past = explanation->past;
    uint64_t moment = use->moment;
    CallWalk walk;
    if ((use->library_calls && !find_call(past, moment, use->library_calls - 1, 0, &moment)) ||
        !call_walk_begin(past, moment, &walk))
        return false;
    char *line = site_source_line(use);
    bool is_adjacent = is_known_null && !line;
    bool is_described = false;
    for (const Executed *executed; !is_described && walk.instructions < RECENT_STORE &&
                                   (executed = call_walk_back(past, &walk));) {
        is_adjacent &= walk.instructions <= ADJACENT_STORE && !executed->tests && !executed->calls;
        const SliceStep store = null_store_at(past, walk.moment, executed->stored);
        is_described = store.name.text[0] &&
                       (is_adjacent || (line_names_place(line, store.name.text) &&
                                        !line_assigns_to(line, store.name.text) &&
                                        is_named_on_own_line(&store))) &&
                       past_go(past, moment) && !machine_word_at(past->machine, store.address) &&
                       !is_number_or_local(past, &store);
        if (is_described && !explanation_mentions(explanation, site_line(&store.site).text))
            explanation_add(explanation, &store.site, "just before, %s had stored null in %s at %s",
                            site_function(&store.site).text, store.name.text,
                            site_line(&store.site).text);
    }
    free(line);
    return is_described;
}

typedef bool LineTest(const char *line);

/* The latest statement of that kind within so many instructions up to `moment`; or else line 0. */
static PastStatement find_statement(Past *past, uint64_t moment, uint64_t reach, LineTest *test)
{
    PastStatement *statements = statements_between(past, moment - min_u64(moment, reach), moment);
    PastStatement found = {0};
    for (size_t i = 0; i < arrlenu(statements) && !found.place.line; i++) {
        bool is_new = true;
        for (size_t j = 0; j < i; j++)
            is_new &= statements[j].place.line != statements[i].place.line ||
                      statements[j].place.file != statements[i].place.file;
        char *line = is_new ? source_line(&statements[i].place) : NULL;
        found = line && test(line) ? statements[i] : found;
        free(line);
    }
    arrfree(statements);
    return found;
}

/* `what` follows the statement's place in the step. */
static bool describe_statement(Explanation *explanation, const PastStatement *statement,
                               const char *kind, const char *what)
{
    const Phrase place = phrase_line(&(BacktraceFrame){.place = statement->place});
    if (statement->place.line && !explanation_mentions(explanation, place.text))
        explanation_add(explanation, (Site[]){site_at(explanation->past, statement->moment, 0)},
                        "just before, the %s at %s had %s", kind, place.text, what);
    return statement->place.line;
}

bool describe_assignment_in_condition(Explanation *explanation, uint64_t moment)
{
    const PastStatement statement =
        find_statement(explanation->past, moment, RECENT_CONDITION, line_assigns_zero_in_condition);
    return describe_statement(explanation, &statement, "condition", "assigned a zero with `=`");
}

/* Where both paths give null, GCC 14 drops the test and keeps the mark of one path's `return`. */
static bool follows_test(Past *past, uint64_t moment)
{
    CallWalk walk;
    Symbol function;
    if (!call_walk_begin(past, moment, &walk) ||
        !symbols_at(past->machine->symbols, past_thread(past)->regs.pc, &function))
        return false;
    for (const Executed *executed;
         walk.instructions < ADJACENT_STATEMENT && (executed = call_walk_back(past, &walk));) {
        if (executed->tests)
            return executed->pc - function.address < function.size;
    }
    return false;
}

bool describe_inlined_return(Explanation *explanation, uint64_t moment)
{
    const PastStatement statement =
        find_statement(explanation->past, moment, ADJACENT_STATEMENT, line_returns_zero);
    return statement_returns(&statement.place) &&
           follows_test(explanation->past, statement.moment) &&
           describe_statement(explanation, &statement, "statement", "returned null");
}

bool describe_folded_test(Explanation *explanation, const Site *use)
{
    const PastStatement test =
        find_statement(explanation->past, use->moment, ADJACENT_STATEMENT, line_begins_condition);
    char *tested = source_line(&test.place);
    char *used = site_source_line(use);
    const char *name = NULL;
    Dwarf_Die scopes[MOST_SCOPES];
    for (size_t i = scopes_at(use->symbols, use->chain.frames[0].pc, scopes, MOST_SCOPES);
         i-- > 0 && !name;) {
        FOR_EACH_CHILD (die, &scopes[i]) {
            const char *own = dwarf_diename(&die);
            if (own && tag_of_type(&die) == DW_TAG_pointer_type &&
                line_has(used, own, MENTION_DEREFERENCES) && line_has(tested, own, MENTION_ANY) &&
                !line_has(tested, own, MENTION_DEREFERENCES))
                name = own;
        }
    }
    free(tested);
    free(used);
    return name &&
           describe_statement(explanation, &test, "condition", phrase("tested %s", name).text);
}
