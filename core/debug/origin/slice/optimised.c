/*
 * Ends a slice where optimised code parts from its source: at a variable that has no value, and at
 * a zero that the compiler took from a register that happened to hold one.
 */
#include "core/debug/origin/slice/slicer.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/moved_code.h"
#include "core/debug/origin/slice/objects.h"
#include "core/debug/origin/slice/returns.h"
#include "core/debug/origin/source/actions.h"

#include <string.h>

static bool assigns_zero(const Site *site)
{
    const Clause clause = statement_of_row(site, site->row).clause;
    const Token *sign = NULL;
    FOR_EACH_TOKEN (token, clause) {
        if (token->parent != clause.first->parent)
            continue;
        if (token_is_any(token, ", ?"))
            return false;
        sign = token_is(token, "=") ? token : sign;
    }
    return sign && clause_is_zero((Clause){sign + 1, clause.end});
}

/* A compiler that needs a zero to store takes any register that it has just found to hold one. */
bool is_borrowed_zero(const Slicer *slicer, const OperandPath *path)
{
    const Slice *slice = &slicer->slice;
    const SliceStep *store = slice->steps ? &arrlast(slice->steps) : NULL;
    const DataNode *leaf = path->leaf.node;
    if (!store || store->kind != STEP_STORE || store->value || store->site.library_calls ||
        slice->has_index)
        return false;
    if (leaf->op == DATA_LOAD && leaf->size < store->size &&
        store->size == past_word_size(slicer->past))
        return true;
    if (store->site.moment == slicer->site.moment || !assigns_zero(&store->site))
        return false;
    /* A spill has the line of whatever statement is near. */
    NamePart part = last_part_of(store > slice->steps ? store[-1].name.text : "");
    part.owner[0] = '\0';
    return !store->is_slot || !site_may_have_moved(&store->site) ||
           clause_mentions(statement_of_row(&store->site, 0).clause, &part);
}

static bool is_argument_register(const Past *past, Location location)
{
    /* AArch64 has a ninth, for the address of a result. */
    return location.place / sizeof(uint64_t) < (past->machine->target.arch == ARCH_ARM ? 4 : 9);
}

/*
 * A register that takes no argument holds nothing of a function's own when it is entered. If one of
 * its variables is read from there, then that variable was never assigned.
 */
bool is_unset_register(Slicer *slicer, const Site *use)
{
    Past *past = slicer->past;
    const Location location = slicer->location;
    if (location.in_memory || location.place >= offsetof(Registers, sp) ||
        !site_is_in_program(use) ||
        (slicer->depth.calls <= arrlast(slicer->definitions).depth.calls &&
         (use->chain.count < 2 || slicer->site.chain.count < 2 ||
          use->chain.frames[1].pc == slicer->site.chain.frames[1].pc)) ||
        is_argument_register(past, location) || may_reserve_register(use))
        return false;
    /* A function's first lines save its caller's registers, before any of its variables exists. */
    if (token_is(statement_of_row(use, use->row).token, "{"))
        return false;
    const Object variable = variable_in_register(past, use, location.place);
    const UnassignedUse unset =
        variable.declared.text[0]
            ? (UnassignedUse){variable.name, variable.declared, site_function(use), site_line(use)}
            : find_unassigned_use(past, use, true);
    uint64_t call;
    if (!unset.name.text[0] || !find_call(past, use->moment, 0, slicer->site.moment, &call))
        return false;
    slicer->slice.unset = unset;
    slicer->slice.unset_site = *use;
    return true;
}

/* GCC gives a zero to a variable that it finds used without a value. */
void check_for_unset_zero(Slicer *slicer, const Site *use)
{
    Slice *slice = &slicer->slice;
    if (slice->end != END_CONSTANT || slice->value || slice->site.library_calls)
        return;
    slice->unset_site = slice->site;
    slice->unset = find_unassigned_use(slicer->past, &slice->site, false);
    if (!slice->unset.name.text[0] && use->chain.count == slice->site.chain.count &&
        !slice->read.in_memory) {
        slice->unset_site = *use;
        slice->unset = find_unassigned_use(slicer->past, use, false);
    }
    if (slice->unset.name.text[0])
        slice->end = END_UNSET;
}

/* Where the current instruction's call returns soon after it, the first moment in the caller; or 0.
 */
static uint64_t moment_after_return(const Slicer *slicer)
{
    const size_t calls = arrlast(slicer->definitions).depth.calls;
    for (uint64_t moment = slicer->site.moment;
         moment < min_u64(slicer->site.moment + LONGEST_UPDATE, slicer->location.moment);
         moment++) {
        const Executed *executed = past_executed(slicer->past, moment);
        if (!executed || executed->thread != slicer->site.thread)
            break;
        if (executed->depth.calls < calls)
            return moment;
    }
    return 0;
}

/* Gives the step the line of its `return`, and is false if the slice ends there. */
bool follow_return(Slicer *slicer, SliceStep *step)
{
    Site site;
    Statement statement;
    if (step->site.library_calls ||
        !find_return_statement(
            slicer->past, step->calls == 1 ? slicer->location.moment : moment_after_return(slicer),
            &site, &statement) ||
        site.chain.count != slicer->site.chain.count ||
        site.moment + LONGEST_UPDATE < slicer->site.moment)
        return true;
    if (strcmp(site_function(&site).text, site_function(&step->site).text) == 0) {
        step->site = site;
        step->site.moment = slicer->site.moment;
    }
    if (step->value || !slicer->is_exact || sites_share_line(&site, &slicer->site))
        return true;
    const bool is_zero = clause_returns_zero(statement.clause);
    slicer->slice.unset =
        is_zero ? (UnassignedUse){0} : find_unassigned_in(slicer->past, &site, &statement, false);
    if (!is_zero && !slicer->slice.unset.name.text[0])
        return true;
    site.moment = max_u64(site.moment, slicer->site.moment);
    step->site = site;
    if (is_zero) {
        slicer->returned_zero = arrlenu(slicer->slice.steps);
        slicer->zero_read = slicer->location;
        return true;
    }
    slicer->site = slicer->slice.unset_site = site;
    return slicer_finish(slicer, END_UNSET);
}

/* Optimised code returns any register that it knows to be zero, whatever put the zero there. */
void end_at_returned_zero(Slicer *slicer)
{
    Slice *slice = &slicer->slice;
    const Site statement = slice->steps[slicer->returned_zero - 1].site;
    if (slice->end == END_CONSTANT && arrlenu(slice->steps) == slicer->returned_zero &&
        sites_share_line(&slice->site, &statement))
        return;
    arrsetlen(slice->steps, slicer->returned_zero);
    slicer->site = statement;
    slicer->location = slicer->zero_read;
    slicer->expected = 0;
    slice->is_computed = false;
    slicer_finish(slicer, END_CONSTANT);
}
