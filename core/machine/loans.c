/* The features that parts of a program may use although the core lacks them. */
#include "core/machine/loans.h"

#include "core/base/containers.h"
#include "core/machine/execution.h"

#include <string.h>

void machine_lend(Machine *machine, FeatureLoan loan)
{
    arrput(machine->loans, loan);
    engine_set_loans(machine->loans, arrlenu(machine->loans));
    NOTIFY(machine, features_lent, &loan);
}

void machine_restore_loans(Machine *machine, const FeatureLoan *loans)
{
    size_t count = arrlenu(loans);
    if (count == arrlenu(machine->loans) &&
        (!count || memcmp(loans, machine->loans, count * sizeof *loans) == 0))
        return;
    ARRAY_ASSIGN(machine->loans, loans);
    engine_set_loans(machine->loans, count);
}

FeatureSet machine_features_at(const Machine *machine, GuestAddr pc)
{
    return features_with_loans(machine->target.cpu, machine->loans, arrlenu(machine->loans), pc);
}

FeatureSet machine_features_anywhere(const Machine *machine)
{
    return features_with_all_loans(machine->target.cpu, machine->loans, arrlenu(machine->loans));
}
