/* The causes of a program's ending itself: a runtime's complaint, an assertion, a zero divisor. */
#include "core/debug/origin/causes/causes.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/misuse.h"

#include <signal.h>
#include <string.h>

enum {
    MOST_RUNTIME_CALLS = 10, /* between the program and the signal, where they have no names */
    CANARY_CHECK_LENGTH = 16,
    MOST_WRAPPERS = 3, /* such as die(), between a test and the abort */
};

/* The function that calls __stack_chk_fail has just read its canary from its frame. */
static bool describe_smashed_canary(Explanation *explanation, const Site *site, size_t outward)
{
    Past *past = explanation->past;
    uint64_t call;
    if (!find_call(past, site->moment, outward, 0, &call))
        return false;
    const Site caller = site_at(past, call, 0);
    if (caller.chain.count < 2)
        return false;
    const AddressRange frame = {caller.chain.frames[0].sp, caller.chain.frames[1].sp};
    for (uint64_t moment = call; moment-- > call - min_u64(call, CANARY_CHECK_LENGTH);) {
        const Executed *executed = past_executed(past, moment);
        if (!executed || executed->thread != site->thread ||
            !ranges_overlap(executed->loaded, frame))
            continue;
        const Slice slice = slice_from_location(
            past,
            (Location){true, executed->loaded.start, past_word_size(past), site->thread, moment},
            FOLLOW_ONE_STORE);
        if (arrlenu(slice.steps) == 2 && !slice.steps[1].is_slot &&
            describe_if_bad_store(explanation, &slice.steps[1], &slice.steps[0],
                                  "the stack protector's canary"))
            return true;
    }
    return false;
}

static bool describe_smashed_stack(Explanation *explanation, const Site *site,
                                   const Finding *finding)
{
    if (backtrace_has_function(&finding->backtrace, "__stack_chk_fail") ||
        backtrace_has_function(&finding->backtrace, "__stack_chk_fail_local"))
        return site->library_calls &&
               describe_smashed_canary(explanation, site, site->library_calls - 1);
    /* Without names, glibc's message tells which of the calls is the complaint. */
    for (size_t i = 0;
         !site->library_calls && i + 2 < min_u64(site->chain.count, MOST_RUNTIME_CALLS); i++) {
        if (strstr(call_around(explanation->past, site, i).text.text, "stack smashing detected"))
            return describe_smashed_canary(explanation, site, i + 1);
    }
    return false;
}

static void describe_number(Explanation *explanation, const PastCall *call, unsigned index)
{
    Past *past = explanation->past;
    const Slice slice = slice_from_location(
        past, argument_location(past, index, call->site.thread, call->site.moment),
        FOLLOW_BAD_VALUE);
    explanation->is_about_number = true;
    if (!describe_misuse_on_slice(explanation, &slice, NULL))
        describe_slice(explanation, &slice);
}

/* Where a core cannot divide, libgcc's routine does, and it calls raise(SIGFPE) for a zero. */
static void describe_zero_divisor(Explanation *explanation, const Site *site)
{
    Past *past = explanation->past;
    PastCall call = library_call_around(past, site);
    for (size_t i = 0;
         !site->library_calls && i + 2 < min_u64(site->chain.count, MOST_RUNTIME_CALLS); i++) {
        if (call_around(past, site, i).arguments[0] == SIGFPE)
            call = call_around(past, site, i + 1);
    }
    if (!call.is_known ||
        (call.name.text[0] && !strstr(call.name.text, "div") && !strstr(call.name.text, "mod")) ||
        !past_go(past, call.site.moment + 1))
        return;
    /* The routines for 64 bits begin by testing r3, the upper half of their divisor. */
    const DataFlow *flow = past_flow(past);
    bool is_long = strstr(call.name.text, "ldivmod") != NULL;
    for (size_t i = 0; i < flow->node_count; i++)
        is_long |=
            flow->nodes[i].op == DATA_REGISTER && flow->nodes[i].place == 3 * sizeof(uint64_t);
    if (is_long ? call.arguments[2] || call.arguments[3] : call.arguments[1])
        return;
    explanation_add(explanation, &call.site, "the divisor is 0 in %s", site_place(&call.site).text);
    describe_number(explanation, &call, is_long ? 2 : 1);
}

