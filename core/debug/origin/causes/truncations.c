/* The instruction that cuts a pointer is seldom at fault itself. A declaration has too few bits. */
#include "core/debug/origin/causes/truncations.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/slice/assignments.h"
#include "core/debug/origin/slice/named_values.h"

#include <dwarf.h>

/* For a variable, or a function's result. */
static bool is_half_a_pointer(const Past *past, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    Dwarf_Word bytes;
    return tag_of_type(die) == DW_TAG_base_type &&
           dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &type) &&
           dwarf_aggregate_size(&type, &bytes) == 0 && 2 * bytes == past_word_size(past);
}

/* The variable or the function that a name stands for, if the pointer can have gone through it. */
static bool find_narrow(Past *past, const Slice *slice, const Statement *statement,
                        const Token *name, Dwarf_Die *die)
{
    /* What a call is given is not its result. */
    const SliceStep *last = slice->steps ? &arrlast(slice->steps) : NULL;
    const bool is_passed =
        last && last->kind == STEP_ARGUMENT &&
        sites_share_line((Site[]){site_outward(&last->site, last->calls)}, &slice->site);
    if (is_passed && !token_argument_list(name))
        return false;
    const char *function = token_is(name, "return") ? statement_function(statement)
                           : token_is_variable(name) && token_is(name + 1, "(") ? name->text
                                                                                : NULL;
    if (function)
        return source_unit_function(statement->unit, function, die) && is_half_a_pointer(past, die);
    Local variable = statement_local(statement, name);
    uint64_t number;
    uint64_t mask;
    *die = variable.entry.die;
    return variable.declared && is_half_a_pointer(past, die) &&
           (token_is_assigned(name) ||
            (read_variable(past, &variable, slice->site.moment, &number, &mask)
                 ? number == (slice->whole & mask)
                 : !token_argument_list(name) && !token_is(name->parent, "[")));
}

static bool find_narrow_parameter(Past *past, const SliceStep *argument, Dwarf_Die *parameter)
{
    Dwarf_Die function;
    size_t index = 0;
    if (!scopes_at(argument->site.symbols, argument->site.chain.frames[argument->calls - 1].pc,
                   &function, 1))
        return false;
    FOR_EACH_CHILD (die, &function) {
        if (dwarf_tag(&die) == DW_TAG_formal_parameter && index++ == argument->address) {
            *parameter = die;
            return is_half_a_pointer(past, parameter);
        }
    }
    return false;
}

static void describe_narrow(Explanation *explanation, const Site *site, Dwarf_Die *die)
{
    if (dwarf_tag(die) == DW_TAG_subprogram && dwarf_hasattr(die, DW_AT_declaration) &&
        strcmp(declaration_of(die).text, site_line(site).text) == 0)
        explanation_add(explanation, site,
                        "%s is called with no declaration, so it is taken to return an int",
                        dwarf_diename(die));
    else if (dwarf_diename(die) && declaration_of(die).text[0])
        explanation_add(explanation, site, "%s %s only %u bits, as declared at %s",
                        dwarf_diename(die), dwarf_tag(die) == DW_TAG_subprogram ? "returns" : "has",
                        4 * past_word_size(explanation->past), declaration_of(die).text);
}

static bool closes_narrow_cast(const Token *token)
{
    return token_is(token, ")") && token[-1].kind == TOKEN_NAME &&
           token_is_prefix(token->partner) &&
           !token_is_any(token - 1, "long intptr_t uintptr_t size_t ptrdiff_t uint64_t int64_t") &&
           !token_is(token->partner - 1, "sizeof") &&
           (token[1].kind == TOKEN_NAME || token_is_any(token + 1, "( &"));
}

static void describe_declaration(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const Site *site = &slice->site;
    const unsigned bits = 4 * past_word_size(past);
    const SliceStep *last = slice->steps ? &arrlast(slice->steps) : NULL;
    if (last && last->kind <= STEP_STORE && 2 * last->size == past_word_size(past)) {
        const Object variable =
            variable_at(past, last->address, last[-(last->kind == STEP_STORE)].site.moment);
        if (variable.is_scalar && variable.size == last->size && variable.declared.text[0])
            explanation_add(explanation, site, "%s has only %u bits, as declared at %s",
                            variable.name.text, bits, variable.declared.text);
        return;
    }
    const Statement statement = statement_of_row(site, site->row);
    Dwarf_Die parameter;
    if (last && last->kind == STEP_ARGUMENT && find_narrow_parameter(past, last, &parameter))
        return describe_narrow(explanation, site, &parameter);
    Dwarf_Die function = {0};
    Dwarf_Die variable = {0};
    unsigned counts[2] = {0}; /* of those two */
    FOR_EACH_TOKEN (token, statement.clause) {
        Dwarf_Die die;
        /* A cast is then what cut it, and an index is no pointer. */
        if (closes_narrow_cast(token))
            return;
        if (token_is(token, "["))
            token = token->partner;
        if (!find_narrow(past, slice, &statement, token, &die))
            continue;
        Dwarf_Die *kind = dwarf_tag(&die) == DW_TAG_subprogram ? &function : &variable;
        counts[kind == &variable] += kind->addr != die.addr;
        *kind = die;
    }
    if ((counts[1] ?: counts[0]) == 1)
        describe_narrow(explanation, site, counts[1] ? &variable : &function);
}

void describe_truncation(Explanation *explanation, const Slice *slice)
{
    const Site *site = &slice->site;
    Past *past = explanation->past;
    if (!past_go(past, site->moment))
        return;
    const Registers *regs = &past_thread(past)->regs;
    const unsigned bits = 4 * past_word_size(past);
    explanation_add(
        explanation, site, "the pointer %s, into %s, was cut to %u bits by `%s` in %s",
        phrase_hex(slice->whole).text, phrase_mapped(past->machine, slice->whole).text, bits,
        phrase_instruction(past->machine, registers_isa(regs, past->machine->target.arch), regs->pc)
            .text,
        site_place(site).text);
    explanation->headline = phrase("a pointer lost its upper half in %s: it was cut to %u bits",
                                   site_function(site).text, bits);
    describe_declaration(explanation, slice);
}
