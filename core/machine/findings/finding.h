/* One thing that went wrong in the guest, with its evidence. Every report format reads these. */
#pragma once

#include "core/machine/findings/backtrace.h"

#include <stdarg.h>

typedef enum FindingKind {
    FINDING_STACK_OVERFLOW,
    FINDING_STACK_BUDGET,
    FINDING_UNMAPPED_READ,
    FINDING_UNMAPPED_WRITE,
    FINDING_UNMAPPED_FETCH,
    FINDING_PROTECTION,
    FINDING_UNDEFINED_INSTRUCTION,
    FINDING_UNALIGNED_ACCESS,
    FINDING_SP_ALIGNMENT,
    FINDING_TLS_LAYOUT,
    FINDING_RETURN_CORRUPTED,
    FINDING_BAD_CFI,
    FINDING_FRAME_POINTER,
    FINDING_ABORT,
    FINDING_DEADLOCK,
    FINDING_LIMIT,
    FINDING_UNIMPLEMENTED,
    FINDING_BAD_REQUEST,
    FINDING_UNMET_EXPECT,
    FINDING_GPU_MISUSE,
    FINDING_STALE_CACHE,
    FINDING_CONSOLE_LIMIT,
    FINDING_FAILED_TEST,
    FINDING_FRAME_BUDGET,
    FINDING_HEAP_OVERFLOW,
    FINDING_USE_AFTER_FREE,
    FINDING_BAD_FREE,
    FINDING_OVERLAPPING_COPY,
    FINDING_OUT_OF_BOUNDS,
    FINDING_LEAK,
    FINDING_UNINITIALISED,
    FINDING_DATA_RACE,
    FINDING_LOCK_ORDER,
    FINDING_CLOBBERED_REGISTER,
    FINDING_ARITHMETIC,
    FINDING_REFUSED_MAPPING,
    FINDING_PAGE_ALIGNMENT,
    FINDING_KIND_COUNT,
} FindingKind;

typedef enum Severity {
    SEVERITY_NOTE,
    SEVERITY_WARNING,
    SEVERITY_ERROR,
    SEVERITY_COUNT,
} Severity;

/* What makes a second finding of a kind a repeat of the first. */
typedef enum Folding {
    FOLD_BY_PC,
    FOLD_BY_MESSAGE,
    FOLD_NEVER,
} Folding;

typedef struct FindingKindInfo {
    const char *name; /* as reports and --allow spell it */
    Severity severity;
    Folding folding;
} FindingKindInfo;

extern const FindingKindInfo finding_kinds[FINDING_KIND_COUNT];
extern const char *const severity_names[SEVERITY_COUNT];

/* One thing that happened on the way to a fault. */
typedef struct OriginStep {
    char *text;
    uint32_t thread;
    uint64_t instructions; /* that were done before it */
    Backtrace backtrace;
} OriginStep;

/*
 * It owns its strings, which may hold any bytes: the writers escape them. Write numbers plainly,
 * as in "32768 bytes"; the text report groups the digits. The arrays are stb_ds arrays.
 */
typedef struct Finding {
    FindingKind kind;
    Severity severity;
    uint32_t thread;  /* 0 if it is about no thread */
    uint32_t process; /* the id of the child process that it came from, or 0 */
    char *message;    /* the cause, in one line */
    GuestAddr pc;
    GuestAddr identity; /* tells repeats apart in place of `pc`, as a call or a stack does; or 0 */
    GuestAddr address;
    bool has_address;
    bool consequence; /* of an earlier finding, so that a line or two says enough */
    char *instruction;
    char *feature;
    char **notes; /* facts */
    char *help;   /* advice */
    Backtrace backtrace;
    size_t blamed_frame; /* the row from which on to look for a source line to show */
    uint64_t count;
    uint64_t instructions; /* that were done when it was found; 0 if that is not known */
    OriginStep *origin;    /* from the fault backwards */
} Finding;

/* A finding with no place yet, and its kind's usual severity. */
Finding *finding_create(FindingKind kind);
void finding_free(Finding *finding);

/* The message and the help replace what was there, which the arguments may refer to. */
void finding_message(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_vmessage(Finding *finding, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
void finding_help(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_note(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);

/* Each ignores letter case, and gives its enum's _COUNT for an unknown name. */
FindingKind finding_kind_named(const char *name);
Severity severity_named(const char *name);
