/* Chooses the search for a finding or a value, and carries its explanation back from the copy. */
#include "core/debug/origin/origin.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/causes.h"
#include "core/debug/origin/causes/crash_place.h"
#include "core/debug/origin/causes/earlier_errors.h"
#include "core/debug/origin/causes/exits.h"
#include "core/debug/origin/causes/idle_statements.h"
#include "core/debug/origin/causes/missing_returns.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/summary.h"
#include "core/debug/origin/causes/suspect_statements.h"
#include "core/debug/origin/history/checked_replay.h"
#include "core/debug/origin/history/epochs.h"
#include "core/debug/origin/history/time_limit.h"
#include "core/debug/workers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/report/json.h"
#include "core/machine/findings/findings.h"

#include <string.h>
#include <time.h>

enum {
    RECENT_READ = 16, /* instructions */
    FEWEST_SECONDS = 10,
    MOST_SECONDS = 30,
    REPLAYS = 3,
    SECONDS_AFTER_LIMIT = 5, /* whoever set it does not want to wait */
};

typedef void Explainer(Explanation *explanation, const Finding *finding);

static Explainer *const explainers[FINDING_KIND_COUNT] = {
    [FINDING_UNMAPPED_READ] = explain_bad_address,
    [FINDING_UNMAPPED_WRITE] = explain_bad_address,
    [FINDING_PROTECTION] = explain_bad_address,
    [FINDING_UNALIGNED_ACCESS] = explain_bad_address,
    [FINDING_UNMAPPED_FETCH] = explain_bad_jump,
    [FINDING_RETURN_CORRUPTED] = explain_bad_return,
    [FINDING_ABORT] = explain_own_abort,
    [FINDING_UNDEFINED_INSTRUCTION] = explain_bad_instruction,
    [FINDING_LIMIT] = explain_endless_loop,
    [FINDING_STACK_OVERFLOW] = explain_stack_overflow,
};

typedef struct Task {
    Debugger *debugger;
    const Finding *finding; /* or else: */
    Location location;
    bool is_number;
    unsigned seconds;          /* of CPU time */
    const DelayNotice *notice; /* or NULL */
} Task;

/* A search may have to replay the whole run several times, so a longer run gets longer. */
static unsigned seconds_for(const Finding *finding)
{
    if (finding && finding->kind == FINDING_LIMIT)
        return SECONDS_AFTER_LIMIT;
    return min_u64(FEWEST_SECONDS + REPLAYS * (uint64_t)clock() / CLOCKS_PER_SEC, MOST_SECONDS);
}

/* If the program has just read the value, that read shows which pointer it went through. */
static Location at_recent_read(Past *past, Location location)
{
    const AddressRange place = {location.place, location.place + location.size};
    for (uint64_t back = 1; location.in_memory && back <= min_u64(RECENT_READ, location.moment);
         back++) {
        const Executed *executed = past_executed(past, location.moment - back);
        if (!executed || executed->thread != location.thread || executed->traps ||
            ranges_overlap(executed->stored, place))
            break;
        if (ranges_overlap(executed->loaded, place)) {
            location.moment -= back;
            break;
        }
    }
    return location;
}

static void explain_value(Explanation *explanation, const Task *task)
{
    const Slice slice = slice_from_location(
        explanation->past, at_recent_read(explanation->past, task->location), FOLLOW_BAD_VALUE);
    explanation->is_about_number = task->is_number;
    describe_value(explanation, &slice);
}

static void explain_finding(Explanation *explanation, const Finding *finding)
{
    /* Once control has gone astray, a crash can be of any kind, and its values mean nothing. */
    if (finding->kind != FINDING_LIMIT && (describe_running_off_end(explanation, finding) ||
                                           describe_bad_long_jump(explanation, finding)))
        return;
    if (finding->has_address && finding->address == finding->pc)
        explain_bad_jump(explanation, finding);
    else
        explainers[finding->kind](explanation, finding);
}

static char *search(void *context)
{
    const Task *task = context;
    const Finding *finding = task->finding;
    Machine *machine = task->debugger->machine;
    time_limit_start(task->debugger, task->seconds);
    Explanation explanation = {.signal = machine->outcome.code};
    explanation.past = past_open(task->debugger);
    /* Only its last few iterations matter to a loop or a recursion. */
    if (!finding || (finding->kind != FINDING_LIMIT && finding->kind != FINDING_STACK_OVERFLOW))
        epochs_start(explanation.past);
    if (finding && finding->kind != FINDING_STACK_OVERFLOW)
        checked_replay_prepare(explanation.past);
    if (!finding)
        explain_value(&explanation, task);
    else
        explain_finding(&explanation, finding);

    const SearchLimit limit =
        task->debugger->is_out_of_time ? SEARCH_LIMIT_TIME : explanation.past->limit;
    if (limit == SEARCH_LIMIT_TIME || (limit == SEARCH_LIMIT_DIVERGED && !explanation.steps))
        describe_search_limit(
            &explanation, &(Site){explanation.past->end, .thread = finding ? finding->thread : 0},
            limit);
    else if (finding && (finding->kind != FINDING_STACK_OVERFLOW || explanation.headline.text[0]))
        describe_earlier_error(&explanation, finding);
    if (finding && finding->kind != FINDING_LIMIT && limit != SEARCH_LIMIT_TIME)
        describe_suspect_statements(&explanation, finding->instructions);
    if (finding && !explanation.failed_call.text[0])
        describe_idle_statement(&explanation);

    Finding *result = finding_create(FINDING_ABORT);
    if (finding && limit != SEARCH_LIMIT_TIME)
        result->backtrace = corrected_rows(explanation.past, finding);
    epochs_stop(explanation.past);
    finding_message(result, "%s", explanation.headline.text);
    result->origin = explanation_finish(&explanation);
    return json_dumps(finding_to_json(result), JSON_COMPACT);
}

