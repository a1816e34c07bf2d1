/* Names the frames of a call chain, and folds its recursions. */
#include "core/machine/findings/backtrace.h"

#include "core/base/containers.h"
#include "core/machine/findings/call_sites.h"

#include <fnmatch.h>
#include <string.h>

enum {
    MAX_ROWS = 1000,
    MAX_INLINED = 32,
    NEARBY_CALLS = 8,
    /* A recursion through several places is listed call by call until it is this long. */
    MIN_FOLDED_CALLS = 6,
};

/* A place that calls were made from, and what it adds up to in the stretch being folded. */
typedef struct Site {
    size_t last; /* its outermost frame in the chain */
    bool listed;
    BacktraceFrame row;
} Site;

typedef struct Folder {
    Symbols *symbols;
    const CallFrame *frames;
    Site *sites;
    size_t *site_of; /* for each frame */
    unsigned cycles;
    Backtrace backtrace;
} Folder;

static char *copy_or_null(const char *text)
{
    return text ? alloc_string(text) : NULL;
}

void backtrace_append(Backtrace *backtrace, BacktraceFrame frame)
{
    frame.place.function = copy_or_null(frame.place.function);
    frame.place.file = copy_or_null(frame.place.file);
    frame.place.path = copy_or_null(frame.place.path);
    frame.place.module = copy_or_null(frame.place.module);
    arrput(backtrace->frames, frame);
}

static void free_strings(const SourcePlace *place)
{
    free((void *)place->function);
    free((void *)place->file);
    free((void *)place->path);
    free((void *)place->module);
}

void frame_name_as_signal(BacktraceFrame *frame)
{
    free_strings(&frame->place);
    frame->place = (SourcePlace){.function = alloc_string("<signal frame>")};
}

void backtrace_remove(Backtrace *backtrace, size_t index)
{
    free_strings(&backtrace->frames[index].place);
    arrdel(backtrace->frames, index);
}

void backtrace_free(Backtrace *backtrace)
{
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++)
        free_strings(&backtrace->frames[i].place);
    arrfree(backtrace->frames);
}

/* Sites are numbered as the map holds them, in the order first met. */
static void find_sites(Folder *folder, size_t count)
{
    struct {
        GuestAddr key;
        size_t value;
    } *by_pc = NULL;
    for (size_t i = 0; i < count; i++) {
        GuestAddr pc = folder->frames[i].pc;
        /* A recursion comes back to a place within a few calls, and hashing costs far more. */
        size_t back = 1;
        while (back <= min_u64(i, NEARBY_CALLS) && folder->frames[i - back].pc != pc)
            back++;
        ptrdiff_t known = back <= min_u64(i, NEARBY_CALLS) ? (ptrdiff_t)folder->site_of[i - back]
                                                           : hmgeti(by_pc, pc);
        if (known < 0) {
            known = hmlen(by_pc);
            hmput(by_pc, pc, i);
        }
        by_pc[known].value = i;
        folder->site_of[i] = (size_t)known;
    }
    folder->sites = alloc_zeroed(hmlenu(by_pc), sizeof(Site));
    for (size_t site = 0; site < hmlenu(by_pc); site++)
        folder->sites[site].last = by_pc[site].value;

    hmfree(by_pc);
}

static void count_call(BacktraceFrame *row, const CallFrame *frame)
{
    row->pc = frame->pc;
    row->interrupted |= frame->interrupted;
    row->frame_bytes = max_u64(row->frame_bytes, frame->bytes);
    row->total_bytes += frame->bytes;
    row->repeat++;
}

/* The bytes belong to the real function, which follows those inlined into it. */
static void add_rows(Folder *folder, BacktraceFrame row)
{
    if (arrlenu(folder->backtrace.frames) >= MAX_ROWS) {
        folder->backtrace.omitted += row.repeat;
        return;
    }
    SourcePlace places[MAX_INLINED];
    size_t count = symbols_locate(folder->symbols, row.pc, places, COUNT_OF(places));
    /* Above an interrupted call lies what the kernel saved, named after the handler's way back. */
    if (row.interrupted && folder->backtrace.frames && !arrlast(folder->backtrace.frames).cycle)
        frame_name_as_signal(&arrlast(folder->backtrace.frames));
    for (size_t i = 0; i < count; i++) {
        BacktraceFrame named = row;
        named.place = places[i];
        named.interrupted = row.interrupted && i == 0;
        if (i + 1 < count)
            named.frame_bytes = named.total_bytes = 0;
        backtrace_append(&folder->backtrace, named);
    }
}

/* Keeps the order, and folds only neighbours. */
static void list_in_order(Folder *folder, size_t start, size_t end)
{
    BacktraceFrame row = {0};
    for (size_t i = start; i < end; i++) {
        count_call(&row, &folder->frames[i]);
        if (i + 1 == end || folder->site_of[i + 1] != folder->site_of[i]) {
            add_rows(folder, row);
            row = (BacktraceFrame){0};
        }
    }
}

