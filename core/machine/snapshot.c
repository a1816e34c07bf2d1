/* Saves and restores a machine's threads, stacks, symbols and tools. */
#include "core/machine/snapshot.h"

#include "core/base/containers.h"
#include "core/machine/execution.h"
#include "core/machine/extra_features.h"
#include "core/machine/stack/snapshot.h"

#include <string.h>

typedef struct SavedThread {
    GuestThread *thread;
    GuestThread state;
    ThreadTracking tracking;
} SavedThread;

struct MachineSnapshot {
    SavedThread *threads;
    StacksSnapshot *stacks;
    SymbolsSnapshot *symbols;
    uint64_t instructions;
    Outcome outcome;
    SavedTool *tools;
    GuestThread *current;
    ExclusiveMonitor monitor;
    uint32_t next_thread_id;
    uint64_t unaligned_after;
    ExtraFeatures *extra_features;
};

static void copy_tracking(ThreadTracking *to, const ThreadTracking *from)
{
    ThreadTracking before = *to;
    *to = *from;
    to->references = before.references;
    to->tool_states = before.tool_states;
    ARRAY_ASSIGN(to->tool_states, from->tool_states);
    to->awaited = before.awaited;
    ARRAY_ASSIGN(to->awaited, from->awaited);
    free(before.mismatch.chain.frames);
    size_t size = from->mismatch.chain.count * sizeof(CallFrame);
    to->mismatch.chain.frames =
        size ? memcpy(alloc_resize(NULL, size), from->mismatch.chain.frames, size) : NULL;
}

MachineSnapshot *machine_snapshot(Machine *machine)
{
    const Execution *execution = machine->execution;
    MachineSnapshot *snapshot = NEW(MachineSnapshot);
    *snapshot = (MachineSnapshot){NULL,
                                  stacks_snapshot(machine->stacks),
                                  symbols_snapshot(machine->symbols),
                                  machine->instructions,
                                  machine->outcome,
                                  tools_save(machine),
                                  execution->thread,
                                  execution->monitor,
                                  execution->next_thread_id,
                                  execution->unaligned_after,
                                  NULL};
    ARRAY_ASSIGN(snapshot->extra_features, machine->extra_features);
    for (size_t i = 0; i < arrlenu(machine->threads); i++) {
        GuestThread *thread = machine->threads[i];
        SavedThread saved = {thread, .state = *thread};
        copy_tracking(&saved.tracking, thread->tracking);
        thread->tracking->references++;
        arrput(snapshot->threads, saved);
    }
    return snapshot;
}

size_t machine_snapshot_bytes(const MachineSnapshot *snapshot)
{
    return stacks_snapshot_bytes(snapshot->stacks);
}

size_t machine_tool_pages_to_save(const Machine *machine)
{
    size_t pages = 0;
    ToolSet left = LISTENERS(machine, pages_to_save);
    for (Tool *tool; (tool = next_tool(machine, &left));)
        pages += tool->type->events.pages_to_save(tool);
    return pages;
}

void machine_restore(Machine *machine, const MachineSnapshot *snapshot)
{
    while (arrlenu(machine->threads))
        thread_release(arrpop(machine->threads));
    for (size_t i = 0; i < arrlenu(snapshot->threads); i++) {
        const SavedThread *saved = &snapshot->threads[i];
        *saved->thread = saved->state;
        copy_tracking(saved->thread->tracking, &saved->tracking);
        saved->thread->tracking->references++;
        arrput(machine->threads, saved->thread);
    }
    stacks_restore(machine->stacks, snapshot->stacks);
    symbols_restore(machine->symbols, snapshot->symbols);
    machine->instructions = snapshot->instructions;
    machine->outcome = snapshot->outcome;
    machine_restore_features(machine, snapshot->extra_features);

    Execution *execution = machine->execution;
    execution->thread = snapshot->current;
    execution->monitor = snapshot->monitor;
    execution->next_thread_id = snapshot->next_thread_id;
    execution->unaligned_after = snapshot->unaligned_after;
    tools_restore(machine, snapshot->tools);
}

void machine_drop_snapshot(MachineSnapshot *snapshot)
{
    for (size_t i = 0; i < arrlenu(snapshot->threads); i++) {
        SavedThread *saved = &snapshot->threads[i];
        free(saved->tracking.mismatch.chain.frames);
        arrfree(saved->tracking.tool_states);
        arrfree(saved->tracking.awaited);
        thread_release(saved->thread);
    }
    arrfree(snapshot->threads);
    arrfree(snapshot->extra_features);
    tools_drop_saved(snapshot->tools);
    stacks_drop_snapshot(snapshot->stacks);
    symbols_drop_snapshot(snapshot->symbols);
    free(snapshot);
}

void machine_rearm_breakpoints(Machine *machine)
{
    for (size_t i = 0; i < arrlenu(machine->threads); i++)
        machine->threads[i]->tracking->probed_pc = 0;
}
