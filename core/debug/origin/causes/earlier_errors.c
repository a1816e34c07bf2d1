/*
 * A use after free or of an unset value often does its harm through a decision, and then lies on no
 * trail of data to the crash. The memory checks find such errors, and the past confirms each.
 */
#include "core/debug/origin/causes/earlier_errors.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/causes.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/summary.h"
#include "core/debug/origin/causes/violations.h"
#include "core/debug/origin/history/checked_replay.h"

#include <inttypes.h>
#include <string.h>

enum {
    LONGEST_CALL = 1 << 22, /* of a string function, which the checks report at its entry */
    /* Some programs read unset parts of a table on purpose, as zlib does, and then do so often. */
    MOST_UNSET_READS = 100,
    MOST_STEPS = 6,
    COMPARED_CALLS = 5, /* enough to reach past an allocator's wrappers */
};

/* Describes one error from scratch. Its first step must be able to stand alone. */
typedef bool ErrorExplainer(Explanation *explanation, const MemoryError *error);

static const DataNode *find_load(Past *past, GuestAddr address)
{
    const DataFlow *flow = past_flow(past);
    for (const DataNode *node = flow->nodes; node < flow->nodes + flow->node_count; node++) {
        if (node->op == DATA_LOAD && address - node->place < node->size)
            return node;
    }
    return NULL;
}

static bool explain_bad_access(Explanation *explanation, const MemoryError *error)
{
    Past *past = explanation->past;
    const WatchedRange byte = {error->address, error->address + 1, ACCESS_READ | ACCESS_WRITE};
    uint64_t moment;
    if (!find_first_access(past, byte, error->moment,
                           min_u64(error->moment + LONGEST_CALL, past->end), &moment) ||
        !past_go(past, moment))
        return false;
    const DataNode *load = find_load(past, error->address);
    /* Hash functions read the whole word that holds a key's last byte, and mask the rest. */
    if (load && load->place < error->address && load->place % load->size == 0)
        return false;
    SliceStep access = {load ? STEP_LOAD : STEP_STORE, site_here(past, 0), error->address,
                        .size = 1};
    const AccessCheck check = check_access(past, &access);
    if (check.violation == VIOLATION_NONE)
        return false;
    if (!load)
        access.site = site_of_store(past, access, (Phrase){""});
    explanation->headline = phrase("%s %s %s", site_actor(&access.site).text,
                                   load ? "read" : "wrote", phrase_violation(&access, &check).text);
    explanation_add(explanation, &access.site, "%s, at %s", explanation->headline.text,
                    site_line(&access.site).text);
    describe_violation(explanation, &access, &check);
    return true;
}

static bool explain_bad_free(Explanation *explanation, const MemoryError *error)
{
    const Site site = site_at(explanation->past, error->moment + 1, 0);
    if (!describe_bad_release(explanation, &site))
        return false;
    explanation_add(explanation, &site, "%s", explanation->headline.text);
    const WeightedStep lead = arrpop(explanation->steps);
    arrins(explanation->steps, 0, lead);
    return true;
}

static bool explain_unset_value(Explanation *explanation, const MemoryError *error)
{
    Past *past = explanation->past;
    const WatchedRange byte = {error->address, error->address + 1, ACCESS_READ};
    uint64_t moment;
    const bool is_found = find_last_access(past, byte, error->moment + 1, &moment);
    const DataNode *node =
        is_found && past_go(past, moment) ? find_load(past, error->address) : NULL;
    const Slice slice = node ? slice_from_node(past, node, FOLLOW_BAD_VALUE) : (Slice){0};
    const SliceStep *load = slice.steps;
    /* Code that scans text often looks a character past its end, and comes to no harm. */
    if (!load || load->kind != STEP_LOAD || !site_is_in_program(&load->site) ||
        (load->size == 1 && (load->name.text[0] == '*' || strchr(load->name.text, '['))) ||
        (error->count > MOST_UNSET_READS &&
         variable_at(past, load->address, load->site.moment).kind == OBJECT_NONE) ||
        !describe_if_misused(explanation, &slice) ||
        explanation->steps[0].origin.instructions != load->site.moment)
        return false;
    explanation->steps[0].origin.text =
        alloc_printf("%s read %s at %s", site_actor(&load->site).text, phrase_read_place(load).text,
                     site_line(&load->site).text);
    return true;
}

static ErrorExplainer *const explainers[FINDING_KIND_COUNT] = {
    [FINDING_HEAP_OVERFLOW] = explain_bad_access,  [FINDING_USE_AFTER_FREE] = explain_bad_access,
    [FINDING_OUT_OF_BOUNDS] = explain_bad_access,  [FINDING_BAD_FREE] = explain_bad_free,
    [FINDING_UNINITIALISED] = explain_unset_value,
};

