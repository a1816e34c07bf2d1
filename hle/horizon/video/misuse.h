/* Turns GPU mistakes into findings, each with the calls that queued the command. */
#pragma once

#include "hle/horizon/gpu/common/mistakes.h"
#include "hle/horizon/horizon.h"

typedef struct CommandOrigin {
    uint32_t thread; /* 0 if none is known */
    unsigned count;
    CallFrame calls[24]; /* the innermost ones */
} CommandOrigin;

CommandOrigin command_origin(Horizon *h, const GuestThread *thread);

/* Where the commands that are now starting came from. It can be changed. */
CommandOrigin *misuse_origin(Horizon *h);

/* The line worth showing is the one that called into libctru or a drawing library. */
size_t first_frame_of_program(const Backtrace *backtrace);
/* Gives the finding the origin's thread and backtrace. */
void misuse_place(Horizon *h, Finding *finding, const CommandOrigin *origin);

/* One mistake from one place is one finding, whatever the addresses in its message. */
void misuse_report_from(Horizon *h, const CommandOrigin *origin, const Diagnostic *diagnostic);
/* Adds a note of `words` and the innermost functions of `cause`. */
void misuse_report_with_cause(Horizon *h, const CommandOrigin *origin, const Diagnostic *diagnostic,
                              const char *words, const CommandOrigin *cause);
/* From misuse_origin. Always false, so that a check can `return misuse_report(...)`. */
bool misuse_report(Horizon *h, const Mistake *mistake, const char *format, ...) PRINTF_LIKE(3, 4);

/* A line of --trace gpu, for the thread of misuse_origin. */
void misuse_trace(Horizon *h, const char *text);
