/* The access itself is seldom at fault. An index, a limit, a size or a check of one of them is. */
#include "core/debug/origin/causes/overruns.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/arithmetic.h"
#include "core/debug/origin/causes/enclosing_loops.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/skipped_stores.h"
#include "core/debug/origin/causes/unseen_steps.h"
#include "core/debug/origin/slice/conditions.h"
#include "core/debug/origin/slice/guards.h"
#include "core/debug/origin/source/actions.h"

#include <inttypes.h>
#include <string.h>

enum {
    SPARE_BUDGET = 1 << 26,
};

/* One such call makes the whole overrun, so a loop around it is beside the point. */
static bool fills_from_start(const AccessCheck *check)
{
    const PastCall *call = &check->call;
    bool found = false;
    for (size_t i = 0; call->is_known && i < COUNT_OF(call->arguments); i++)
        found |= call->arguments[i] == check->object.start;
    return found && (strstr(call->name.text, "scanf") || strstr(call->name.text, "cpy"));
}

/* A test may look at the index itself, or at the one before or after it. */
static bool may_be_scaled_to(uint64_t tested, uint64_t offset)
{
    bool may_be = false;
    for (uint64_t index = max_u64(tested, 2) - 1; index <= tested + 1 && tested < UINT64_MAX - 1;
         index++)
        may_be |= offset % index == 0;
    return may_be;
}

/* A check of the index that is not a loop's has let it pass, so its limit may be the wrong one. */
static void describe_test_of_index(Explanation *explanation, const SliceStep *access,
                                   const Slice *index)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    uint64_t test;
    TestedValue tested;
    if (find_test_of(past, index, access->site.moment, &test, &tested) && tested.other &&
        may_be_scaled_to(tested.value, index->steps[0].value)) {
        const Site site = site_of_test(past, test);
        if (statement_begins_with((Statement[]){statement_of_row(&site, site.row)}, "if") &&
            !explanation_mentions(explanation, site_line(&site).text))
            explanation_add(explanation, &site,
                            "the index had passed a test in %s, which compared %s with %s",
                            site_place(&site).text, phrase_value(past, tested.value, false).text,
                            phrase_value(past, tested.other, false).text);
    }
    past->budget = budget;
}

/* Where the number came from that made an access go too far. */
static void describe_excess(Explanation *explanation, const SliceStep *access,
                            const AccessCheck *check)
{
    Past *past = explanation->past;
    const PastCall *call = &check->call;
    const int length = call_argument_with(call, "n");
    /* A library such as qsort computes the addresses that it gives to the program's function. */
    const bool is_callback =
        check->index.steps && check->index.steps[0].value && site_is_in_program(&access->site);
    if (check->has_index && check->index.steps)
        describe_test_of_index(explanation, access, &check->index);
    if ((check->has_index && describe_if_misused(explanation, &check->index)) ||
        explanation->is_about_number)
        return;
    if (check->has_index && !describe_narrowing(explanation, &check->index, "the index"))
        describe_narrow_variable(explanation, &check->index);
    if (length >= 0 && call->arguments[length] > check->object.size) {
        const Slice slice = slice_from_location(
            past, argument_location(past, length, call->site.thread, call->site.moment),
            FOLLOW_NUMBER);
        /* The compiler makes one call of a loop that fills or copies. */
        if (!slice.steps && slice.end == END_CONSTANT) {
            if (!clause_has_call(statement_of_row(&call->site, call->site.row).clause))
                describe_enclosing_loops(explanation, access, "that access");
            return;
        }
        explanation_add(explanation, &call->site, "the length is %" PRIu64,
                        call->arguments[length]);
        explanation->is_about_number = true;
        if (!describe_if_misused(explanation, &slice))
            describe_slice_briefly(explanation, &slice);
    } else if (!fills_from_start(check) &&
               !describe_enclosing_loops(explanation, access, "that access") &&
               (check->has_index || is_callback) && arrlenu(check->index.steps) > 1) {
        describe_slice_briefly(explanation, &check->index);
    }
}

static bool is_in_bounded_loop(const Site *site)
{
    const Token *token = statement_of_row(site, site->row).token;
    const Token *keyword = token ? token_controller(token) : NULL;
    while (keyword && token_is_any(keyword, "if switch"))
        keyword = token_controller(keyword);
    return keyword && token_is(keyword + 1, "(") &&
           clause_has_any((Clause){keyword, keyword[1].partner}, "< <= > >=");
}

