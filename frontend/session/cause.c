/* Looks for a finding's cause. After a long run that is slow, so a crash is announced first. */
#include "frontend/session/cause.h"

#include "core/base/alloc.h"
#include "core/debug/origin/origin.h"
#include "frontend/output/text.h"
#include "frontend/process/console.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* A count and not a time, so that the same run always prints the same. */
    LONG_RUN_INSTRUCTIONS = 1 << 26
};

static void announce(const Finding *finding)
{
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

void cause_find(Debugger *debugger)
{
    const Machine *machine = debugger_machine(debugger);
    Finding *finding = origin_pending_finding(machine);
    if (finding) {
        if (machine->instructions >= LONG_RUN_INSTRUCTIONS && finding->kind != FINDING_LIMIT)
            announce(finding);
        origin_explain(debugger, finding);
    }
    origin_explain_exit(debugger);
}
