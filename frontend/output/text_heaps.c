/* The peak of each heap, and the calls whose blocks made it up. */
#include "frontend/output/text.h"

#include "core/base/containers.h"

enum {
    ROWS = 8
};

static void print_holder(const TextOutput *out, const HeapPeak *peak, const PeakShare *holder)
{
    const BacktraceFrame *frames = holder->backtrace.frames;
    text_print(out, STYLE_PLAIN, "  %17s  %6s  %12s  ", grouped(holder->bytes).text,
               percentage(holder->bytes, peak->bytes).text, grouped(holder->blocks).text);
    text_print(out, STYLE_STRONG, "%s", phrase_frame(&frames[holder->caller]).text);
    if (holder->caller + 1 < arrlenu(frames))
        text_print(out, STYLE_FAINT, ", from %s", phrase_frame(&frames[holder->caller + 1]).text);
    text_end_line(out);
}

static void print_peak(const TextOutput *out, const HeapPeak *peak)
{
    text_print(out, STYLE_FAINT, "  %17s  %6s  %12s  allocated in", "bytes", "share", "blocks");
    text_end_line(out);
    uint64_t bytes = peak->bytes;
    uint64_t blocks = peak->blocks;
    for (size_t i = 0; i < min_u64(arrlenu(peak->holders), ROWS); i++) {
        print_holder(out, peak, &peak->holders[i]);
        bytes -= peak->holders[i].bytes;
        blocks -= peak->holders[i].blocks;
    }
    if (bytes) {
        text_print(out, STYLE_FAINT, "  %17s  %6s  %12s  other places", grouped(bytes).text,
                   percentage(bytes, peak->bytes).text, grouped(blocks).text);
        text_end_line(out);
    }
    text_print(out, STYLE_STRONG, "  %17s  %6s  %12s  the peak of the %s heap",
               grouped(peak->bytes).text, "", grouped(peak->blocks).text, peak->heap);
    text_end_line(out);
}

void text_heaps(const TextOutput *out, const Report *report)
{
    for (size_t i = 0; i < arrlenu(report->heaps); i++) {
        if (i)
            text_end_line(out);
        print_peak(out, &report->heaps[i]);
    }
}
