/* Stack depth over time, as SVG. */
#include "frontend/output/html.h"

#include "frontend/output/html_chart.h"
#include "frontend/output/text.h"

#include <inttypes.h>

enum {
    /* A limit this far above the peak would flatten the curve, so it is only named. */
    MOST_LIMIT_TO_PEAK = 8,
};

typedef struct Chart {
    FILE *stream;
    uint64_t highest;
} Chart;

static double height_of(const Chart *chart, uint64_t bytes)
{
    return BOTTOM - (BOTTOM - TOP) * (double)bytes / (double)chart->highest;
}

static void put_label(const Chart *chart, const char *class, double x, double y, const char *text)
{
    (void)fprintf(chart->stream, "<text class=\"%s\" x=\"%.0f\" y=\"%.1f\">%s</text>\n", class, x,
                  y, text);
}

static void put_rule(const Chart *chart, const char *class, uint64_t bytes)
{
    (void)fprintf(chart->stream, "<path class=\"%s\" d=\"M%d %.1fH%d\"/>\n", class, LEFT,
                  height_of(chart, bytes), WIDTH);
}

static void put_limit(const Chart *chart, const char *name, uint64_t bytes, double x)
{
    if (!bytes)
        return;
    bool fits = bytes <= chart->highest;
    if (fits)
        put_rule(chart, "limit", bytes);
    put_label(chart, "limit", x, (fits ? height_of(chart, bytes) : TOP) - 6,
              phrase("%s: %s bytes%s", name, grouped(bytes).text, fits ? "" : ", far above").text);
}

static void put_curve(const Chart *chart, const Report *report, const DepthSeries *series)
{
    const Timeline *timeline = report->timeline;
    double instructions = (double)max_u64(report->instructions, 1);
    (void)fprintf(chart->stream, "<path class=\"depth\" d=\"M%d %d", LEFT, BOTTOM);
    for (size_t i = 0; i < timeline->count; i++) {
        double end = (double)min_u64((i + 1) * timeline->period, report->instructions);
        (void)fprintf(chart->stream, "V%.1fH%.1f", height_of(chart, series->depths[i]),
                      LEFT + (WIDTH - LEFT) * end / instructions);
    }
    (void)fprintf(chart->stream, "V%dz\"/>\n", BOTTOM);
}

void html_depth_chart(FILE *stream, const Report *report, const DepthSeries *series,
                      uint64_t budget)
{
    const StackSpec *spec = stack_spec(series->stack);
    uint64_t reach = stack_high_water(series->stack);
    Chart chart = {stream, max_u64(reach, 1)};
    const uint64_t limits[] = {spec->size, budget};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (limits[i] / MOST_LIMIT_TO_PEAK <= reach)
            chart.highest = max_u64(chart.highest, limits[i]);
    }
    (void)fprintf(stream,
                  "<h3>%s <small>deepest: %s bytes</small></h3>\n"
                  "<svg role=\"img\" viewBox=\"0 0 %d %d\"><title>Depth over time</title>\n",
                  stack_label(spec).text, grouped(reach).text, WIDTH, HEIGHT);
    for (uint64_t half = 0; half <= 2; half++) {
        uint64_t bytes = chart.highest * half / 2;
        put_rule(&chart, "grid", bytes);
        put_label(&chart, "end", LEFT - 8, height_of(&chart, bytes) + 4, grouped(bytes).text);
    }
    put_curve(&chart, report, series);
    put_limit(&chart, "size", spec->size, LEFT + 4);
    put_limit(&chart, "budget", budget, LEFT + 300);
    put_label(&chart, "start", LEFT, HEIGHT - 4, "start");
    put_label(&chart, "end", WIDTH, HEIGHT - 4,
              phrase("%s instructions", grouped(report->instructions).text).text);
    (void)fputs("</svg>\n", stream);
}