static bool is_from_same_calls(const OriginStep *one, const OriginStep *other)
{
    const size_t count = min_u64(arrlenu(one->backtrace.frames), COMPARED_CALLS);
    bool is_same = count && count == min_u64(arrlenu(other->backtrace.frames), COMPARED_CALLS);
    for (size_t i = 0; is_same && i < count; i++)
        is_same = one->backtrace.frames[i].pc == other->backtrace.frames[i].pc;
    return is_same;
}

/* Two accounts of one mistake both tell where its object was made, freed or misused. */
static bool share_a_step(const Explanation *one, const Explanation *other)
{
    for (size_t i = 0; i < arrlenu(one->steps); i++) {
        const OriginStep *step = &one->steps[i].origin;
        for (size_t j = 0; j < arrlenu(other->steps); j++) {
            if (is_from_same_calls(step, &other->steps[j].origin) ||
                (strstr(step->text, " is declared at ") &&
                 strcmp(step->text, other->steps[j].origin.text) == 0))
                return true;
        }
    }
    return false;
}

static bool is_on_new_line(const Explanation *trail, const OriginStep *step)
{
    const BacktraceFrame *frame = backtrace_blamed_frame(&step->backtrace, false);
    return frame && !explanation_mentions(trail, phrase_line(frame).text);
}

/*
 * Two errors on one object are usually one mistake. But an unset value may be the cause or the
 * effect of a bad access, another element may have been left unset too, and a freed block may first
 * have been reached by another way.
 */
static bool is_same_mistake(const Explanation *trail, const Explanation *earlier, FindingKind kind)
{
    const OriginStep *first = &earlier->steps[0].origin;
    bool is_other =
        trail->has_unset_value != earlier->has_unset_value ||
        (kind == FINDING_UNINITIALISED && strchr(first->text, '[') && is_on_new_line(trail, first));
    for (size_t i = 1; kind == FINDING_USE_AFTER_FREE && i < arrlenu(earlier->steps); i++)
        is_other |= is_on_new_line(trail, &earlier->steps[i].origin);
    return trail->has_misuse && share_a_step(trail, earlier) && !is_other;
}

static bool has_step_at(const Explanation *explanation, uint64_t moment)
{
    bool found = false;
    for (size_t i = 0; i < arrlenu(explanation->steps); i++)
        found |= explanation->steps[i].origin.instructions == moment;
    return found;
}

/* The search has not shown that the error led to the crash, so the steps do not say so. */
static void append(Explanation *explanation, Explanation *earlier, const Finding *finding)
{
    explanation_shorten(earlier, 0, MOST_STEPS);
    OriginStep *first = &earlier->steps[0].origin;
    first->text = alloc_printf("also, %" PRIu64 " instructions before the %s, %s",
                               explanation->past->end - first->instructions,
                               finding->kind == FINDING_LIMIT ? "limit" : "crash", first->text);
    for (size_t i = 0; i < arrlenu(earlier->steps); i++) {
        const uint64_t moment = earlier->steps[i].origin.instructions;
        if (moment == first->instructions || !has_step_at(explanation, moment))
            arrput(explanation->appendix, earlier->steps[i].origin);
    }
    while (arrlenu(explanation->appendix) && announces_steps(&arrlast(explanation->appendix)))
        (void)arrpop(explanation->appendix);
}

/*
 * What follows a bad access is often its effect. An unset value that was used before it may be its
 * cause, or else one that the program has always lived with, so both are told.
 */
void describe_earlier_error(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    const bool is_unexplained = !explanation->steps && finding->kind != FINDING_LIMIT &&
                                heap_call_at(past, (Site[]){site_at(past, past->end - 1, 0)});
    MemoryError *errors =
        explanation->has_failure ? NULL : checked_replay_errors(past, is_unexplained);
    const Explanation trail = *explanation;
    const char *effect = trail.headline.text[0] ? trail.headline.text : finding->message;
    bool has_unset_value = false;
    for (const MemoryError *error = errors; error < errors + arrlenu(errors); error++) {
        Explanation earlier = {.past = past};
        const bool is_unset = error->kind == FINDING_UNINITIALISED;
        past->side_searches = 0;
        if (!explainers[error->kind] || (is_unset && has_unset_value) ||
            !explainers[error->kind](&earlier, error))
            continue;
        if (is_same_mistake(&trail, &earlier, error->kind))
            break;
        append(explanation, &earlier, finding);
        if (!explanation->stale_read.thread)
            explanation->stale_read = earlier.stale_read;
        if (!trail.has_misuse && !strstr(effect, ", after "))
            explanation->headline = phrase("%s, after %s", effect, earlier.headline.text);
        if (!is_unset || trail.has_misuse)
            break;
        has_unset_value = true;
    }
    arrfree(errors);
}
