/* Makes the findings about the GPU, gives each its backtrace, and counts the repeats. */
#include "hle/horizon/video/misuse.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"
#include "hle/horizon/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const FindingKind kinds[] = {
    [CONSOLE_FREEZES] = FINDING_GPU_MISUSE,
    [CONSOLE_DRAWS_WRONGLY] = FINDING_GPU_MISUSE,
    [CONSOLE_READS_STALE_DATA] = FINDING_STALE_CACHE,
    [NOT_EMULATED] = FINDING_UNIMPLEMENTED,
};

typedef struct Reported {
    uint64_t key;
    char message[sizeof((Diagnostic){0}.message)];
} Reported;

typedef struct Misuse {
    CommandOrigin origin;
    Reported *reported;
    size_t reported_count;
} Misuse;

CommandOrigin command_origin(Horizon *h, const GuestThread *thread)
{
    CallChain chain = machine_call_chain(h->machine, thread);
    CommandOrigin origin = {.thread = thread->id};
    for (; origin.count < min_u64(chain.count, COUNT_OF(origin.calls)); origin.count++)
        origin.calls[origin.count] = chain.frames[origin.count];
    free(chain.frames);
    return origin;
}

CommandOrigin *misuse_origin(Horizon *h)
{
    return &STATE(h, misuse)->origin;
}

size_t first_frame_of_program(const Backtrace *backtrace)
{
    static const char *const prefixes[] = {"svc",   "GSPGPU_",  "gsp",        "gx",
                                           "GX_",   "GPUCMD_",  "C3D",        "C2D",
                                           "sf2d_", "BufInfo_", "linearFree", "vramFree"};
    size_t first = 0;
    for (size_t i = 0; i + 1 < arrlenu(backtrace->frames); i++) {
        const char *function = backtrace->frames[i].place.function;
        for (size_t k = 0; function && k < COUNT_OF(prefixes); k++)
            first = strncmp(function, prefixes[k], strlen(prefixes[k])) == 0 ? i + 1 : first;
    }
    return first;
}

void misuse_place(Horizon *h, Finding *finding, const CommandOrigin *origin)
{
    CommandOrigin copy = *origin;
    if (copy.count == 0)
        return;
    finding->thread = copy.thread;
    finding->pc = copy.calls[0].pc;
    finding->backtrace = backtrace_from_chain(
        h->machine->symbols, &(CallChain){.frames = copy.calls, .count = copy.count});
    finding->blamed_frame = first_frame_of_program(&finding->backtrace);
}

static uint64_t key_of(const CommandOrigin *origin, const char *message)
{
    const uint64_t mixer = 0x9e3779b97f4a7c15;
    uint64_t key = 0;
    for (unsigned i = 0; i < origin->count; i++)
        key = (key + origin->calls[i].pc) * mixer;
    for (bool in_number = false; *message; message++) {
        in_number =
            isdigit((unsigned char)*message) || (in_number && isalnum((unsigned char)*message));
        key = in_number ? key : (key + (unsigned char)*message) * mixer;
    }
    return key;
}

static void note_cause(Horizon *h, Finding *finding, const char *words, const CommandOrigin *cause)
{
    const size_t most = 4;
    Finding placed = {0};
    Line line = {0};
    misuse_place(h, &placed, cause);
    for (size_t i = 0; i < min_u64(arrlenu(placed.backtrace.frames), most); i++) {
        line_add(&line, "%s %s", i ? ", called from" : words,
                 phrase_frame(&placed.backtrace.frames[i]).text);
    }
    finding_note(finding, "%s", line.text);
    backtrace_free(&placed.backtrace);
}

void misuse_report_with_cause(Horizon *h, const CommandOrigin *origin, const Diagnostic *diagnostic,
                              const char *words, const CommandOrigin *cause)
{
    Misuse *misuse = STATE(h, misuse);
    Consequence consequence = diagnostic->mistake->consequence;
    FindingKind kind = kinds[consequence];
    uint64_t key = key_of(origin, diagnostic->message);
    for (size_t i = 0; i < misuse->reported_count; i++) {
        if (misuse->reported[i].key == key &&
            findings_count_repeated_text(h->machine->findings, kind, misuse->reported[i].message))
            return;
    }
    if (misuse->reported_count < MAX_FINDINGS_ALIKE) {
        Reported *reported = ARENA_APPEND(h->arena, misuse->reported, misuse->reported_count);
        reported->key = key;
        memcpy(reported->message, diagnostic->message, sizeof reported->message);
    }
    Finding *finding = finding_create(kind);
    finding_message(finding, "%s", diagnostic->message);
    if (consequence == CONSOLE_FREEZES) {
        finding->severity = SEVERITY_ERROR;
        finding_note(finding, "this freezes the GPU of a console");
    }
    if (cause)
        note_cause(h, finding, words, cause);
    if (diagnostic->mistake->help)
        finding_help(finding, "%s", diagnostic->mistake->help);
    misuse_place(h, finding, origin);
    findings_add(h->machine, finding);
}

void misuse_report_from(Horizon *h, const CommandOrigin *origin, const Diagnostic *diagnostic)
{
    misuse_report_with_cause(h, origin, diagnostic, NULL, NULL);
}

void misuse_trace(Horizon *h, const char *text)
{
    const CommandOrigin *origin = misuse_origin(h);
    const GuestThread *thread = machine_thread_with_id(h->machine, origin->thread);
    if (thread)
        machine_emit(h->machine, thread,
                     (Event){.kind = EVENT_GPU, .pc = origin->calls[0].pc, .text = text});
}

bool misuse_report(Horizon *h, const Mistake *mistake, const char *format, ...)
{
    Diagnostic diagnostic = {.mistake = mistake};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(diagnostic.message, sizeof diagnostic.message, format, arguments);
    va_end(arguments);
    misuse_report_from(h, misuse_origin(h), &diagnostic);
    return false;
}
