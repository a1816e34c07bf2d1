/* The report as one page, with no script and nothing to fetch. */
#pragma once

#include "core/explain/report/report.h"

#include <stdio.h>

void html_report(FILE *stream, const Report *report);

/* html_depth.c: a chart of one stack's depth against its size and `budget`, which may be 0. */
void html_depth_chart(FILE *stream, const Report *report, const DepthSeries *series,
                      uint64_t budget);

/* html_frames.c: a bar for each frame. */
void html_frames_chart(FILE *stream, const struct FrameCosts *frames);

/* html_flames.c: `unit` is what the tree counts, as in "bytes". */
void html_flame_graph(FILE *stream, const CallNode *tree, const char *unit);
