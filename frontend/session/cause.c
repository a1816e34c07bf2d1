/* Looks for a finding's cause. That can be slow, so a crash is then announced first. */
#include "frontend/session/cause.h"

#include "core/base/alloc.h"
#include "core/debug/origin/origin.h"
#include "frontend/output/text.h"
#include "frontend/process/console.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A count and not a time, so that the same run always writes the same to a log. */
    LONG_RUN_INSTRUCTIONS = 1 << 26
};

static void announce(const void *context)
{
    const Finding *finding = context;
    char *text = NULL;
    size_t size = 0;
    const TextOutput out = {alloc_stream(&text, &size), .colour = console_has_colour()};
    const BacktraceFrame *frame = finding->backtrace.frames;
    text_print(&out, STYLE_FAINT, "faultline: %s, at %s; looking for the cause", finding->message,
               frame ? phrase_line(frame).text : phrase_hex(finding->pc).text);
    text_end_line(&out);
    alloc_stream_end(out.stream);
    console_write(text, size);
    free(text);
}

static void explain(Debugger *debugger, Finding *finding)
{
    const bool is_crash = finding->kind != FINDING_LIMIT;
    const bool is_long = debugger_machine(debugger)->instructions >= LONG_RUN_INSTRUCTIONS;
    if (is_crash && is_long)
        announce(finding);
    const bool is_awaited = is_crash && !is_long && isatty(console_descriptor());
    origin_explain(debugger, finding, is_awaited ? &(DelayNotice){announce, finding} : NULL);
}

void cause_find(Debugger *debugger)
{
    Finding *finding = origin_pending_finding(debugger_machine(debugger));
    if (finding)
        explain(debugger, finding);
    origin_explain_exit(debugger);
}
