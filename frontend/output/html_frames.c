/* The cost of each frame, as SVG. */
#include "frontend/output/html.h"

#include "core/base/containers.h"
#include "core/explain/report/frame_costs.h"
#include "frontend/output/html_chart.h"
#include "frontend/output/text.h"

enum {
    MOST_BARS = 458,
    REFRESH_NS = 16713680, /* of the 3DS's screens */
};

static double height_of(uint64_t ns, uint64_t highest)
{
    return BOTTOM - (BOTTOM - TOP) * (double)ns / (double)highest;
}

/* Where there are more frames than bars, a bar shows the worst of its frames. */
static void put_bars(FILE *stream, const FrameCost *list, uint64_t highest)
{
    size_t count = arrlenu(list), bars = min_u64(count, MOST_BARS);
    double width = (double)(WIDTH - LEFT) / (double)bars;
    for (size_t bar = 0; bar < bars; bar++) {
        const FrameCost *worst = &list[bar * count / bars];
        for (const FrameCost *each = worst; each < list + (bar + 1) * count / bars; each++)
            worst = each->ns > worst->ns ? each : worst;
        double top = height_of(worst->ns, highest);
        (void)fprintf(stream,
                      "<rect class=\"depth\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\">"
                      "<title>frame %s: %s</title></rect>\n",
                      LEFT + width * (double)bar, top, width, BOTTOM - top,
                      grouped(worst->number).text, phrase_milliseconds(worst->ns).text);
    }
}

void html_frames_chart(FILE *stream, const FrameCosts *frames)
{
    uint64_t limit = frames->budget_ns ? frames->budget_ns : REFRESH_NS;
    uint64_t highest = max_u64(frames->worst[0].cost.ns, limit);
    double rule = height_of(limit, highest);
    (void)fprintf(stream, "<svg viewBox=\"0 0 %d %d\">\n", WIDTH, HEIGHT);
    put_bars(stream, frames->list, highest);
    (void)fprintf(stream,
                  "<path class=\"limit\" d=\"M%d %.1fH%d\"/>\n"
                  "<text class=\"limit\" x=\"%d\" y=\"%.1f\">%s: %s</text>\n",
                  LEFT, rule, WIDTH, LEFT, rule - 6, frames->budget_ns ? "budget" : "one refresh",
                  phrase_milliseconds(limit).text);
    (void)fprintf(stream,
                  "<text class=\"end\" x=\"%d\" y=\"%d\">%s</text>\n"
                  "<text x=\"%d\" y=\"%d\">frame %s</text>\n"
                  "<text class=\"end\" x=\"%d\" y=\"%d\">%s</text>\n</svg>\n",
                  LEFT - 8, TOP + 4, phrase_milliseconds(highest).text, LEFT, HEIGHT - 4,
                  grouped(frames->list->number).text, WIDTH, HEIGHT - 4,
                  grouped(arrlast(frames->list).number).text);
}
