/* The estimated cost of a 3DS program's frames, and the calls in the worst ones. */
#include "frontend/output/text.h"

#include "core/base/containers.h"
#include "core/explain/report/frame_costs.h"

#include <string.h>

enum {
    /* A call is shown if it has this part of its frame. */
    LEAST_SHARE = 20,
    DEEPEST_CALL = 16,
};

Phrase phrase_milliseconds(uint64_t ns)
{
    return phrase("%.2f ms", (double)ns / 1e6);
}

static int by_cost(const void *left, const void *right)
{
    return compare_u64(((const FrameCost *)left)->ns, ((const FrameCost *)right)->ns);
}

static void print_summary(const TextOutput *out, const FrameCosts *frames)
{
    size_t count = arrlenu(frames->list);
    FrameCost *sorted =
        memcpy(alloc_zeroed(count, sizeof *sorted), frames->list, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_cost);
    text_print(out, STYLE_STRONG, "%s frames, by an estimate of ARM11 cycles", grouped(count).text);
    text_end_line(out);
    text_print(out, STYLE_PLAIN, "  median %s, 95th percentile %s, worst %s",
               phrase_milliseconds(sorted[count / 2].ns).text,
               phrase_milliseconds(sorted[count * 95 / 100].ns).text,
               phrase_milliseconds(frames->worst[0].cost.ns).text);
    text_end_line(out);
    free(sorted);
}

static void print_callees(const TextOutput *out, const WorstFrame *frame, uint32_t parent)
{
    const CallNode *calls = frame->calls;
    uint32_t shown[LEAST_SHARE];
    size_t count = 0;
    for (uint32_t i = parent + 1; i < arrlenu(calls) && count < COUNT_OF(shown); i++) {
        if (calls[i].parent != parent || LEAST_SHARE * calls[i].total <= calls->total)
            continue;
        size_t place = count++;
        for (; place > 0 && calls[shown[place - 1]].total < calls[i].total; place--)
            shown[place] = shown[place - 1];
        shown[place] = i;
    }
    for (size_t i = 0; i < count; i++) {
        const CallNode *call = &calls[shown[i]];
        double share = (double)call->total / (double)calls->total;
        text_print(out, STYLE_PLAIN, "  %12s  %6s  %*s",
                   phrase_milliseconds((uint64_t)(share * (double)frame->cost.ns)).text,
                   percentage(call->total, calls->total).text, 2 * (int)(call->depth - 1), "");
        text_print(out, STYLE_STRONG, "%s", phrase_name(call->name).text);
        text_end_line(out);
        if (call->depth < DEEPEST_CALL)
            print_callees(out, frame, shown[i]);
    }
}

void text_frames(const TextOutput *out, const Report *report)
{
    print_summary(out, report->frames);
    for (size_t i = 0; i < WORST_FRAMES && report->frames->worst[i].calls; i++) {
        const WorstFrame *frame = &report->frames->worst[i];
        text_end_line(out);
        text_print(out, STYLE_STRONG, "frame %s takes about %s", grouped(frame->cost.number).text,
                   phrase_milliseconds(frame->cost.ns).text);
        text_print(out, STYLE_FAINT, " (%s cycles)", grouped(frame->cost.cycles).text);
        text_end_line(out);
        print_callees(out, frame, 0);
    }
}
