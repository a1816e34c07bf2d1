/*
 * Going back past a snapshot in such a way that memory can return to it. After any number of calls
 * of mem_rewind and mem_undo, or of mem_redo, memory must not be used until mem_settle.
 */
#pragma once

#include "core/memory/snapshot.h"

typedef struct MemoryRedo MemoryRedo;

/* Whether mem_undo can go back as far as this snapshot. Some changes to shared memory prevent it.
 */
bool mem_can_undo_to(const GuestMemory *memory, const MemorySnapshot *snapshot);

/* As mem_restore of the latest snapshot, but far quicker if few of its pages will be used. */
void mem_rewind(GuestMemory *memory);

/* Drops the latest snapshot, and goes back to the one before it. The result leads to the former. */
MemoryRedo *mem_undo(GuestMemory *memory);

/*
 * Goes forward, and takes the dropped snapshot again. Memory may be in any state that it had gone
 * through between the two snapshots. The redo is used up.
 */
MemorySnapshot *mem_redo(GuestMemory *memory, MemoryRedo *redo);

void mem_settle(GuestMemory *memory);

/* Pages are put back only when they are used. For a long run, that is better done in bulk. */
void mem_expect_run(GuestMemory *memory, uint64_t instructions);

void mem_drop_redo(GuestMemory *memory, MemoryRedo *redo);
