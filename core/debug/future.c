/*
 * The checkpoints that lie ahead of the machine. The search for an origin goes back and forth over
 * the whole run, so it keeps those that it has gone back past, and returns to them with no replay.
 * The nearest can be reached from any moment since the latest checkpoint of the past.
 */
#include "core/debug/internal.h"

#include "core/base/containers.h"

enum {
    /* Putting back so few at once is quicker than meeting them one by one. */
    MOST_PAGES_TO_RESTORE = 1024,
};

static void drop_nearest(Debugger *debugger)
{
    Checkpoint checkpoint = arrpop(debugger->future);
    machine_drop_snapshot(checkpoint.machine);
    mem_drop_redo(debugger->machine->memory, checkpoint.redo);
    hmfree(checkpoint.min_depths);
}

void future_drop_up_to(Debugger *debugger, uint64_t instructions)
{
    while (arrlenu(debugger->future) && future_nearest(debugger) <= instructions)
        drop_nearest(debugger);
}

uint64_t future_nearest(const Debugger *debugger)
{
    return arrlenu(debugger->future) ? arrlast(debugger->future).instructions : UINT64_MAX;
}

uint64_t future_latest_up_to(const Debugger *debugger, uint64_t instructions)
{
    for (size_t i = 0; i < arrlenu(debugger->future); i++) {
        if (debugger->future[i].instructions <= instructions)
            return debugger->future[i].instructions;
    }
    return 0;
}

size_t future_pages(const Debugger *debugger)
{
    size_t pages = 0;
    for (size_t i = 0; i < arrlenu(debugger->future); i++)
        pages += debugger->future[i].pages;
    return pages;
}

void future_keep_after(Debugger *debugger, size_t index)
{
    GuestMemory *memory = debugger->machine->memory;
    if (index + 1 == arrlenu(debugger->checkpoints) &&
        mem_snapshot_pages(debugger->checkpoints[index].memory) > MOST_PAGES_TO_RESTORE)
        mem_rewind(memory);
    const bool can_undo = index + 1 == arrlenu(debugger->checkpoints) ||
                          mem_can_undo_to(memory, debugger->checkpoints[index].memory);
    if (!can_undo)
        future_drop_up_to(debugger, UINT64_MAX);
    for (size_t i = index + 1; i < arrlenu(debugger->checkpoints); i++)
        debugger->checkpoints[i].pages = checkpoint_memory(&debugger->checkpoints[i]);
    while (can_undo && index + 1 < arrlenu(debugger->checkpoints)) {
        Checkpoint checkpoint = arrpop(debugger->checkpoints);
        checkpoint.redo = mem_undo(memory);
        arrput(debugger->future, checkpoint);
    }
    mem_settle(memory);
}

void future_go_up_to(Debugger *debugger, uint64_t instructions)
{
    GuestMemory *memory = debugger->machine->memory;
    while (arrlenu(debugger->future) && future_nearest(debugger) <= instructions) {
        Checkpoint checkpoint = arrpop(debugger->future);
        checkpoint.memory = mem_redo(memory, checkpoint.redo);
        arrput(debugger->checkpoints, checkpoint);
    }
    mem_settle(memory);
    history_restore(debugger, &arrlast(debugger->checkpoints));
}
