/* The table of the kinds of finding, and the building of one finding. */
#include "core/machine/findings/finding.h"

#include "core/base/containers.h"

#include <strings.h>

const FindingKindInfo finding_kinds[FINDING_KIND_COUNT] = {
    [FINDING_STACK_OVERFLOW] = {"stack-overflow", SEVERITY_ERROR, FOLD_BY_MESSAGE},
    [FINDING_STACK_BUDGET] = {"stack-budget", SEVERITY_ERROR, FOLD_BY_MESSAGE},
    [FINDING_UNMAPPED_READ] = {"unmapped-read", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_UNMAPPED_WRITE] = {"unmapped-write", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_UNMAPPED_FETCH] = {"unmapped-fetch", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_PROTECTION] = {"protection", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_UNDEFINED_INSTRUCTION] = {"undefined-instruction", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_UNALIGNED_ACCESS] = {"unaligned-access", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_SP_ALIGNMENT] = {"sp-alignment", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_TLS_LAYOUT] = {"tls-layout", SEVERITY_ERROR, FOLD_BY_MESSAGE},
    [FINDING_RETURN_CORRUPTED] = {"return-corrupted", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_BAD_CFI] = {"bad-cfi", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_FRAME_POINTER] = {"frame-pointer", SEVERITY_WARNING, FOLD_BY_PC},
    [FINDING_ABORT] = {"abort", SEVERITY_ERROR, FOLD_NEVER},
    [FINDING_DEADLOCK] = {"deadlock", SEVERITY_ERROR, FOLD_NEVER},
    [FINDING_LIMIT] = {"limit", SEVERITY_ERROR, FOLD_NEVER},
    [FINDING_UNIMPLEMENTED] = {"unimplemented", SEVERITY_WARNING, FOLD_BY_MESSAGE},
    [FINDING_BAD_REQUEST] = {"bad-request", SEVERITY_WARNING, FOLD_BY_MESSAGE},
    [FINDING_UNMET_EXPECT] = {"unmet-expect", SEVERITY_ERROR, FOLD_NEVER},
    [FINDING_GPU_MISUSE] = {"gpu-misuse", SEVERITY_WARNING, FOLD_BY_MESSAGE},
    [FINDING_STALE_CACHE] = {"stale-cache", SEVERITY_ERROR, FOLD_BY_MESSAGE},
    [FINDING_CONSOLE_LIMIT] = {"console-limit", SEVERITY_WARNING, FOLD_BY_MESSAGE},
    [FINDING_FAILED_TEST] = {"failed-test", SEVERITY_ERROR, FOLD_BY_MESSAGE},
    [FINDING_FRAME_BUDGET] = {"frame-budget", SEVERITY_ERROR, FOLD_NEVER},
    [FINDING_HEAP_OVERFLOW] = {"heap-overflow", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_USE_AFTER_FREE] = {"use-after-free", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_BAD_FREE] = {"bad-free", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_OVERLAPPING_COPY] = {"overlapping-copy", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_OUT_OF_BOUNDS] = {"out-of-bounds", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_LEAK] = {"leak", SEVERITY_ERROR, FOLD_NEVER},
    [FINDING_UNINITIALISED] = {"uninitialised", SEVERITY_ERROR, FOLD_BY_MESSAGE},
    [FINDING_DATA_RACE] = {"data-race", SEVERITY_ERROR, FOLD_NEVER},
    [FINDING_CLOBBERED_REGISTER] = {"clobbered-register", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_ARITHMETIC] = {"arithmetic", SEVERITY_ERROR, FOLD_BY_PC},
    [FINDING_REFUSED_MAPPING] = {"refused-mapping", SEVERITY_WARNING, FOLD_BY_MESSAGE},
    [FINDING_PAGE_ALIGNMENT] = {"page-alignment", SEVERITY_ERROR, FOLD_BY_MESSAGE},
    [FINDING_LOCK_ORDER] = {"lock-order", SEVERITY_ERROR, FOLD_BY_MESSAGE},
};

const char *const severity_names[SEVERITY_COUNT] = {"note", "warning", "error"};

Finding *finding_create(FindingKind kind)
{
    Finding *finding = NEW(Finding);
    finding->kind = kind;
    finding->severity = finding_kinds[kind].severity;
    finding->message = alloc_string("");
    finding->count = 1;
    return finding;
}

void finding_free(Finding *finding)
{
    if (!finding)
        return;
    for (size_t i = 0; i < arrlenu(finding->notes); i++)
        free(finding->notes[i]);
    arrfree(finding->notes);
    for (size_t i = 0; i < arrlenu(finding->origin); i++) {
        free(finding->origin[i].text);
        backtrace_free(&finding->origin[i].backtrace);
    }
    arrfree(finding->origin);
    backtrace_free(&finding->backtrace);
    free(finding->message);
    free(finding->instruction);
    free(finding->feature);
    free(finding->help);
    free(finding);
}

static void replace(char **field, char *text)
{
    free(*field);
    *field = text;
}

void finding_vmessage(Finding *finding, const char *format, va_list arguments)
{
    replace(&finding->message, alloc_vprintf(format, arguments));
}

void finding_message(Finding *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    finding_vmessage(finding, format, arguments);
    va_end(arguments);
}

void finding_help(Finding *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    replace(&finding->help, alloc_vprintf(format, arguments));
    va_end(arguments);
}

void finding_note(Finding *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *note = alloc_vprintf(format, arguments);
    va_end(arguments);
    arrput(finding->notes, note);
}

FindingKind finding_kind_named(const char *name)
{
    FindingKind kind = 0;
    while (kind < FINDING_KIND_COUNT && strcasecmp(finding_kinds[kind].name, name) != 0)
        kind++;
    return kind;
}

Severity severity_named(const char *name)
{
    Severity severity = 0;
    while (severity < SEVERITY_COUNT && strcasecmp(severity_names[severity], name) != 0)
        severity++;
    return severity;
}
