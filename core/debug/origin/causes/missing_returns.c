/* Looks at how the functions that ran last came to their ends. */
#include "core/debug/origin/causes/missing_returns.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/causes.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/statements.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"

#include <dwarf.h>
#include <string.h>

enum {
    EXAMINED_INSTRUCTIONS = 1 << 10,
    LONGEST_EPILOGUE = 32,
    MOST_SCOPES = 32,
    MOST_CALLS = 8,
    A64_RESULT_ADDRESS = 8, /* the register that says where a structure is to be returned */
};

static bool unit_at(Symbols *symbols, GuestAddr pc, Dwarf_Die *unit)
{
    Dwarf_Die function;
    return scopes_at(symbols, pc, &function, 1) && dwarf_diecu(&function, unit, NULL, NULL);
}

/* The tag of the result's type, for the C or C++ function that `pc` is in; 0 if it has none. */
static int result_tag_at(Symbols *symbols, GuestAddr pc)
{
    Dwarf_Die function;
    Dwarf_Die unit;
    const char *name = scopes_at(symbols, pc, &function, 1) ? dwarf_diename(&function) : NULL;
    if (!name || strcmp(name, "main") == 0 || !dwarf_diecu(&function, &unit, NULL, NULL))
        return 0;
    const int language = dwarf_srclang(&unit);
    return language == DW_LANG_Rust || language == DW_LANG_Go || language == DW_LANG_Mips_Assembler
               ? 0
               : tag_of_type(&function);
}

/* Only C++ lets the compiler assume that a function with a result never reaches its end. */
static bool is_cpp(const Site *site)
{
    bool found = false;
    for (size_t i = 0; !found && i < min_u64(site->chain.count, MOST_SCOPES); i++) {
        Dwarf_Die unit;
        found = unit_at(site->symbols, site->chain.frames[i].pc, &unit) &&
                (dwarf_srclang(&unit) == DW_LANG_C_plus_plus ||
                 dwarf_srclang(&unit) == DW_LANG_C_plus_plus_11 ||
                 dwarf_srclang(&unit) == DW_LANG_C_plus_plus_14);
    }
    return found;
}

static bool is_closing_brace(const Site *site)
{
    return token_is(statement_of_row(site, site->row).token, "}");
}

static void describe_end_of(Explanation *explanation, const Site *site, const char *outcome)
{
    /* The last instructions may be those of a call that was inlined. */
    Site real = *site;
    while (real.backtrace.frames[real.row].place.inlined &&
           real.row + 1 < arrlenu(real.backtrace.frames))
        real.row++;
    explanation_add(explanation, &real, "%s reached its end at %s without a return statement, %s",
                    site_function(&real).text, site_line(&real).text, outcome);
    explanation->headline = phrase("%s ended without returning a value", site_function(&real).text);
    explanation->has_misuse = true;
}

static uint64_t first_examined(const Past *past, uint64_t end)
{
    return max_u64(end - min_u64(end, EXAMINED_INSTRUCTIONS), past_first(past));
}

static Effect effect_at(Past *past, uint64_t moment)
{
    Instruction instruction;
    return past_go(past, moment) && instruction_fetch(past->machine->memory,
                                                      registers_isa(&past_thread(past)->regs,
                                                                    past->machine->target.arch),
                                                      past_thread(past)->regs.pc, &instruction)
               ? instruction_effect(&instruction)
               : (Effect){.control = CONTROL_NEXT};
}

/* Whether `next` lies just past the code of a function with a result. Its constants may follow. */
static bool is_past_function(Symbols *symbols, GuestAddr last, GuestAddr next)
{
    Symbol function;
    return symbols_at(symbols, last, &function) &&
           (next == function.address + function.size ||
            (symbols_content_at(symbols, next) == CONTENT_DATA &&
             symbols_content_at(symbols, last) != CONTENT_DATA)) &&
           result_tag_at(symbols, last);
}

static bool mentions_trap(Clause clause)
{
    bool found = false;
    FOR_EACH_TOKEN (token, clause)
        found |= strstr(token->text, "trap") || strstr(token->text, "unreachable") ||
                 strstr(token->text, "asm");
    return found;
}