/* Lists each site once, as first met, however irregular the order of the calls. */
static void list_as_cycle(Folder *folder, size_t start, size_t end)
{
    folder->cycles++;
    for (size_t i = start; i < end; i++) {
        Site *site = &folder->sites[folder->site_of[i]];
        if (!site->listed) {
            site->listed = true;
            site->row.cycle = folder->cycles;
            add_rows(folder, site->row);
        }
    }
}

/* Folds the shortest stretch from `start` that no site reaches out of, and returns its end. */
static size_t fold_stretch(Folder *folder, size_t start)
{
    size_t end = start + 1;
    size_t distinct = 0;
    for (size_t i = start; i < end; i++) {
        Site *site = &folder->sites[folder->site_of[i]];
        distinct += site->row.repeat == 0;
        count_call(&site->row, &folder->frames[i]);
        end = max_u64(end, site->last + 1);
    }
    size_t calls = end - start;
    if (distinct > 1 && calls >= MIN_FOLDED_CALLS && calls >= 2 * distinct)
        list_as_cycle(folder, start, end);
    else
        list_in_order(folder, start, end);
    return end;
}

/* What an ifunc chose, such as `strlen`, has no symbol in a stripped library; its caller has. */
static void name_imported_functions(Symbols *symbols, Backtrace *backtrace)
{
    BacktraceFrame *rows = backtrace->frames;
    for (size_t i = 0; i + 1 < arrlenu(rows); i++) {
        const BacktraceFrame *caller = &rows[i + 1];
        if (!rows[i].place.function && rows[i].place.module && caller->place.module &&
            strcmp(rows[i].place.module, caller->place.module) != 0 && !caller->interrupted &&
            !caller->cycle)
            rows[i].place.function = import_called_at(symbols, caller->pc);
    }
}

Backtrace backtrace_from_chain(Symbols *symbols, const CallChain *chain)
{
    CallFrame *frames = NULL;
    for (size_t i = 0; i < chain->count; i++)
        arrput(frames, chain->frames[i]);
    CallChain merged = {frames, chain->count, chain->inexact};
    chain_merge_far_jumps(symbols, &merged);
    const size_t count = frames ? merged.count : 0;
    Folder folder = {
        .symbols = symbols,
        .frames = frames,
        .site_of = alloc_zeroed(count, sizeof(size_t)),
        .backtrace = {.inexact = chain->inexact},
    };
    find_sites(&folder, count);
    for (size_t start = 0; start < count;)
        start = fold_stretch(&folder, start);
    free(folder.sites);
    free(folder.site_of);
    arrfree(frames);
    name_imported_functions(symbols, &folder.backtrace);
    return folder.backtrace;
}

const BacktraceFrame *backtrace_real_frame(const Backtrace *backtrace)
{
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++) {
        if (!backtrace->frames[i].place.inlined)
            return &backtrace->frames[i];
    }
    return NULL;
}

uint64_t backtrace_bytes(const Backtrace *backtrace)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++)
        bytes += backtrace->frames[i].total_bytes;
    return bytes;
}

bool name_is_function(const char *function, const char *name)
{
    size_t length = strlen(name);
    /* What may follow is a parameter list, or a compiler's suffix such as ".constprop.0". */
    return function && strncmp(function, name, length) == 0 && strchr("(.", function[length]);
}

bool frame_is_in_function(const BacktraceFrame *frame, const char *name)
{
    return name_is_function(frame->place.function, name);
}

bool frame_is_in_toolchain(const BacktraceFrame *frame)
{
    static const char *const folders[] = {"/usr/include",   "/usr/*-*/include", "/usr/lib",
                                          "/opt/devkitpro", "/rustc",           "/usr/src/rustc-*"};
    const char *path = frame->place.path;
    for (size_t i = 0; path && i < COUNT_OF(folders); i++) {
        if (fnmatch(folders[i], path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    }
    return path && strstr(path, "/rustlib/");
}

bool backtrace_has_function(const Backtrace *backtrace, const char *name)
{
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++) {
        if (frame_is_in_function(&backtrace->frames[i], name))
            return true;
    }
    return false;
}

bool frame_is_in_own_source(const BacktraceFrame *frame)
{
    return frame->place.line && !frame_is_in_toolchain(frame);
}

const BacktraceFrame *backtrace_blamed_frame(const Backtrace *backtrace, bool skips_innermost)
{
    const size_t count = arrlenu(backtrace->frames);
    size_t first = 0;
    while (skips_innermost && first + 1 < count && backtrace->frames[first++].place.inlined)
        continue;
    for (size_t i = first; i < count; i++) {
        if (frame_is_in_own_source(&backtrace->frames[i]))
            return &backtrace->frames[i];
    }
    return count ? &backtrace->frames[first] : NULL;
}
