/* Reports for people to read. */
#pragma once

#include "core/explain/diagnose/phrase.h"
#include "core/explain/report/report.h"

#include <stdio.h>

typedef struct TextOutput {
    FILE *stream;
    bool colour;
    bool html; /* for a <pre> element */
} TextOutput;

typedef enum Style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_FRAME, /* arrows, margins and rules */
    STYLE_ERROR,
    STYLE_WARNING,
    STYLE_ADVICE,
} Style;

/* The result is made printable, so it can hold no line break: text_end_line gives those. */
void text_print(const TextOutput *out, Style style, const char *format, ...) PRINTF_LIKE(3, 4);
void text_end_line(const TextOutput *out);

/* The same, with the digits grouped in amounts such as "32768 bytes". */
void text_sentence(const TextOutput *out, Style style, const char *sentence);

/* "32,768". */
Phrase grouped(uint64_t number);

/* A table of at most about `rows` calls, innermost first. */
void text_backtrace(const TextOutput *out, const Backtrace *backtrace, bool with_shares,
                    size_t rows);

/* A finding's steps from the fault back to its cause, if it has any. */
void text_origin(const TextOutput *out, const Finding *finding);
void text_findings(const TextOutput *out, const Report *report);

/* "12.5%". */
Phrase percentage(uint64_t part, uint64_t whole);
void text_profile(const TextOutput *out, const Report *report);

void text_heaps(const TextOutput *out, const Report *report);

/* "16.67 ms". */
Phrase phrase_milliseconds(uint64_t ns);
void text_frames(const TextOutput *out, const Report *report);

/* "main", "thread 2". */
Phrase stack_label(const StackSpec *spec);
/* An indented sentence on a line of its own, unless it is empty. */
void text_line(const TextOutput *out, Style style, const char *sentence);
void text_stack_needs(const TextOutput *out, const Report *report);
void text_bounds(const TextOutput *out, const Report *report);

/* To be freed. Empty if there is nothing to tell. */
char *text_report(const Report *report, bool colour);