/* Unoptimised code from GCC 13 on ends in a trap, which has the line of the statement before it. */
static bool is_trap_after_last_statement(Past *past, const Site *site, GuestAddr pc)
{
    const Statement statement = statement_of_row(site, site->row);
    if (!is_unoptimised_at(site->symbols, pc) || !statement_is_known(&statement) ||
        !past_go(past, site->moment) ||
        !is_past_function(site->symbols, pc, pc + past_flow(past)->size))
        return false;
    const Token *called = clause_bare_call(statement.clause);
    return !mentions_trap(statement.clause) && !mentions_trap(token_expansion(statement.token)) &&
           (!called || source_unit_knows_function(statement.unit, called->text));
}

bool describe_running_off_end(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    Symbols *symbols = past->machine->symbols;
    GuestAddr next = finding->pc;
    const Site crash = site_at(past, finding->instructions, 0);
    if (crash.thread != finding->thread || !is_cpp(&crash))
        return false;
    if (finding->kind == FINDING_UNDEFINED_INSTRUCTION && result_tag_at(symbols, next) &&
        is_trap_at(past, next) &&
        (is_closing_brace(&crash) || is_trap_after_last_statement(past, &crash, next))) {
        describe_end_of(explanation, &crash, "where the compiler had put a trap");
        return true;
    }
    const uint64_t first = first_examined(past, crash.moment);
    for (uint64_t moment = crash.moment; moment-- > first;) {
        const Executed *executed = past_executed(past, moment);
        if (!executed || executed->thread != finding->thread)
            break;
        const GuestAddr pc = executed->pc;
        /* The function's last instruction may be a call, which has now returned. */
        if (is_past_function(symbols, next - 2, next)) {
            const Effect effect = effect_at(past, moment);
            const bool falls = next - pc <= sizeof(uint32_t) &&
                               (effect.control == CONTROL_NEXT || effect.conditional);
            uint64_t last = moment;
            if (falls ||
                (past_flow(past)->flow == FLOW_RETURN && find_call(past, moment, 0, 0, &last) &&
                 past_go(past, last) && next - past_thread(past)->regs.pc <= sizeof(uint32_t))) {
                const Site site = site_at(past, last, 0);
                describe_end_of(explanation, &site, "and ran on into whatever follows its code");
                return true;
            }
        }
        next = pc;
    }
    return false;
}

static bool is_structure(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
}

static bool has_return(Clause clause)
{
    bool found = false;
    FOR_EACH_TOKEN (token, clause)
        found |= token_is(token, "return");
    return found;
}

/* The last statement that ran may also be a macro from a header that was not read. */
static bool may_be_return(const Statement *statement, bool is_last)
{
    if (!statement->token)
        return true;
    const Token *called =
        is_last && statement_is_known(statement) ? clause_bare_call(statement->clause) : NULL;
    return has_return(statement->clause) || has_return(token_expansion(statement->token)) ||
           (called && !source_unit_knows_function(statement->unit, called->text));
}

/* A call that may have ended without a result. */
typedef struct Ending {
    Site site; /* on its closing brace */
    uint64_t call, returned;
} Ending;

static bool may_have_passed_return(Past *past, const Site *end)
{
    CallWalk walk;
    if (!call_walk_begin(past, end->moment, &walk))
        return true;
    bool may = false;
    bool has_last = false;
    for (const Executed *executed; !may && walk.instructions < EXAMINED_INSTRUCTIONS &&
                                   (executed = call_walk_back(past, &walk));) {
        Statement *statements = statements_at(end->symbols, executed->pc);
        for (size_t i = arrlenu(statements); !may && i-- > 0;) {
            if (token_is(statements[i].token, "}"))
                continue;
            may = may_be_return(&statements[i], !has_last);
            has_last = true;
        }
        arrfree(statements);
    }
    return may || !has_last;
}

/* Whether the slice's value is what the call left in the place of its result. */
static bool is_result_of(Past *past, const Slice *slice, const Ending *ending)
{
    const uint64_t returned = ending->returned;
    const SliceStep *after = NULL;
    for (const SliceStep *step = slice->steps; step < slice->steps + arrlenu(slice->steps); step++)
        after = step->site.moment >= returned ? step : after;
    if (slice->first_moment < returned || !past_go(past, returned))
        return false;
    const uint64_t result = past_thread(past)->regs.r[0];
    if (!is_structure(result_tag_at(past->machine->symbols, ending->site.chain.frames[0].pc)))
        return after ? after->kind != STEP_LOAD && after->value == result
                     : slice->latest_base == result;
    if (!after || after->kind != STEP_LOAD || !past_go(past, ending->call))
        return false;
    const GuestAddr place =
        past_thread(past)->regs.r[past->machine->target.arch == ARCH_ARM ? 0 : A64_RESULT_ADDRESS];
    const Object whole = variable_at(past, place, returned);
    if (whole.kind != OBJECT_LOCAL || whole.start != place || after->address - place >= whole.size)
        return false;
    const Writer writer = find_memory_writer(
        past, (Location){true, place, whole.size, ending->site.thread, returned}, NULL);
    return writer.kind == WRITER_NONE ? past->limit == SEARCH_LIMIT_NONE
                                      : writer.moment < ending->call;
}

