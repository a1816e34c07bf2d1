/* The search finds the rows in its copy of the process, and the finding then takes them over. */
#include "core/debug/origin/causes/crash_place.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/moved_code.h"

Backtrace corrected_rows(Past *past, const Finding *finding)
{
    Backtrace rows = {0};
    Site site = finding->kind != FINDING_LIMIT && finding->kind != FINDING_STACK_OVERFLOW
                    ? site_at(past, finding->instructions, 0)
                    : (Site){0};
    if (!site.chain.frames || site.thread != finding->thread || !site_has_own_frame(&site))
        return rows;
    if (site_may_have_moved(&site) && site.chain.frames[0].pc == finding->pc) {
        const Statement given = statement_of_row(&site, 0);
        site = site_on_statement(
            &site, (Statement[]){statement_before_merging(past, site.moment, &given)});
    }
    const GuestAddr pc = site.chain.frames[site.library_calls].pc;
    for (size_t i = 0; site.line == LINE_EXACT && i < arrlenu(site.backtrace.frames); i++) {
        const BacktraceFrame *row = &site.backtrace.frames[i];
        if (row->pc == pc || (site.tail_pc && row->pc == site.tail_pc))
            backtrace_append(&rows, *row);
    }
    return rows;
}

void correct_backtrace(Finding *finding, const Backtrace *corrected)
{
    Backtrace *backtrace = &finding->backtrace;
    size_t first = 0;
    while (corrected->frames && first < arrlenu(backtrace->frames) &&
           backtrace->frames[first].pc != arrlast(corrected->frames).pc)
        first++;
    if (!corrected->frames || first == arrlenu(backtrace->frames) ||
        backtrace->frames[first].cycle || backtrace->frames[first].interrupted)
        return;
    const char *old = backtrace->frames[first].place.function;
    const char *now = corrected->frames[0].place.function;
    const size_t kept =
        old ? strlen(finding->message) - min_u64(strlen(old), strlen(finding->message)) : 0;
    if (old && now && kept && finding->message[kept - 1] == ' ' &&
        strcmp(finding->message + kept, old) == 0)
        finding_message(finding, "%s", phrase("%.*s%s", (int)kept, finding->message, now).text);
    while (backtrace->frames[first].place.inlined && first + 1 < arrlenu(backtrace->frames))
        backtrace_remove(backtrace, first);
    const BacktraceFrame real = backtrace->frames[first];
    backtrace_remove(backtrace, first);
    for (size_t i = 0; i < arrlenu(corrected->frames); i++) {
        BacktraceFrame row =
            i + 1 < arrlenu(corrected->frames)
                ? (BacktraceFrame){corrected->frames[i].pc,
                                   .repeat = real.pc == corrected->frames[i].pc ? real.repeat : 1}
                : real;
        row.place = corrected->frames[i].place;
        backtrace_append(backtrace, row);
        row = arrpop(backtrace->frames);
        arrins(backtrace->frames, first + i, row);
    }
}
