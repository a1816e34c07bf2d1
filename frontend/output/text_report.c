/* Findings, one after another. */
#include "frontend/output/text.h"

#include "core/base/containers.h"
#include "core/program/symbols/source.h"

#include <inttypes.h>
#include <string.h>

enum {
    ERROR_ROWS = 40,
    WARNING_ROWS = 8,
    LONGEST_SOURCE_LINE = 160,
    /* After this many, findings get their first two lines; the last one is always in full. */
    FINDINGS_IN_FULL = 10,
    CONSEQUENCES_SHOWN = 3,
};

static const Style severity_styles[SEVERITY_COUNT] = {STYLE_ADVICE, STYLE_WARNING, STYLE_ERROR};

static void print_headline(const TextOutput *out, const Finding *finding)
{
    text_print(out, severity_styles[finding->severity], "%s[%s]", severity_names[finding->severity],
               finding_kinds[finding->kind].name);
    text_print(out, STYLE_STRONG, ": ");
    text_sentence(out, STYLE_STRONG, finding->message);
    if (finding->count > 1)
        text_print(out, STYLE_PLAIN, " (%s times)", grouped(finding->count).text);
    text_end_line(out);
}

static void print_place(const TextOutput *out, const Finding *finding)
{
    const BacktraceFrame *frame = finding->backtrace.frames;
    if (!frame && !finding->pc)
        return;
    text_print(out, STYLE_FRAME, "  --> ");
    if (frame && (frame->place.line || frame->place.module))
        text_print(out, STYLE_PLAIN, "%s   ", phrase_line(frame).text);
    text_print(out, STYLE_PLAIN, "%s", phrase_hex(finding->pc).text);
    if (finding->instruction)
        text_print(out, STYLE_PLAIN, "  %s", finding->instruction);
    if (finding->thread > 1)
        text_print(out, STYLE_PLAIN, "   in thread %" PRIu32, finding->thread);
    text_end_line(out);
}

static void print_numbered(const TextOutput *out, unsigned number, char *line, size_t indent)
{
    for (char *tab = strchr(line, '\t'); tab; tab = strchr(tab, '\t'))
        *tab = ' ';
    text_print(out, STYLE_FRAME, "  %5u | ", number);
    text_print(out, STYLE_PLAIN, "%.*s", LONGEST_SOURCE_LINE,
               line + min_u64(indent, strspn(line, " ")));
    text_end_line(out);
}

/* Without its indentation, and with a mark under the column. A lone brace gets the line before. */
static void print_source_line(const TextOutput *out, const SourcePlace *place, char *line)
{
    size_t indent = strspn(line, " \t");
    SourcePlace above = {.path = place->path, .line = place->line - 1};
    char *context = line[strspn(line, " \t{}")] ? NULL : source_line(&above);
    if (context)
        print_numbered(out, above.line, context, indent);
    free(context);
    print_numbered(out, place->line, line, indent);
    if (place->column <= indent + 1 ||
        place->column > min_u64(strlen(line), indent + LONGEST_SOURCE_LINE))
        return;
    int characters = 0;
    for (size_t i = indent; i < place->column; i++)
        characters += ((unsigned char)line[i] & 0xc0) != 0x80;
    text_print(out, STYLE_FRAME, "  %5s | ", "");
    text_print(out, STYLE_ERROR, "%*s", characters, "^");
    text_end_line(out);
}

/* A crash inside a library shows the program's innermost call whose source is at hand. */
static void print_source(const TextOutput *out, const Finding *finding)
{
    const BacktraceFrame *frames = finding->backtrace.frames;
    for (size_t i = finding->blamed_frame; i < min_u64(arrlenu(frames), ERROR_ROWS); i++) {
        char *line = frame_is_in_toolchain(&frames[i]) ? NULL : source_line(&frames[i].place);
        if (!line)
            continue;
        if (i) {
            text_print(out, STYLE_FRAME, "  ::: ");
            text_print(out, STYLE_PLAIN, "%s   in %s", phrase_line(&frames[i]).text,
                       phrase_function(&frames[i]).text);
            text_end_line(out);
        }
        print_source_line(out, &frames[i].place, line);
        free(line);
        return;
    }
}

void text_origin(const TextOutput *out, const Finding *finding)
{
    for (size_t i = 0; i < arrlenu(finding->origin); i++) {
        text_print(out, STYLE_ADVICE, "  %s ", i ? "    " : "why:");
        text_sentence(out, STYLE_PLAIN, finding->origin[i].text);
        text_end_line(out);
    }
}