static void describe_fortified_call(Explanation *explanation, const Site *site)
{
    const PastCall call = library_call_around(explanation->past, site);
    const int length = call_argument_with(&call, "n");
    if (!call.letters)
        return;
    explanation_add(explanation, &call.site,
                    "the call was %s, whose last argument is the room it had, in %s",
                    call.text.text, site_place(&call.site).text);
    const Object object = object_at(explanation->past, call.arguments[0], call.site.moment);
    describe_creation(explanation, &object, &call.site, "the block was");
    if (length >= 0)
        describe_number(explanation, &call, length);
}

/* What the program tested last before it gave up. It is described only where it explains something.
 */
static void describe_last_test(Explanation *explanation, const Site *site, bool is_assertion)
{
    Past *past = explanation->past;
    uint64_t call = site->moment;
    uint64_t test;
    const size_t first = site->library_calls ? site->library_calls - 1 : 0;
    for (size_t outward = first; outward <= first + (is_assertion ? 0 : MOST_WRAPPERS); outward++) {
        /* On a 3DS the last instruction is itself the call that aborts. */
        const Executed *last = past_executed(past, site->moment);
        const size_t skipped = last && last->calls && !site->library_calls;
        if (outward >= skipped && !find_call(past, site->moment, outward - skipped, 0, &call))
            return;
        if (!find_test(past, call, &test) || !past_go(past, test))
            continue;
        const Site tested = site_here(past, 0);
        const Slice slice = slice_from_node(past, past_flow(past)->condition, FOLLOW_BAD_VALUE);
        Explanation trial = {past, .is_about_number = slice.value != 0, .is_about_test = true};
        explanation_add(&trial, &tested, "the last value to be tested before that was in %s",
                        site_place(&tested).text);
        const bool is_misuse =
            !ends_in_failed_call(past, &slice) && describe_misuse_on_slice(&trial, &slice, NULL);
        if (!is_misuse)
            describe_slice(&trial, &slice);
        if (is_misuse || is_assertion || trial.has_failure) {
            explanation->steps = trial.steps;
            return;
        }
    }
}

void explain_own_abort(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    const uint64_t after = history_last_ran(past->debugger, finding->thread, finding->instructions);
    const bool is_trap = finding->kind != FINDING_ABORT;
    const Site site = site_at(past, is_trap ? finding->instructions : after - 1, 0);
    if (site.thread != finding->thread)
        return;
    const Backtrace *backtrace = &finding->backtrace;
    const HeapCall *open = heap_call_at(past, &site);
    if (open && backtrace_has_function(backtrace, "__cxa_throw")) {
        const HeapCall call = *open;
        const Site caller = heap_call_site(past, &call);
        explanation_add(explanation, &caller, "%s could not give %s to %s", call.function->name,
                        phrase_bytes(call.size).text, site_place_and_callers(&caller, 1).text);
        describe_lack_of_memory(explanation, &call);
    } else if (open) {
        if (!describe_bad_release(explanation, &site))
            describe_heap_damage(explanation, &site);
    } else if (past->machine->target.arch == ARCH_ARM && explanation->signal == SIGFPE) {
        describe_zero_divisor(explanation, &site);
    } else if (backtrace_has_function(backtrace, "__chk_fail")) {
        describe_fortified_call(explanation, &site);
    } else if (!describe_smashed_stack(explanation, &site, finding) &&
               !backtrace_has_function(backtrace, "__cxa_throw")) {
        describe_last_test(explanation, &site,
                           backtrace_has_function(backtrace, "__assert_fail") ||
                               backtrace_has_function(backtrace, "__assert_func"));
    }
}
