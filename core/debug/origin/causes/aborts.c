/* The causes of a program's ending itself: a runtime's complaint, an assertion, a zero divisor. */
#include "core/debug/origin/causes/causes.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/decisions.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/null_checks.h"

#include <signal.h>
#include <string.h>

enum {
    LONGEST_REACTION =
        1 << 15,             /* instructions from a missing file to an abort that it may explain */
    MOST_RUNTIME_CALLS = 10, /* between the program and the signal, where they have no names */
    CANARY_CHECK_LENGTH = 16,
    MOST_INLINED = 32,
    MOST_REPORTING_CALLS = 8,
    MESSAGE_ARGUMENTS = 4,
    LONGEST_REPORT = 1 << 24, /* instructions */
    MOST_WRAPPERS = 3,        /* such as die(), between a test and the abort */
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

static bool describe_smashed_stack(Explanation *explanation, const Site *site)
{
    for (size_t i = min_u64(site->chain.count, MOST_RUNTIME_CALLS); i-- > 0;) {
        Symbol function;
        if (symbols_at(site->symbols, site->chain.frames[i].pc, &function) &&
            strstr(function.name, "__stack_chk_fail"))
            return describe_smashed_canary(explanation, site, i);
    }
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
        past, argument_location(past, index, call->site.thread, call->site.moment), FOLLOW_NUMBER);
    explanation->is_about_number = true;
    describe_value(explanation, &slice);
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
    if (explanation->has_misuse)
        return;
    /* A check of the divisor often leads to an exit, and so offers no way round the division. */
    uint64_t check;
    Guard guard = {.has_branch =
                       find_deciding_branch(past, call.site.moment, TARGET_ABORT, &check)};
    guard.site = guard.has_branch ? site_at(past, check, 0) : guard.site;
    if ((guard.has_branch &&
         strcmp(site_function(&guard.site).text, site_function(&call.site).text) == 0) ||
        find_guard(past, &call.site, &guard))
        describe_guard(explanation, &guard, "the division");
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

/* The object's table of virtual functions is still, or again, that of its abstract base class. */
static void describe_pure_virtual_call(Explanation *explanation, const Site *site)
{
    Past *past = explanation->past;
    const PastCall call = library_call_around(past, site);
    Symbol table;
    /* A compiler that knows the object's class calls the function with no object. */
    if (!call.is_known || !past_go(past, call.site.moment) ||
        !symbols_at(site->symbols, machine_word_at(past->machine, call.arguments[0]), &table) ||
        !strstr(table.name, "vtable"))
        return;
    const Slice slice = slice_from_location(
        past,
        (Location){true, call.arguments[0], past_word_size(past), site->thread, call.site.moment},
        FOLLOW_ONE_STORE);
    if (arrlenu(slice.steps) != 2)
        return;
    const Site *store = &slice.steps[1].site;
    explanation_add(explanation, store, "the object's vtable pointer was last set by %s%s",
                    site_place_and_callers(store, 2).text, phrase_earlier(store, &call.site).text);
}

/* How many of the innermost calls only carry out the abort, the panic or the throw. */
static size_t count_aborting_calls(const Site *site, bool *is_assertion)
{
    size_t count = 0;
    for (size_t i = 0; i < site->library_calls; i++) {
        SourcePlace places[MOST_INLINED];
        const size_t depth =
            symbols_locate(site->symbols, site->chain.frames[i].pc, places, MOST_INLINED);
        const char *name = places[depth - 1].function;
        if (name && (library_never_returns(name) || strcmp(name, "raise") == 0)) {
            count = i + 1;
            *is_assertion = strstr(name, "__assert_") != NULL;
        }
    }
    return count;
}

/* The same in a stripped program, where glibc's raise and assert are known by their arguments. */
static size_t count_nameless_aborting_calls(Past *past, const Site *site, bool *is_assertion)
{
    size_t count = 0;
    for (size_t i = 0; i + 2 < min_u64(site->chain.count, MOST_RUNTIME_CALLS); i++) {
        const PastCall call = call_around(past, site, i);
        if (!call.is_known)
            break;
        *is_assertion =
            strstr(phrase_string(past, call.arguments[0]).text, "%sAssertion `%s' failed") != NULL;
        if (*is_assertion)
            return i + 2;
        if (!count && call.arguments[0] == SIGABRT)
            count = i + 2;
    }
    return count;
}

/* These abort or not as the environment says, so their code does not show what they are. */
static bool is_named_as_reporter(Symbols *symbols, GuestAddr pc)
{
    static const char *const prefixes[] = {
        "g_assertion_message", "g_return_if_fail_warning", "g_log", "g_warn_message",
        "qt_assert",           "QMessageLogger::"};
    Symbol function;
    bool is_named = false;
    for (size_t i = 0; i < COUNT_OF(prefixes) && symbols_at(symbols, pc, &function); i++)
        is_named |= strncmp(function.name, prefixes[i], strlen(prefixes[i])) == 0;
    return is_named;
}

static bool is_given_message(Past *past, const PastCall *call)
{
    bool is_given = false;
    for (size_t i = 0; call->is_known && i < MESSAGE_ARGUMENTS; i++)
        is_given |= is_constant_text(past, call->arguments[i]);
    return is_given;
}

/*
 * A function that is given a message and cannot return only reports a failure. Its own tests choose
 * how to do that. This counts such calls, along with the `first` that carry out the abort.
 */
static size_t count_reporting_calls(Past *past, const Site *site, size_t first)
{
    size_t count = first;
    for (size_t i = first; i + 1 < min_u64(site->chain.count, first + MOST_REPORTING_CALLS); i++) {
        if (is_named_as_reporter(site->symbols, site->chain.frames[i].pc))
            count = i + 1;
    }
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, LONGEST_REPORT);
    for (uint64_t moment = site->moment; count < first + MOST_REPORTING_CALLS; count++) {
        if ((count && !find_call(past, site->moment, count - 1, 0, &moment)) ||
            !function_cannot_return(past, moment) ||
            !is_given_message(past, (PastCall[]){call_around(past, site, count)}))
            break;
    }
    past->budget = budget;
    return count;
}

