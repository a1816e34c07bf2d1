/* The call stacks that the engine's counters stand for. */
#pragma once

#include "core/engine/profile_counters.h"
#include "core/explain/report/call_tree.h"
#include "core/program/symbols/symbols.h"

typedef struct Profile Profile;

Profile *profile_create(Symbols *symbols);
void profile_destroy(Profile *profile);

ProfileHooks profile_hooks(Profile *profile);

/* With the counts so far. It stays the profile's. */
const CallNode *profile_tree(Profile *profile);
