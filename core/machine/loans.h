/*
 * Where the user named no core, code that needs a newer one is lent its features and runs on. The
 * program is still told of the core that it started on, through HWCAP and the ID registers.
 */
#pragma once

#include "core/machine/machine.h"

/* Only between runs. */
void machine_lend(Machine *machine, FeatureLoan loan);
/* For a snapshot. `loans` is an stb_ds array. */
void machine_restore_loans(Machine *machine, const FeatureLoan *loans);

/* The core's own features, with those lent to the code at `pc`, or to any code. */
FeatureSet machine_features_at(const Machine *machine, GuestAddr pc);
FeatureSet machine_features_anywhere(const Machine *machine);
