#include "core/machine/snapshot.h"

#include "core/base/containers.h"
#include "core/machine/execution.h"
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
    Execution execution; /* of which only the plain numbers are used */
};

static void copy_tracking(ThreadTracking *to, const ThreadTracking *from)
{
    ThreadTracking before = *to;
    *to = *from;
    to->keepers = before.keepers;
    to->blocks = before.blocks;
    ARRAY_ASSIGN(to->blocks, from->blocks);
    free(before.stray.chain.frames);
    size_t size = from->stray.chain.count * sizeof(CallFrame);
    to->stray.chain.frames =
        size ? memcpy(alloc_resize(NULL, size), from->stray.chain.frames, size) : NULL;
}

MachineSnapshot *machine_snapshot(Machine *machine)
{
    MachineSnapshot *snapshot = NEW(MachineSnapshot);
    *snapshot = (MachineSnapshot){NULL,
                                  stacks_snapshot(machine->stacks),
                                  symbols_snapshot(machine->symbols),
                                  machine->instructions,
                                  machine->outcome,
                                  *machine->execution};
    for (size_t i = 0; i < arrlenu(machine->threads); i++) {
        GuestThread *thread = machine->threads[i];
        SavedThread saved = {thread, .state = *thread};
        copy_tracking(&saved.tracking, thread->tracking);
        thread->tracking->keepers++;
        arrput(snapshot->threads, saved);
    }
    return snapshot;
}

size_t machine_snapshot_bytes(const MachineSnapshot *snapshot)
{
    return stacks_snapshot_bytes(snapshot->stacks);
}

void machine_restore(Machine *machine, const MachineSnapshot *snapshot)
{
    while (arrlenu(machine->threads))
        thread_release(arrpop(machine->threads));
    for (size_t i = 0; i < arrlenu(snapshot->threads); i++) {
        const SavedThread *saved = &snapshot->threads[i];
        *saved->thread = saved->state;
        copy_tracking(saved->thread->tracking, &saved->tracking);
        saved->thread->tracking->keepers++;
        arrput(machine->threads, saved->thread);
    }
    stacks_restore(machine->stacks, snapshot->stacks);
    symbols_restore(machine->symbols, snapshot->symbols);
    machine->instructions = snapshot->instructions;
    machine->outcome = snapshot->outcome;

    Execution *execution = machine->execution;
    const Execution *then = &snapshot->execution;
    execution->thread = then->thread;
    execution->monitor = then->monitor;
    execution->next_thread_id = then->next_thread_id;
    execution->unaligned_after = then->unaligned_after;
    execution->tls.unchecked_threads = then->tls.unchecked_threads;
    execution->tls.last_checked = then->tls.last_checked;
    tls_watch_resume(machine);
}

void machine_drop_snapshot(MachineSnapshot *snapshot)
{
    for (size_t i = 0; i < arrlenu(snapshot->threads); i++) {
        SavedThread *saved = &snapshot->threads[i];
        free(saved->tracking.stray.chain.frames);
        arrfree(saved->tracking.blocks);
        thread_release(saved->thread);
    }
    arrfree(snapshot->threads);
    stacks_drop_snapshot(snapshot->stacks);
    symbols_drop_snapshot(snapshot->symbols);
    free(snapshot);
}

void machine_rearm_breakpoints(Machine *machine)
{
    for (size_t i = 0; i < arrlenu(machine->threads); i++)
        machine->threads[i]->tracking->attended_pc = 0;
}