/* A read that runs off the end may have been looking for a zero that should have stopped it. */
static void describe_last_element(Explanation *explanation, const SliceStep *load,
                                  const AccessCheck *check)
{
    Past *past = explanation->past;
    const Object *object = &check->object;
    const bool is_string = check->call.letters && strchr(check->call.letters, 's');
    if (!object->size || object->is_scalar || load->address < object->start ||
        (!is_string && (check->call.letters || load->address != object->start + object->size)))
        return;
    /* A member at a fixed offset was not reached by a search. */
    if (!is_string && ((!check->pointer.has_index && !is_counted(&check->pointer)) ||
                       is_in_bounded_loop(&load->site)))
        return;
    const unsigned size = is_string ? 1 : min_u64(load->size, object->size);
    const Location last = {true, object->start + object->size - size, size, load->site.thread,
                           load->site.moment};
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const Slice slice = slice_from_location(past, last, FOLLOW_ONE_STORE);
    past->budget = budget;
    const Site *store = slice.end == END_STORE ? &slice.steps[1].site : NULL;
    if (store && slice.steps[0].value && !heap_call_at(past, store) && site_has_own_frame(store) &&
        (object->kind != OBJECT_BLOCK || store->moment > object->block.made.returned) &&
        !explanation_mentions(explanation, site_line(store).text))
        explanation_add(explanation, store, "its last %s is not zero, and was written by %s at %s",
                        size == 1 ? "byte" : "element", site_actor(store).text,
                        site_line(store).text);
}

void describe_source_of_address(Explanation *explanation, const Slice *pointer)
{
    const SliceStep *passed = NULL;
    for (const SliceStep *step = pointer->steps; step < pointer->steps + arrlenu(pointer->steps);
         step++)
        passed = step->kind == STEP_ARGUMENT ? step : passed;
    const Site caller = passed ? site_outward(&passed->site, passed->calls) : (Site){0};
    /* Optimised code may take an address long before the line that asks for it. */
    const bool is_passed =
        passed && caller.chain.count - passed->calls == pointer->site.chain.count;
    Assignment *unseen = unseen_assignments(explanation->past, pointer, arrlenu(pointer->steps));
    const Site in_source = unseen ? arrlast(unseen).site : (Site){0};
    arrfree(unseen);
    const Site *site = in_source.thread            ? &in_source
                       : is_passed                 ? &caller
                       : pointer->end == END_STACK ? &pointer->taken
                                                   : &pointer->site;
    if ((pointer->end == END_STACK ? site_may_take_address(site) : pointer->end == END_CONSTANT) &&
        !pointer->site.library_calls && !explanation_mentions(explanation, site_line(site).text))
        explanation_add(explanation, site, "the pointer began as an address that was taken in %s",
                        site_place(site).text);
}

/* A block that grows as it fills has a test for that, which may have been passed by mistake. */
static void describe_lack_of_growth(Explanation *explanation, const SliceStep *access,
                                    const Slice *pointer)
{
    Past *past = explanation->past;
    const SliceStep *load = pointer->steps;
    const SliceStep *end = load + arrlenu(pointer->steps);
    while (load < end && (load->kind != STEP_LOAD || !site_is_in_program(&load->site)))
        load++;
    if (load == end || !site_is_in_program(&load->site) ||
        !site_is_in_open_call(&load->site, &access->site))
        return;
    SliceStep named = *load;
    named.name = name_of_access(past, named);
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    if (named.name.text[0])
        describe_skipped_growth(explanation, &named);
    past->budget = budget;
}

/* The call that lends a buffer to a function usually says how much room there is, too. */
void describe_lending(Explanation *explanation, const Slice *pointer, const char *subject)
{
    const SliceStep *passed = NULL;
    for (const SliceStep *step = pointer->steps;
         step < pointer->steps + arrlenu(pointer->steps) &&
         (step->kind != STEP_LOAD || step->is_slot) && step->kind != STEP_RETURN;
         step++)
        passed = step->kind == STEP_ARGUMENT ? step : passed;
    Site caller = passed && passed->calls > passed->site.library_calls
                      ? site_outward(&passed->site, passed->calls)
                      : (Site){0};
    Assignment *unseen = unseen_assignments(explanation->past, pointer,
                                            passed ? (size_t)(passed + 1 - pointer->steps) : 0);
    for (size_t i = 0; i < arrlenu(unseen); i++)
        caller = unseen[i].callee.text[0] ? unseen[i].site : caller;
    arrfree(unseen);
    if (caller.thread && site_has_own_frame(&caller) &&
        !explanation_mentions(explanation, site_line(&caller).text))
        explanation_add(explanation, &caller, "%s had been passed down by %s", subject,
                        site_place(&caller).text);
}

void describe_overrun(Explanation *explanation, const SliceStep *access, const AccessCheck *check)
{
    const Object *object = &check->object;
    if (object->kind == OBJECT_BLOCK && access->address > object->start &&
        strchr(object->block.made.function->arguments, 's'))
        describe_size_of_block(explanation, &object->block.made);
    if (access->kind == STEP_LOAD)
        describe_last_element(explanation, access, check);
    if (object->is_scalar)
        describe_source_of_address(explanation, &check->pointer);
    if (object->kind == OBJECT_BLOCK && access->kind == STEP_STORE)
        describe_lack_of_growth(explanation, access, &check->pointer);
    if (!object->is_scalar)
        describe_lending(explanation, &check->pointer, "the pointer to it");
    describe_excess(explanation, access, check);
}
