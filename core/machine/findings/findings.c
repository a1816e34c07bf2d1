/* Applies --allow and --deny to findings, folds repeats, and bounds their number. */
#include "core/machine/findings/findings.h"

#include "core/base/containers.h"

#include <inttypes.h>

/* Past this many remembered, a guest cannot make the maps grow further. */
enum {
    MAX_REMEMBERED = 1 << 16
};

/* What became of an earlier finding, for its repeats to join. */
typedef struct Earlier {
    Finding *listed; /* NULL if it was allowed or over the bound */
} Earlier;

typedef struct EarlierByPc {
    GuestAddr key;
    Earlier value;
} EarlierByPc;

typedef struct EarlierByText {
    char *key;
    Earlier value;
} EarlierByText;

struct Findings {
    Finding **list;
    EarlierByPc *by_pc[FINDING_KIND_COUNT];
    EarlierByText *by_message;
    unsigned listed[FINDING_KIND_COUNT][SEVERITY_COUNT];
    uint64_t omitted;
    Finding *latest_unlisted;
    bool latest_was_omitted;
};

Findings *findings_create(void)
{
    return NEW(Findings);
}

void findings_forget_places(Findings *findings)
{
    for (size_t kind = 0; kind < FINDING_KIND_COUNT; kind++)
        hmfree(findings->by_pc[kind]);
}

void findings_clear(Findings *findings)
{
    for (size_t i = 0; i < arrlenu(findings->list); i++)
        finding_free(findings->list[i]);
    arrfree(findings->list);
    findings_forget_places(findings);
    shfree(findings->by_message);
    finding_free(findings->latest_unlisted);
    *findings = (Findings){0};
}

Finding **findings_take_all(Findings *findings)
{
    Finding **list = findings->list;
    findings->list = NULL;
    findings_clear(findings);
    return list;
}

void findings_destroy(Findings *findings)
{
    if (findings)
        findings_clear(findings);
    free(findings);
}

static Earlier *earlier_by_pc(Findings *findings, const Finding *finding)
{
    const GuestAddr pc = finding->identity ?: finding->pc;
    EarlierByPc **map = &findings->by_pc[finding->kind];
    if (hmgeti(*map, pc) < 0) {
        if (hmlenu(*map) >= MAX_REMEMBERED)
            return NULL;
        hmput(*map, pc, (Earlier){0});
    }
    return &hmgetp(*map, pc)->value;
}

static char *message_key(Findings *findings, FindingKind kind, GuestAddr place, const char *message)
{
    if (!findings->by_message)
        sh_new_strdup(findings->by_message);
    return alloc_printf("%d %" PRIx64 " %s", kind, place, message);
}

static Earlier *earlier_by_message(Findings *findings, const Finding *finding)
{
    const bool by_message = finding_kinds[finding->kind].folding == FOLD_BY_MESSAGE;
    const GuestAddr place = by_message ? finding->identity : finding->pc;
    char *key = message_key(findings, finding->kind, place, finding->message);
    if (shgeti(findings->by_message, key) < 0 && shlenu(findings->by_message) < MAX_REMEMBERED)
        shput(findings->by_message, key, (Earlier){0});
    EarlierByText *entry = shgetp_null(findings->by_message, key);
    free(key);
    return entry ? &entry->value : NULL;
}

/* NULL if repeats of it are not looked for. Another process's PC alone says nothing. */
static Earlier *earlier_like(Findings *findings, const Finding *finding)
{
    Folding folding = finding_kinds[finding->kind].folding;
    if (finding->process || folding == FOLD_BY_MESSAGE)
        return earlier_by_message(findings, finding);
    return folding == FOLD_BY_PC ? earlier_by_pc(findings, finding) : NULL;
}

typedef enum Verdict {
    NOT_ALLOWED,
    ALLOWED,
    ALLOWED_UNDER_CALLER,
} Verdict;

static Verdict apply_policy(const FindingPolicy *policy, const Finding *finding)
{
    const Backtrace *backtrace = &finding->backtrace;
    Verdict verdict = NOT_ALLOWED;
    for (size_t i = 0; policy && i < arrlenu(policy->allowed); i++) {
        const char *function = policy->allowed[i].function;
        if (policy->allowed[i].kind != finding->kind)
            continue;
        if (!function || (backtrace->frames && frame_is_in_function(backtrace->frames, function)))
            return ALLOWED;
        if (backtrace_has_function(backtrace, function))
            verdict = ALLOWED_UNDER_CALLER;
    }
    return verdict;
}

static void set_latest_unlisted(Findings *findings, Finding *finding, bool omitted)
{
    finding_free(findings->latest_unlisted);
    findings->latest_unlisted = finding;
    findings->latest_was_omitted = omitted;
    findings->omitted += omitted;
}

void findings_record(Findings *findings, const FindingPolicy *policy, Finding *finding)
{
    if (policy && policy->denied[finding->kind])
        finding->severity = SEVERITY_ERROR;
    set_latest_unlisted(findings, NULL, false);

    /* What is allowed only under one caller must be looked at again under the next. */
    Verdict verdict = apply_policy(policy, finding);
    Earlier *earlier = verdict == ALLOWED_UNDER_CALLER ? NULL : earlier_like(findings, finding);
    if (verdict != NOT_ALLOWED) {
        set_latest_unlisted(findings, finding, false);
    } else if (earlier && earlier->listed && earlier->listed->severity >= finding->severity) {
        earlier->listed->count += finding->count;
        finding_free(finding);
    } else if (findings->listed[finding->kind][finding->severity] >= MAX_FINDINGS_ALIKE) {
        set_latest_unlisted(findings, finding, true);
    } else {
        findings->listed[finding->kind][finding->severity]++;
        arrput(findings->list, finding);
        if (earlier)
            earlier->listed = finding;
    }
}

bool findings_count_repeat(Findings *findings, FindingKind kind, GuestAddr pc)
{
    const EarlierByPc *entry = hmgetp_null(findings->by_pc[kind], pc);
    if (entry && entry->value.listed)
        entry->value.listed->count++;
    if (entry)
        return true;
    if (findings->listed[kind][SEVERITY_ERROR] < MAX_FINDINGS_ALIKE)
        return false;
    /* Remembered, so that each place counts once among those left out. */
    if (earlier_by_pc(findings, &(Finding){.kind = kind, .pc = pc}))
        findings->omitted++;
    return true;
}

bool findings_count_repeated_text(Findings *findings, FindingKind kind, const char *message)
{
    char *key = message_key(findings, kind, 0, message);
    const EarlierByText *entry = shgetp_null(findings->by_message, key);
    free(key);
    if (entry && entry->value.listed)
        entry->value.listed->count++;
    return entry != NULL;
}

void findings_keep_latest(Findings *findings)
{
    if (!findings->latest_unlisted)
        return;
    arrput(findings->list, findings->latest_unlisted);
    findings->omitted -= findings->latest_was_omitted;
    findings->latest_unlisted = NULL;
}

Finding *const *findings_list(const Findings *findings)
{
    return findings->list;
}

const Finding *findings_first_of(const Findings *findings, FindingKind kind)
{
    for (size_t i = 0; i < arrlenu(findings->list); i++) {
        if (findings->list[i]->kind == kind)
            return findings->list[i];
    }
    return NULL;
}

uint64_t findings_omitted(const Findings *findings)
{
    return findings->omitted;
}
