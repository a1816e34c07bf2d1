/* The features that parts of a program may use although the core lacks them. */
#include "core/machine/extra_features.h"

#include "core/base/containers.h"
#include "core/machine/execution.h"

#include <string.h>

void machine_add_features(Machine *machine, ExtraFeatures extra)
{
    arrput(machine->extra_features, extra);
    engine_set_extra_features(machine->extra_features, arrlenu(machine->extra_features));
    NOTIFY(machine, features_added, &extra);
}

void machine_restore_features(Machine *machine, const ExtraFeatures *extra_features)
{
    size_t count = arrlenu(extra_features);
    if (count == arrlenu(machine->extra_features) &&
        (!count ||
         memcmp(extra_features, machine->extra_features, count * sizeof *extra_features) == 0))
        return;
    ARRAY_ASSIGN(machine->extra_features, extra_features);
    engine_set_extra_features(machine->extra_features, count);
}

FeatureSet machine_features_at(const Machine *machine, GuestAddr pc)
{
    return features_at(machine->target.cpu, machine->extra_features,
                       arrlenu(machine->extra_features), pc);
}

FeatureSet machine_features_anywhere(const Machine *machine)
{
    return features_anywhere(machine->target.cpu, machine->extra_features,
                             arrlenu(machine->extra_features));
}
