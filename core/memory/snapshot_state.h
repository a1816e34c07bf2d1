/* What a snapshot holds, for snapshot.c, redo.c and page_copies.c. */
#pragma once

#include "core/base/failure.h"
#include "core/memory/internal.h"
#include "core/memory/snapshot.h"

#include <string.h>

/* An area as it was before it was removed (it then has its memory with it) or protected. */
typedef struct FormerArea {
    Area area;
    bool removed, counted;
    size_t resident_pages; /* once counted */
} FormerArea;

typedef struct ProtectedRange {
    struct {
        GuestAddr start, end;
    } key;
} ProtectedRange;

enum {
    KNOWN_DISCARDS = 16,
    /* A search repeats its short runs, and would put back a cluster's idle pages each time. */
    SHORTEST_RUN_FOR_CLUSTERS = 1 << 14,
    SHORTEST_RUN_FOR_NEW_CLUSTERS = 1 << 17, /* which need memory too */
};

/* What it takes to go back to this snapshot from the next. */
struct MemorySnapshot {
    uint64_t serial;
    uint64_t identity; /* its first serial, which it keeps when it is undone and redone */
    MemorySnapshot *earlier, *later;
    PageList pages; /* oldest first, which matters between two views of one page */
    FormerArea *former;
    ProtectedRange *protected_ranges; /* an stb_ds set, of those in `former` */
    GuestAddr new_start, new_end;     /* around what was mapped since, or discarded unsaved */
    /* Each page in these is either saved or holds zeroes. Only the latest snapshot has any. */
    struct KnownDiscard {
        GuestAddr start, end;
    } discards[KNOWN_DISCARDS];
    unsigned next_discard;
    /* Shared memory that is older than the snapshot, or is a file, has gained or lost a view. */
    bool changes_sharing;
    unsigned restores;
    size_t faults; /* how often it has had to save pages before a write */
    size_t alarm_pages;
    void (*alarm)(void *context); /* or NULL */
    void *alarm_context;
};

static inline void must(int error)
{
    if (error)
        fatal("cannot keep a snapshot of guest memory: %s", strerror(-error));
}

SavedPage saved_page_from(GuestMemory *memory, const Area *area, GuestAddr page);
bool saved_page_differs(GuestMemory *memory, const Area *area, const SavedPage *saved);

/* NULL if there is none. */
SavedPage *page_copy_at(GuestMemory *memory, GuestAddr page);
/* Makes `page` the copy, and its page stale. True if there was one before, which it then holds. */
bool page_copy_exchange(GuestMemory *memory, SavedPage *page);
SavedPage page_copy_take(GuestMemory *memory, SavedPage *copy);
/* `copy` may be NULL. */
void page_copy_drop(GuestMemory *memory, SavedPage *copy);
/* Lets the host write to pages, until pages_protect. */
void pages_open(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end);
/* For a page that is open. No snapshot and no observer hears of it. */
void page_overwrite(GuestMemory *memory, const Area *area, const SavedPage *saved);

void snapshot_include_new(MemorySnapshot *snapshot, GuestAddr start, GuestAddr end);
/* These two are for the latest snapshot. The first has it hear again of the pages that it holds. */
void snapshot_protect_pages(GuestMemory *memory, const MemorySnapshot *snapshot);
void snapshot_restore_layout(GuestMemory *memory, MemorySnapshot *snapshot);
