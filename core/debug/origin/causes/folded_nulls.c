/*
 * An assignment of null often leaves no instruction in optimised code. The debug info still gives
 * the variable's value, and GCC's line table marks the address at which each statement would have
 * run.
 */
#include "core/debug/origin/causes/folded_nulls.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"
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
};

/* A variable that one line uses. Its module's own addresses are the guest's less `bias`. */
typedef struct Variable {
    SourceMap *sources;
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
static unsigned assignment_at(Variable *variable, GuestAddr pc)
{
    const GuestAddr wanted = pc - variable->bias;
    size_t count = 0;
    Dwarf_Lines *rows = source_map_rows(variable->sources, wanted, &count);
    int declared = 0;
    dwarf_decl_line(&variable->die, &declared);
    unsigned found = 0;
    for (size_t i = 0; rows && i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        Dwarf_Addr address;
        bool is_statement;
        int number;
        if (dwarf_lineaddr(row, &address) != 0 || address != wanted ||
            dwarf_linebeginstatement(row, &is_statement) != 0 || !is_statement ||
            dwarf_lineno(row, &number) != 0 || number < declared ||
            (unsigned)number >= variable->use.line ||
            !path_ends_with(dwarf_linesrc(row, NULL, NULL), basename(variable->use.file)))
            continue;
        SourcePlace place = variable->use;
        place.line = number;
        char *line = source_line(&place);
        found = line_has(line, dwarf_diename(&variable->die), MENTION_ASSIGNS) ? place.line : found;
        free(line);
    }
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
        const unsigned line = assignment_at(variable, pc);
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

static bool is_pointer(Dwarf_Die *variable)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    return dwarf_formref_die(dwarf_attr_integrate(variable, DW_AT_type, &attribute), &type) &&
           dwarf_peel_type(&type, &type) == 0 && dwarf_tag(&type) == DW_TAG_pointer_type;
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
    Module *module = symbols_module_at(past->machine->symbols, pc, &variable.bias);
    variable.sources = module ? module_sources(module) : NULL;
    if (!variable.sources)
        return false;
    Dwarf_Die scopes[MOST_SCOPES];
    SourcePlace places[MOST_SCOPES];
    const size_t count =
        source_map_scopes(variable.sources, pc - variable.bias, scopes, MOST_SCOPES);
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
                !line_has(line, dwarf_diename(&die), mention) || !is_pointer(&die))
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
    describe_variable(explanation, use, last ? MENTION_ANY : MENTION_DEREFERENCES);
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
    bool is_adjacent = is_known_null;
    bool is_described = false;
    for (const Executed *executed; !is_described && walk.instructions < RECENT_STORE &&
                                   (executed = call_walk_back(past, &walk));) {
        is_adjacent &= walk.instructions <= ADJACENT_STORE && !executed->tests && !executed->calls;
        const SliceStep store = null_store_at(past, walk.moment, executed->stored);
        is_described = store.name.text[0] &&
                       (is_adjacent || (line_names_place(line, store.name.text) &&
                                        is_named_on_own_line(&store))) &&
                       past_go(past, moment) && !machine_word_at(past->machine, store.address) &&
                       !explanation_mentions(explanation, site_line(&store.site).text);
        if (is_described)
            explanation_add(explanation, &store.site, "just before, %s had stored null in %s at %s",
                            site_function(&store.site).text, store.name.text,
                            site_line(&store.site).text);
    }
    free(line);
    return is_described;
}
