/* One thing that went wrong in the guest, with its evidence. Every report format reads these. */
#pragma once

#include "core/symbols/symbols.h"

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
    FINDING_KIND_COUNT,
} FindingKind;

typedef enum Severity {
    SEVERITY_NOTE,
    SEVERITY_WARNING,
    SEVERITY_ERROR,
} Severity;

typedef struct BacktraceFrame {
    GuestAddr pc;
    SourcePlace place;
    uint64_t frame_bytes;
    uint64_t repeat;
} BacktraceFrame;

/* It owns its strings. The arrays are stb_ds arrays. */
typedef struct Finding {
    FindingKind kind;
    Severity severity;
    uint32_t thread;
    char *message; /* the cause, in one line */
    GuestAddr pc;
    GuestAddr address;
    bool has_address;
    char *instruction;
    char *feature;
    char **notes; /* facts */
    char *help;   /* advice */
    BacktraceFrame *backtrace;
    uint64_t count;
} Finding;

void finding_note(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_help(Finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_free(Finding *finding);
