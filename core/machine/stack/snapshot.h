/* Every stack as it once was. Restoring gives each Stack its old address again. */
#pragma once

#include "core/machine/stack/stack.h"

typedef struct StacksSnapshot StacksSnapshot;

StacksSnapshot *stacks_snapshot(const Stacks *stacks);
size_t stacks_snapshot_bytes(const StacksSnapshot *snapshot); /* of its frames */
void stacks_restore(Stacks *stacks, const StacksSnapshot *snapshot);
void stacks_drop_snapshot(StacksSnapshot *snapshot);
