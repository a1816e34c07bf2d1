/* What a snapshot holds, for snapshot.c, redo.c and page_copies.c. */
#pragma once

#include "core/base/failure.h"
#include "core/memory/internal.h"
#include "core/memory/snapshot.h"

#include <string.h>

typedef struct SavedPage {
    GuestAddr key;
    uint8_t *bytes; /* from the pool, or NULL for zeroes */
    uint64_t born;  /* of its area */
    bool shared;    /* likewise */
    bool busy;      /* changed since the last sweep */
} SavedPage;

typedef enum CopyState {
    COPY_UNSETTLED, /* it stands for the page, which mem_settle has yet to write */
    COPY_CURRENT,   /* the page holds the same, and the latest snapshot hears before that ends */
    COPY_GONE,
} CopyState;

typedef struct PageCopy {
    union {
        GuestAddr key;
        SavedPage page;
    };
    CopyState state;
} PageCopy;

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

/* What it takes to go back to this snapshot from the next. */
struct MemorySnapshot {
    uint64_t serial;
    MemorySnapshot *earlier, *later;
    SavedPage *pages; /* oldest first, which matters between two views of one page */
    FormerArea *former;
    ProtectedRange *protected_ranges; /* an stb_ds set, of those in `former` */
    GuestAddr new_start, new_end;     /* around the areas that were mapped since */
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
/* False if the page had those contents already. */
bool saved_page_put_back(GuestMemory *memory, const SavedPage *saved);

/* NULL if there is none. */
PageCopy *page_copy_at(GuestMemory *memory, GuestAddr page);
SavedPage page_copy_take(PageCopy *copy);
/* `copy` may be NULL. */
void page_copy_drop(GuestMemory *memory, PageCopy *copy);

void snapshot_include_new(MemorySnapshot *snapshot, GuestAddr start, GuestAddr end);
/* Brings the host's protection up to date, for writable areas from this serial on. */
void snapshot_protect_areas(GuestMemory *memory, uint64_t born_from);
/* Chooses the snapshot that hears of changes, which may be NULL, and protects pages to suit. */
void snapshot_set_latest(GuestMemory *memory, MemorySnapshot *snapshot);
/* These two are for the latest snapshot. The first has it hear again of the pages that it holds. */
void snapshot_protect_pages(GuestMemory *memory, const MemorySnapshot *snapshot);
void snapshot_restore_layout(GuestMemory *memory, MemorySnapshot *snapshot);