void describe_abort_decision(Explanation *explanation, const Site *site, const char *message)
{
    Past *past = explanation->past;
    bool is_assertion = false;
    size_t first = count_aborting_calls(site, &is_assertion);
    if (!first && explanation->signal == SIGABRT && past->machine->target.platform->has_processes) {
        first = count_nameless_aborting_calls(past, site, &is_assertion);
        if (!first)
            return;
    }
    if (!is_assertion)
        first = count_reporting_calls(past, site, first);
    const size_t last = max_u64(first, site->library_calls) + MOST_WRAPPERS;
    for (size_t outward = first; outward <= last; outward++) {
        uint64_t moment = site->moment;
        if (outward && !find_call(past, site->moment, outward - 1, 0, &moment))
            return;
        /* The tests by which a library came to call the program are none of the program's. */
        if (outward > max_u64(first, site->library_calls) &&
            !site_is_in_program((Site[]){site_at(past, moment, 0)}))
            return;
        Explanation trial = explanation_fork(explanation);
        past->side_searches = 0;
        const Evidence found = describe_decision(
            &trial, moment, is_assertion && outward == first ? TARGET_ASSERTION : TARGET_ABORT);
        if (found) {
            *explanation = trial;
            if (trial.headline.text[0])
                explanation->headline = phrase("%s, after %s", message, trial.headline.text);
            if (found < EVIDENCE_FAILURE)
                describe_last_failed_path(explanation, moment - min_u64(moment, LONGEST_REACTION),
                                          moment);
            return;
        }
    }
}

static bool ends_in_exception(const Finding *finding)
{
    /* The last three stop one that may not leave a function, such as a destructor. */
    static const char *const functions[] = {"__cxa_throw", "__cxa_rethrow", "__gxx_personality_v0",
                                            "__cxa_call_terminate", "__clang_call_terminate"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        found |= backtrace_has_function(&finding->backtrace, functions[i]);
    return found;
}

/*
 * An exception may have been caught and thrown again, or have unwound the stack before the abort.
 */
static bool describe_exception(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    Symbol thrower;
    uint64_t moment;
    if (!ends_in_exception(finding) ||
        !symbols_find(past->machine->symbols, "__cxa_throw", &thrower))
        return false;
    if (!find_last_run(past, thrower.address, finding->thread, 0, past->end, &moment))
        return true;
    const Site site = site_at(past, moment, 0);
    if (!backtrace_has_function(&finding->backtrace, "__cxa_throw"))
        explanation_add(explanation, &site, "the last exception was thrown by %s at %s",
                        site_actor(&site).text, site_line(&site).text);
    const HeapCall *open = heap_call_at(past, &site);
    if (!open) {
        describe_abort_decision(explanation, &site, finding->message);
        return true;
    }
    const HeapCall call = *open;
    const Site caller = heap_call_site(past, &call);
    explanation_add(explanation, &caller, "%s could not give %s to %s", call.function->name,
                    phrase_bytes(call.size).text, site_place_and_callers(&caller, 1).text);
    describe_lack_of_memory(explanation, &call);
    return true;
}

/* A library that finds its own structures damaged may have been given a bad pointer to them. */
static bool describe_bad_handle(Explanation *explanation, const Site *site)
{
    Past *past = explanation->past;
    const char *letters = library_arguments(site_library_function(site).text);
    if (!letters || !strpbrk(letters, "FD"))
        return false;
    const PastCall call = library_call_around(past, site);
    const int index = call_argument_with(&call, "FD");
    if (index < 0)
        return false;
    const Slice slice =
        slice_from_location(past, call_argument_location(past, &call, index), FOLLOW_BAD_VALUE);
    explanation_add(explanation, &call.site, "the call was %s in %s, and its argument %d was %s",
                    call.text.text, site_place(&call.site).text, index + 1,
                    phrase_hex(call.arguments[index]).text);
    describe_value(explanation, &slice);
    return true;
}

void explain_own_abort(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    const uint64_t after = history_last_ran(past->debugger, finding->thread, finding->instructions);
    /* A system call is the last instruction that ran. A 3DS program is stopped as it enters
     * `abort`. */
    const Executed *last = past_executed(past, after - 1);
    /* A handler that raises its signal again gets it as it returns, at the place of the first. */
    const bool is_next = finding->kind != FINDING_ABORT ||
                         (last && (last->calls || finding->pc - last->pc > sizeof(uint32_t)));
    const Site site = site_at(past, is_next ? finding->instructions : after - 1, 0);
    if (site.thread != finding->thread || describe_exception(explanation, finding))
        return;
    if (heap_call_at(past, &site)) {
        if (!describe_bad_release(explanation, &site))
            describe_heap_damage(explanation, &site);
    } else if (past->machine->target.arch == ARCH_ARM && explanation->signal == SIGFPE) {
        describe_zero_divisor(explanation, &site);
    } else if (backtrace_has_function(&finding->backtrace, "__chk_fail")) {
        describe_fortified_call(explanation, &site);
    } else if (backtrace_has_function(&finding->backtrace, "__cxa_pure_virtual")) {
        describe_pure_virtual_call(explanation, &site);
    } else if (!describe_smashed_stack(explanation, &site) &&
               !describe_bad_handle(explanation, &site)) {
        describe_abort_decision(explanation, &site, finding->message);
    }
}
