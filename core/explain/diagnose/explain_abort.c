/* Why a program ended itself, as far as its call chain tells. */
#include "core/explain/diagnose/explain.h"

#include "core/base/containers.h"
#include "core/program/symbols/module.h"
#include "core/program/unwind/tables.h"

#include <fnmatch.h>
#include <string.h>

typedef struct AbortCause {
    const char *function;
    const char *message; /* followed by the function's caller */
    const char *help;
    bool vague; /* it explains an abort only if nothing inside it does */
} AbortCause;

#define SMASHED "the stack protector found a smashed frame in", .help = NULL
#define DIVISION "an integer was divided by zero in", .help = NULL
#define STOPPED "an exception was stopped while unwinding", .help = NULL
#define HEAP "the allocator found the heap corrupt, in a call from", NULL, true

/* The outermost match in a chain wins, as `abort` lies inside all of the others. */
static const AbortCause causes[] = {
    {"abort", "abort was called in", .vague = true},
    {"svcBreak", "svcBreak was called in", .vague = true},
    {"__assert_fail", "an assertion failed in", .help = NULL},
    {"__assert_func", "an assertion failed in", .help = NULL},
    {"__stack_chk_fail", SMASHED},
    {"__stack_chk_fail_local", SMASHED},
    {"__chk_fail", "_FORTIFY_SOURCE caught a buffer overflow in", .help = NULL},
    {"malloc", HEAP},
    {"calloc", HEAP},
    {"realloc", HEAP},
    {"free", HEAP},
    {"malloc_printerr", HEAP},
    {"__aeabi_idiv0", DIVISION},
    {"__aeabi_ldiv0", DIVISION},
    {"_Unwind_Resume", STOPPED},
    {"std::terminate", "std::terminate was called in", .help = NULL},
    {"__cxa_throw", "nothing caught an exception thrown in", .help = NULL},
    {"__cxa_pure_virtual", "a pure virtual function was called in", .help = NULL},
    {"core::panicking::panic_fmt", "a Rust panic in", .help = NULL},
    {"std::panicking::begin_panic", "a Rust panic in", .help = NULL},
};

/* Frames between the one that names the cause and the code that is to blame. */
static const char *const runtime_patterns[] = {
    "__*",
    "_int_*",
    "core::*",
    "std::*",
    "alloc::*",
    "<* as core::*",
    "operator *",
    "malloc",
    "calloc",
    "realloc",
    "free",
    "cfree",
    "malloc_printerr",
    "malloc_consolidate",
    "munmap_chunk",
    "mremap_chunk",
};

static const AbortCause *cause_named_by(const BacktraceFrame *frame)
{
    BacktraceFrame plain = *frame;
    const char *alias = "__GI_"; /* glibc's debug information uses its internal names */
    if (plain.place.function && strncmp(plain.place.function, alias, strlen(alias)) == 0)
        plain.place.function += strlen(alias);
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (frame_is_in_function(&plain, causes[i].function))
            return &causes[i];
    }
    return NULL;
}

static bool is_runtime(const BacktraceFrame *frame)
{
    for (size_t i = 0; frame->place.function && i < COUNT_OF(runtime_patterns); i++) {
        if (fnmatch(runtime_patterns[i], frame->place.function, 0) == 0)
            return true;
    }
    return frame_is_in_toolchain(frame);
}

/* A destructor may not throw unless it says so, and its callers then need no unwind table. */
static bool explain_destructor(Finding *finding, size_t thrower, size_t frame)
{
    const BacktraceFrame *frames = finding->backtrace.frames;
    if (!frames[frame].place.function || !strstr(frames[frame].place.function, "::~"))
        return false;
    if (frame == thrower)
        finding_message(finding, "the destructor %s threw an exception",
                        phrase_function(&frames[frame]).text);
    else
        finding_message(
            finding, "an exception thrown in %s was not caught within the destructor %s",
            phrase_function(&frames[thrower]).text, phrase_function(&frames[frame]).text);
    return true;
}

/*
 * The search for a handler cannot pass a frame that the program's own tables leave out, which on
 * 32-bit ARM is any C function that was compiled without -fexceptions.
 */
static void explain_obstacle(Machine *machine, Finding *finding, size_t thrower)
{
    const BacktraceFrame *frames = finding->backtrace.frames;
    const TableKind kind = machine->target.arch == ARCH_ARM ? TABLE_EXIDX : TABLE_EH_FRAME;
    for (size_t i = thrower; i + 1 < arrlenu(frames) && !frames[i].interrupted; i++) {
        GuestAddr bias;
        Module *module = symbols_module_at(machine->symbols, frames[i].pc, &bias);
        if (!module || frame_is_in_function(&frames[i], "main") ||
            frame_is_in_function(&frames[i], "start_thread") ||
            frame_is_in_function(&frames[i], "__libc_start_main") ||
            explain_destructor(finding, thrower, i))
            return;
        if (frames[i].place.inlined ||
            spans_find(unwind_entries(module_unwind_tables(module), kind), frames[i].pc - bias))
            continue;
        /*
         * The code that starts a program or a thread has no table, and no handler lies beyond it.
         */
        const size_t start_up_frames = 2;
        if (!frames[i].place.function && i + start_up_frames + 1 >= arrlenu(frames))
            return;
        finding_message(finding,
                        "an exception thrown in %s was stopped by %s, which has no unwind table",
                        phrase_function(&frames[thrower]).text, phrase_frame(&frames[i]).text);
        finding_help(finding, "compile that function with `-fexceptions` or `-funwind-tables`");
        return;
    }
}

void explain_abort(Machine *machine, Finding *finding)
{
    const BacktraceFrame *frames = finding->backtrace.frames;
    size_t count = arrlenu(frames);
    const AbortCause *cause = NULL;
    size_t blamed = 0;
    for (size_t i = 0; i + 1 < count && !frames[i].interrupted; i++) {
        const AbortCause *named = cause_named_by(&frames[i]);
        if (named && (!named->vague || !cause || cause->vague)) {
            cause = named;
            blamed = i + 1;
        }
    }
    if (!cause)
        return;
    while (blamed + 1 < count && is_runtime(&frames[blamed]))
        blamed++;
    finding_note(finding, "%s", finding->message);
    finding_message(finding, "%s %s", cause->message, phrase_function(&frames[blamed]).text);
    if (cause->help)
        finding_help(finding, "%s", cause->help);
    finding->blamed_frame = blamed;
    if (strcmp(cause->function, "__cxa_throw") == 0)
        explain_obstacle(machine, finding, blamed);
}