static char *search_for_exit(void *context)
{
    const Task *task = context;
    const int status = task->debugger->machine->outcome.code;
    time_limit_start(task->debugger, task->seconds);
    const Finding *finding = explain_exit(past_open(task->debugger), status);
    return finding ? json_dumps(finding_to_json(finding), JSON_COMPACT) : NULL;
}

/* NULL if the copy could not be made or did not finish. */
static Finding *run_task(char *(*function)(void *context), Task *task)
{
    task->debugger->interrupted = false;
    task->seconds = seconds_for(task->finding);
    char *text = arrlenu(task->debugger->checkpoints)
                     ? worker_finish(worker_begin(function, task), &task->debugger->interrupted,
                                     task->notice)
                     : NULL;
    json_t *object = text ? json_loads(text, 0, NULL) : NULL;
    Finding *result = object ? finding_from_json(object) : NULL;
    json_decref(object);
    free(text);
    return result;
}

Finding *origin_pending_finding(const Machine *machine)
{
    Finding *const *list = findings_list(machine->findings);
    const Outcome outcome = machine->outcome;
    /* A run that the user has stopped is to end at once. */
    if (outcome.kind == OUTCOME_RUNNING || (outcome.kind == OUTCOME_LIMIT && outcome.code))
        return NULL;
    for (size_t i = arrlenu(list); i-- > 0;) {
        Finding *finding = list[i];
        if (finding->severity == SEVERITY_NOTE && finding->kind == FINDING_LIMIT && i &&
            list[i - 1]->kind == FINDING_LIMIT)
            continue;
        /* A program may exit from its own handler for a fault. */
        if (outcome.kind != OUTCOME_CRASH && outcome.kind != OUTCOME_LIMIT &&
            (outcome.kind != OUTCOME_EXIT || finding->severity != SEVERITY_ERROR))
            return NULL;
        if (finding->kind == FINDING_STACK_OVERFLOW && !may_overflow_have_cause(machine, finding))
            return NULL;
        /* An instruction that the core lacks is its own cause. BTI is no such lack. */
        const bool lacks_feature =
            finding->feature && finding->kind != FINDING_RETURN_CORRUPTED &&
            strcmp(finding->feature, "BTI") != 0 &&
            symbols_content_at(machine->symbols, finding->pc) != CONTENT_DATA;
        return explainers[finding->kind] && finding->instructions && finding->thread &&
                       !finding->origin && !finding->process && !lacks_feature &&
                       !finding->consequence
                   ? finding
                   : NULL;
    }
    return NULL;
}

void origin_explain(Debugger *debugger, Finding *finding, const DelayNotice *notice)
{
    Finding *result = run_task(search, &(Task){debugger, finding, .notice = notice});
    if (!result) {
        if (finding->kind != FINDING_LIMIT && finding->kind != FINDING_STACK_OVERFLOW)
            finding_note(finding, "the run's past could not be searched for a cause");
        return;
    }
    finding->instructions = 0; /* once is enough */
    finding->origin = result->origin;
    result->origin = NULL;
    correct_backtrace(finding, &result->backtrace);
    if (result->message[0]) {
        if (!strstr(result->message, finding->message))
            arrins(finding->notes, 0, alloc_string(finding->message));
        finding_message(finding, "%s", result->message);
        if (finding->kind == FINDING_STACK_OVERFLOW)
            finding_help(finding, "a larger stack would overflow too");
    }
    finding_free(result);
}

void origin_explain_exit(Debugger *debugger)
{
    Machine *machine = debugger->machine;
    if (!exit_has_cause(machine) || findings_first_of(machine->findings, FINDING_ABORT))
        return;
    Finding *finding = run_task(search_for_exit, &(Task){.debugger = debugger});
    if (finding)
        findings_add(machine, finding);
}

Finding *origin_of_value(Debugger *debugger, Scope *scope, const Value *value)
{
    const uint64_t size = value->type->size;
    if (!scope->failed && (!scope->thread || !size || size > sizeof(uint64_t)))
        scope_fail(scope, "only a pointer or a number of up to 8 bytes can be followed");
    const bool has_place = value->in_memory || value->home;
    if (!scope->failed && !has_place)
        scope_fail(scope, "that value is not in memory, nor in a register of the innermost frame");
    if (scope->failed || !has_place)
        return NULL;
    const Location location = {value->in_memory,
                               value->in_memory ? value->address : value->home->offset, size,
                               scope->thread->id, debugger->machine->instructions};
    Finding *result =
        run_task(search, &(Task){debugger, NULL, location,
                                 .is_number = value->type->kind != TYPE_POINTER && !value->home});
    if (!result)
        scope_fail(scope, "the run's past could not be searched");
    return result;
}
