/*
 * Earlier states of guest memory. A snapshot starts empty and keeps each page as it is first
 * written, so taking or restoring one costs in proportion to the pages written in between.
 * Translated code stays unless its bytes change.
 */
#pragma once

#include "core/memory/memory.h"

typedef struct MemorySnapshot MemorySnapshot;

/* It saves at once the pages that changed since the last one, as they will probably change again.
 */
MemorySnapshot *mem_snapshot(GuestMemory *memory);
/* The same without that, which is cheaper if few pages will be written before the next. */
MemorySnapshot *mem_snapshot_for_short_run(GuestMemory *memory);

/* Puts back contents and layout. The snapshot stays, and all later ones are dropped. */
void mem_restore(GuestMemory *memory, MemorySnapshot *snapshot);

/* Any snapshot can be dropped without harm to the others. */
void mem_drop_snapshot(GuestMemory *memory, MemorySnapshot *snapshot);

/* How many pages it holds. */
size_t mem_snapshot_pages(const MemorySnapshot *snapshot);
/* How many pages of memory it saves by keeping no copy of those that held zeroes. */
size_t mem_snapshot_spared_pages(const MemorySnapshot *snapshot);
/* Calls `alarm`, which may be NULL, when it comes to hold more than so many. The guest may be
 * running. */
void mem_snapshot_set_alarm(MemorySnapshot *snapshot, size_t pages, void (*alarm)(void *context),
                            void *context);
/* How many more it keeps alive, of memory that the guest has unmapped. */
size_t mem_snapshot_unmapped_pages(MemorySnapshot *snapshot);

/* How many writable pages were mapped after the latest. It ignores them, and the next will not. */
size_t mem_pages_since_snapshot(const GuestMemory *memory);

/* About how many pages differ from what the latest holds of them. It compares only a sample. */
size_t mem_estimate_changed_pages(GuestMemory *memory);

/* How many pages have been saved for all snapshots, as a measure of their cost. */
uint64_t mem_pages_ever_saved(const GuestMemory *memory);
/* The same for the pages that going back or forward has had to look at. */
uint64_t mem_pages_ever_moved(const GuestMemory *memory);

/* False if nothing wrote to the range, or mapped it, between this snapshot and the next. */
bool mem_snapshot_may_have_written(MemorySnapshot *snapshot, GuestAddr start, GuestAddr end);

/*
 * A region that the guest may write and that a file or, if `forked`, another process shares; or
 * NULL. Restoring would change it for them too.
 */
const Region *mem_shared_with_host(const GuestMemory *memory, bool forked);

/* If so, a forked process that restores a snapshot might write into this one's memory. */
bool mem_has_ever_shared(const GuestMemory *memory);
