/*
 * Keeps each call site's share of its heap. A new peak copies nothing: it only gets a new number,
 * and a site saves its share when it first changes after that.
 */
#include "core/tools/heap_profile/heap_profile.h"

#include "core/base/containers.h"
#include "core/explain/report/report.h"
#include "core/tools/allocations/allocations.h"

#include <string.h>

enum {
    MOST_HOLDERS = 200
};

typedef struct Amount {
    uint64_t bytes, blocks;
} Amount;

typedef struct HeapUse {
    Amount now, peak;
    uint64_t peak_number, peak_after, allocations;
} HeapUse;

typedef struct SiteUse {
    Amount now, at_peak;
    uint64_t peak_number; /* that `at_peak` belongs to */
    const HeapUse *heap;
    CallSiteId id;
} SiteUse;

static const char *const heap_names[] = {"malloc", "linear", "vram", "pools"};

typedef struct HeapProfile {
    Allocations *allocations;
    HeapUse heaps[COUNT_OF(heap_names)];
    SiteUse *sites;  /* by id; both are stb_ds arrays */
    HeapPeak *peaks; /* of the latest report */
} HeapProfile;

static Amount at_peak(const SiteUse *site)
{
    return site->peak_number == site->heap->peak_number ? site->at_peak : site->now;
}

static void count(Tool *tool, const HeapBlock *block, int64_t sign)
{
    HeapProfile *profile = tool->data;
    HeapUse *heap =
        &profile->heaps[block->family < FAMILY_LINEAR ? 0 : 1 + block->family - FAMILY_LINEAR];
    while (arrlenu(profile->sites) <= block->allocated_at)
        arrput(profile->sites, ((SiteUse){.heap = heap}));
    SiteUse *site = &profile->sites[block->allocated_at];
    site->heap = heap;
    site->at_peak = at_peak(site);
    site->peak_number = heap->peak_number;
    site->now =
        (Amount){site->now.bytes + (uint64_t)sign * block->size, site->now.blocks + (uint64_t)sign};
    heap->now =
        (Amount){heap->now.bytes + (uint64_t)sign * block->size, heap->now.blocks + (uint64_t)sign};
    heap->allocations += sign > 0;
    if (sign > 0 && heap->now.bytes > heap->peak.bytes) {
        heap->peak = heap->now;
        heap->peak_number++;
        heap->peak_after = tool->machine->instructions;
    }
}

static void allocated(Tool *tool, GuestThread *thread, const HeapBlock *block, bool is_zeroed)
{
    (void)thread;
    (void)is_zeroed;
    count(tool, block, 1);
}

static void freed(Tool *tool, GuestThread *thread, const HeapBlock *block)
{
    (void)thread;
    count(tool, block, -1);
}

static void resized(Tool *tool, GuestThread *thread, const HeapBlock *old, const HeapBlock *block)
{
    freed(tool, thread, old);
    count(tool, block, 1);
}

static int largest_first(const void *left, const void *right)
{
    const SiteUse *a = left;
    const SiteUse *b = right;
    return compare_u64(at_peak(b).bytes, at_peak(a).bytes) ?: compare_u64(a->id, b->id);
}

static PeakShare *holders_of(const HeapProfile *profile, const HeapUse *heap)
{
    SiteUse *sites = NULL;
    for (size_t i = 0; i < arrlenu(profile->sites); i++) {
        SiteUse site = profile->sites[i];
        site.id = (CallSiteId)i;
        if (site.heap == heap && at_peak(&site).bytes)
            arrput(sites, site);
    }
    if (sites)
        qsort(sites, arrlenu(sites), sizeof *sites, largest_first);
    PeakShare *holders = NULL;
    for (size_t i = 0; i < min_u64(arrlenu(sites), MOST_HOLDERS); i++) {
        PeakShare holder = {at_peak(&sites[i]).bytes, at_peak(&sites[i]).blocks,
                            .backtrace = allocations_backtrace(profile->allocations, sites[i].id)};
        holder.caller =
            (size_t)(backtrace_blamed_frame(&holder.backtrace, true) - holder.backtrace.frames);
        arrput(holders, holder);
    }
    arrfree(sites);
    return holders;
}

static void free_peaks(HeapProfile *profile)
{
    for (size_t i = 0; i < arrlenu(profile->peaks); i++) {
        for (size_t j = 0; j < arrlenu(profile->peaks[i].holders); j++)
            backtrace_free(&profile->peaks[i].holders[j].backtrace);
        arrfree(profile->peaks[i].holders);
    }
    arrfree(profile->peaks);
}

static void add_to_report(Tool *tool, Report *report)
{
    HeapProfile *profile = tool->data;
    free_peaks(profile);
    for (size_t i = 0; i < COUNT_OF(heap_names); i++) {
        const HeapUse *heap = &profile->heaps[i];
        if (heap->peak.bytes)
            arrput(profile->peaks,
                   ((HeapPeak){heap_names[i], heap->peak.bytes, heap->peak.blocks, heap->peak_after,
                               heap->allocations, holders_of(profile, heap)}));
    }
    report->heaps = profile->peaks;
}

static void start(Tool *tool)
{
    static const AllocationEvents events = {
        .allocated = allocated, .resized = resized, .freed = freed};
    ((HeapProfile *)tool->data)->allocations = allocations_listen(tool, &events);
}

static void stop(Tool *tool)
{
    HeapProfile *profile = tool->data;
    free_peaks(profile);
    arrfree(profile->sites);
}

static HeapProfile *copy_counts(HeapProfile *to, const HeapProfile *from)
{
    memcpy(to->heaps, from->heaps, sizeof to->heaps);
    ARRAY_ASSIGN(to->sites, from->sites);
    return to;
}

static void *save(Tool *tool)
{
    return copy_counts(NEW(HeapProfile), tool->data);
}

static void restore(Tool *tool, const void *saved)
{
    copy_counts(tool->data, saved);
}

static void drop_saved(void *saved)
{
    arrfree(((HeapProfile *)saved)->sites);
    free(saved);
}

const ToolType heap_profile_tool = {
    "heap-profile",
    sizeof(HeapProfile),
    .events = {.start = start,
               .stop = stop,
               .save = save,
               .restore = restore,
               .drop_saved = drop_saved,
               .add_to_report = add_to_report},
};