/* A race has two sides, and a cycle of locks has two or more. Their calls matter as much. */
static void print_other_threads(const TextOutput *out, const Finding *finding)
{
    const size_t sides = finding->kind == FINDING_LOCK_ORDER  ? SIZE_MAX
                         : finding->kind == FINDING_DATA_RACE ? 1
                                                              : 0;
    for (size_t i = 0; i < min_u64(sides, arrlenu(finding->origin)); i++) {
        text_end_line(out);
        text_print(out, STYLE_PLAIN, "  earlier, in thread %u:", finding->origin[i].thread);
        text_end_line(out);
        text_backtrace(out, &finding->origin[i].backtrace, false, ERROR_ROWS);
    }
}

static void print_finding(const TextOutput *out, const Finding *finding)
{
    print_headline(out, finding);
    print_place(out, finding);
    print_source(out, finding);
    for (size_t i = 0; i < arrlenu(finding->notes); i++) {
        text_print(out, STYLE_PLAIN, "  ");
        text_sentence(out, STYLE_PLAIN, finding->notes[i]);
        text_end_line(out);
    }
    text_origin(out, finding);
    /* A place found without running has one row, which the lines above have shown. */
    bool has_chain = arrlenu(finding->backtrace.frames) > (finding->thread ? 0 : 1);
    if (has_chain) {
        bool about_stack =
            finding->kind == FINDING_STACK_OVERFLOW || finding->kind == FINDING_STACK_BUDGET;
        bool grave = finding->severity != SEVERITY_WARNING || finding->process;
        text_end_line(out);
        text_backtrace(out, &finding->backtrace, about_stack, grave ? ERROR_ROWS : WARNING_ROWS);
    }
    print_other_threads(out, finding);
    if (finding->help) {
        if (has_chain)
            text_end_line(out);
        text_print(out, STYLE_ADVICE, "  help: ");
        text_sentence(out, STYLE_PLAIN, finding->help);
        text_end_line(out);
    }
}

void text_findings(const TextOutput *out, const Report *report)
{
    Finding *const *list = findings_list(report->findings);
    size_t count = arrlenu(list);
    size_t in_full[SEVERITY_COUNT] = {0};
    size_t consequences = 0;
    bool was_one_line = true;
    for (size_t i = 0; i < count; i++) {
        const Finding *finding = list[i];
        bool ended_the_run = i + 1 == count && report->outcome.kind > OUTCOME_EXIT;
        if (finding->consequence && consequences++ >= CONSEQUENCES_SHOWN && !ended_the_run)
            continue;
        bool one_line = finding->consequence ||
                        (in_full[finding->severity]++ >= FINDINGS_IN_FULL && !ended_the_run);
        if (i && !(one_line && was_one_line))
            text_end_line(out);
        if (one_line) {
            print_headline(out, finding);
            print_place(out, finding);
        } else {
            print_finding(out, finding);
        }
        was_one_line = one_line;
    }
    if (consequences) {
        text_end_line(out);
        text_print(out, STYLE_FAINT, "%s of the findings follow from the overflow%s",
                   grouped(consequences).text,
                   consequences > CONSEQUENCES_SHOWN + 1 ? "; --report lists them all" : "");
        text_end_line(out);
    }
    uint64_t omitted = findings_omitted(report->findings);
    if (omitted) {
        text_end_line(out);
        text_print(out, STYLE_FAINT, "%s more left out: a report lists %d findings of a kind",
                   grouped(omitted).text, MAX_FINDINGS_ALIKE);
        text_end_line(out);
    }
}

static void print_sections(const TextOutput *out, const Report *report)
{
    text_findings(out, report);
    if ((report->needs || report->lists_functions) && arrlenu(findings_list(report->findings)))
        text_end_line(out);
    if (report->needs)
        text_stack_needs(out, report);
    if (report->lists_functions)
        text_profile(out, report);
    if (report->lists_functions && report->heaps) {
        text_end_line(out);
        text_heaps(out, report);
    }
    if (report->lists_functions && report->frames) {
        text_end_line(out);
        text_frames(out, report);
    }
}

char *text_report(const Report *report, bool colour)
{
    char *text = NULL;
    size_t size = 0;
    TextOutput out = {alloc_stream(&text, &size), .colour = colour};
    print_sections(&out, report);
    alloc_stream_end(out.stream);
    return text;
}
