#include "core/machine/findings/findings.h"

#include "core/base/containers.h"
#include "core/explain/report/json.h"

#include <criterion/criterion.h>

static Finding *found(FindingKind kind, GuestAddr pc, const char *caller)
{
    Finding *finding = finding_create(kind);
    finding->pc = pc;
    backtrace_append(&finding->backtrace,
                     (BacktraceFrame){pc, {.function = "memcpy"}, .repeat = 1});
    backtrace_append(&finding->backtrace, (BacktraceFrame){8, {.function = caller}, .repeat = 1});
    return finding;
}

Test(findings, an_error_does_not_hide_behind_a_warning_from_its_pc)
{
    Findings *findings = findings_create();
    Finding *warning = found(FINDING_UNALIGNED_ACCESS, 4, "f");
    warning->severity = SEVERITY_WARNING;
    findings_record(findings, NULL, warning);
    findings_record(findings, NULL, found(FINDING_UNALIGNED_ACCESS, 4, "f"));
    cr_assert_eq(report_status((Outcome){OUTCOME_EXIT, 0}, findings), STATUS_ERROR_FINDING);
    findings_destroy(findings);
}

Test(findings, allowing_one_caller_does_not_allow_the_next)
{
    FindingPolicy policy = {0};
    arrput(policy.allowed, ((AllowRule){FINDING_UNMAPPED_READ, "probe"}));
    Findings *findings = findings_create();
    findings_record(findings, &policy, found(FINDING_UNMAPPED_READ, 4, "probe(int)"));
    cr_assert_eq(arrlenu(findings_list(findings)), 0);
    cr_assert_not(findings_count_repeat(findings, FINDING_UNMAPPED_READ, 4));
    findings_record(findings, &policy, found(FINDING_UNMAPPED_READ, 4, "probe_all"));
    cr_assert(findings_count_repeat(findings, FINDING_UNMAPPED_READ, 4));
    cr_assert_eq(findings_list(findings)[0]->count, 2);
    findings_destroy(findings);
    arrfree(policy.allowed);
}

Test(findings, a_finding_survives_json)
{
    Finding *finding = found(FINDING_PROTECTION, UINT64_MAX, "f");
    finding_message(finding, "the cause");
    finding_note(finding, "a fact");
    finding_help(finding, "a cure");
    finding->has_address = true;
    finding->backtrace.inexact = true;
    finding->backtrace.frames[1].cycle = 2;
    json_t *first = finding_to_json(finding);
    Finding *copy = finding_from_json(first);
    json_t *second = finding_to_json(copy);
    cr_assert(json_equal(first, second));

    json_object_set_new(first, "kind", json_string("from-the-future"));
    cr_assert_null(finding_from_json(first));
    json_decref(first);
    json_decref(second);
    finding_free(finding);
    finding_free(copy);
}
