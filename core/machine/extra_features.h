/*
 * Where the user named no core, code that needs a newer one is given its features and runs on. The
 * program is still told of the core that it started on, through HWCAP and the ID registers.
 */
#pragma once

#include "core/machine/machine.h"

/* Only between runs. */
void machine_add_features(Machine *machine, ExtraFeatures extra);
/* For a snapshot. `extra_features` is an stb_ds array. */
void machine_restore_features(Machine *machine, const ExtraFeatures *extra_features);

/* The core's own features, with those added for the code at `pc`, or for any code. */
FeatureSet machine_features_at(const Machine *machine, GuestAddr pc);
FeatureSet machine_features_anywhere(const Machine *machine);
