/* The table of calls. */
#include "frontend/output/text.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    WIDEST_NAME = 48, /* a longer one pushes its own row along, not the column */
    WIDEST_LINE = 28,
    LONG_TAIL = 5,
    NOTABLE_SHARE = 5, /* a row with this percentage is never left out */
};

typedef struct Table {
    const TextOutput *out;
    const BacktraceFrame *frames;
    size_t count, rows;
    size_t wanted; /* the rows before a long tail of start-up code */
    uint64_t total;
    bool with_shares, with_cycles;
    int bytes_width, name_width, line_width;
} Table;

static unsigned share(const Table *table, const BacktraceFrame *frame)
{
    return table->total
               ? (unsigned)(100.0 * (double)frame->total_bytes / (double)table->total + 0.5)
               : 0;
}

static bool is_shown(const Table *table, size_t index)
{
    size_t outer = table->rows / 4;
    if (table->with_shares && share(table, &table->frames[index]) >= NOTABLE_SHARE)
        return true;
    return index < table->wanted && (table->wanted <= table->rows + 1 ||
                                     index < table->rows - outer || index >= table->wanted - outer);
}

static size_t without_start_up(const BacktraceFrame *frames, size_t count)
{
    size_t own = count;
    while (own && (!frames[own - 1].place.line || frame_is_in_toolchain(&frames[own - 1])))
        own--;
    /* Nameless rows may well be the program's, so it takes known start-up code to cut here. */
    return own && count - own > LONG_TAIL && frame_is_in_toolchain(&frames[own]) ? own : count;
}

static Phrase line_column(const BacktraceFrame *frame)
{
    const SourcePlace *place = &frame->place;
    return place->line || (place->function && place->module) ? phrase_line(frame) : (Phrase){""};
}

static Phrase remark(const BacktraceFrame *frame)
{
    if (frame->place.inlined)
        return phrase("inlined");
    if (frame->repeat <= 1)
        return (Phrase){""};
    bool alike = frame->frame_bytes * frame->repeat == frame->total_bytes;
    return phrase("%s calls of %s%s", grouped(frame->repeat).text, alike ? "" : "up to ",
                  grouped(frame->frame_bytes).text);
}

static void widen(int *width, const char *text, size_t most)
{
    size_t length = strlen(text);
    if (length <= most && (int)length > *width)
        *width = (int)length;
}

/* A bracket joins the rows of one recursion. */
static const char *bracket(const Table *table, size_t index)
{
    unsigned cycle = table->frames[index].cycle;
    if (!cycle)
        return table->with_cycles ? "  " : "";
    if (index == 0 || table->frames[index - 1].cycle != cycle)
        return "/ ";
    return index + 1 == table->count || table->frames[index + 1].cycle != cycle ? "\\ " : "| ";
}

static void print_margin(const Table *table, Style style, const char *bytes, const char *percent)
{
    text_print(table->out, style, "  %*s  ", table->bytes_width, bytes);
    if (table->with_shares)
        text_print(table->out, style, "%5s  ", percent);
}

static void print_remark(const Table *table, const char *text)
{
    print_margin(table, STYLE_PLAIN, "", "");
    text_print(table->out, STYLE_FAINT, "%s", text);
    text_end_line(table->out);
}

static void print_left_out(const Table *table, uint64_t calls)
{
    if (calls)
        print_remark(table,
                     phrase("... %s more call%s", grouped(calls).text, calls > 1 ? "s" : "").text);
}

static void print_row(const Table *table, size_t index)
{
    const TextOutput *out = table->out;
    const BacktraceFrame *frame = &table->frames[index];
    if (frame->place.inlined)
        print_margin(table, STYLE_PLAIN, "", "");
    else
        print_margin(table, STYLE_PLAIN, grouped(frame->total_bytes).text,
                     phrase("%u%%", share(table, frame)).text);
    Phrase line = line_column(frame);
    Phrase last = remark(frame);
    text_print(out, STYLE_FRAME, "%s", bracket(table, index));
    text_print(out, STYLE_STRONG, "%-*s", line.text[0] || last.text[0] ? table->name_width : 0,
               phrase_function(frame).text);
    if (line.text[0] || last.text[0])
        text_print(out, STYLE_PLAIN, "  %-*s", last.text[0] ? table->line_width : 0, line.text);
    if (last.text[0])
        text_print(out, frame->place.inlined ? STYLE_FAINT : STYLE_WARNING, "  %s", last.text);
    text_end_line(out);
}

void text_backtrace(const TextOutput *out, const Backtrace *backtrace, bool with_shares,
                    size_t rows)
{
    Table table = {
        .out = out,
        .frames = backtrace->frames,
        .count = arrlenu(backtrace->frames),
        .rows = rows,
        .wanted = without_start_up(backtrace->frames, arrlenu(backtrace->frames)),
        .total = backtrace_bytes(backtrace),
        .with_shares = with_shares,
        .bytes_width = (int)strlen(" bytes"),
    };
    for (size_t i = 0; i < table.count; i++) {
        const BacktraceFrame *frame = &table.frames[i];
        if (!is_shown(&table, i))
            continue;
        widen(&table.bytes_width, grouped(frame->total_bytes).text, SIZE_MAX);
        widen(&table.name_width, phrase_function(frame).text, WIDEST_NAME);
        widen(&table.line_width, line_column(frame).text, WIDEST_LINE);
        table.with_cycles |= frame->cycle != 0;
    }

    print_margin(&table, STYLE_FAINT, "bytes", "share");
    text_print(out, STYLE_FAINT, "%scall", table.with_cycles ? "  " : "");
    text_end_line(out);
    uint64_t left_out = 0;
    for (size_t i = 0; i < table.count; i++) {
        if (is_shown(&table, i)) {
            print_left_out(&table, left_out);
            left_out = 0;
            print_row(&table, i);
        } else {
            left_out += table.frames[i].repeat;
        }
    }
    print_left_out(&table, left_out + backtrace->omitted);
    if (backtrace->inexact)
        print_remark(&table, "(this chain is inexact: calls may be missing or wrong)");
}