bool describe_missing_result(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const uint64_t first = max_u64(first_examined(past, slice->first_moment),
                                   slice->site.thread ? slice->site.moment : 0);
    size_t later_calls = past_go(past, slice->first_moment)
                             ? call_depth_of(past->debugger, past_thread(past)).calls
                             : SIZE_MAX;
    unsigned tried = 0;
    for (uint64_t moment = slice->first_moment; moment-- > first;) {
        const Executed *executed = past_executed(past, moment);
        if (!executed)
            break;
        const bool gives_result = executed->depth.calls > later_calls &&
                                  result_tag_at(past->machine->symbols, executed->pc);
        later_calls = executed->depth.calls;
        if (!gives_result || !is_unoptimised_at(past->machine->symbols, executed->pc) ||
            tried++ >= MOST_CALLS)
            continue;
        Ending ending = {.site = site_at(past, moment, 0)};
        if (!site_is_in_program(&ending.site) || !is_closing_brace(&ending.site) ||
            !find_call(past, moment, 0, 0, &ending.call) ||
            !find_return(past, ending.call, &ending.returned) ||
            !is_result_of(past, slice, &ending) || may_have_passed_return(past, &ending.site))
            continue;
        size_t count = 0;
        while (count < arrlenu(slice->steps) && slice->steps[count].site.moment > moment)
            count++;
        describe_steps(explanation, slice, count);
        const Site caller = site_at(past, ending.call, 0);
        describe_end_of(explanation, &ending.site,
                        phrase("so it gave no result to %s", site_place(&caller).text).text);
        return true;
    }
    return false;
}

/* The local variable whose address a statement such as `return &name;` gives, or NULL. */
static const Token *returned_local(const Statement *statement)
{
    const Clause value =
        clause_unwrapped((Clause){statement->clause.first + 1, statement->clause.end});
    const bool takes_address = token_is(value.first, "&");
    const Token *name = value.first + takes_address;
    Local local =
        name < value.end && token_is_variable(name) ? statement_local(statement, name) : (Local){0};
    Dwarf_Die function;
    if (!local.declared || !scopes_at(statement->symbols, statement->pc, &function, 1))
        return NULL;
    const int tag = tag_of_type(&local.entry.die);
    const bool is_whole = name + 1 == value.end;
    const bool is_address = takes_address || tag_of_type(&function) == DW_TAG_reference_type;
    return (tag == DW_TAG_array_type && (is_whole || takes_address)) ||
                   (is_whole && is_address && tag != DW_TAG_reference_type)
               ? name
               : NULL;
}

bool describe_returned_local(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const uint64_t made = slice->site.moment;
    PastStatement *statements =
        statements_between(past, made - min_u64(made, LONGEST_EPILOGUE), made);
    const PastStatement *last = statements;
    while (last < statements + arrlenu(statements) &&
           !statement_begins_with(&last->source, "return"))
        last++;
    const Token *name =
        last < statements + arrlenu(statements) ? returned_local(&last->source) : NULL;
    Site site = name ? site_at(past, last->moment, 0) : (Site){0};
    const bool is_found = site.thread && site.chain.count == slice->site.chain.count &&
                          site_is_in_open_call(&site, &slice->site);
    if (is_found)
        site = site_on_line(&site, last->source.place.line);
    arrfree(statements);
    if (!is_found)
        return false;
    explanation_add(explanation, &site,
                    "%s returns the address of its local variable %s at %s, for which the compiler "
                    "gives null",
                    site_function(&site).text, name->text, site_line(&site).text);
    explanation->headline = phrase("%s returned the address of its local variable `%s`",
                                   site_function(&site).text, name->text);
    explanation->has_misuse = true;
    return true;
}
