/*
 * A machine as it once was: threads, stacks, symbols, count, outcome and the tools' state. Memory
 * has snapshots of its own; findings and breakpoints are left as they are. Restoring gives each
 * thread and stack its old address again, so a guest system's pointers to them still hold.
 */
#pragma once

#include "core/machine/machine.h"

typedef struct MachineSnapshot MachineSnapshot;

MachineSnapshot *machine_snapshot(Machine *machine);
/* Of the part that can grow large. */
size_t machine_snapshot_bytes(const MachineSnapshot *snapshot);
/* How many pages of the tools' state a snapshot would have to copy now. */
size_t machine_tool_pages_to_save(const Machine *machine);
void machine_restore(Machine *machine, const MachineSnapshot *snapshot);
/* Call before the machine is destroyed. */
void machine_drop_snapshot(MachineSnapshot *snapshot);

/* Has a thread that stands at a breakpoint stop there again. */
void machine_rearm_breakpoints(Machine *machine);
