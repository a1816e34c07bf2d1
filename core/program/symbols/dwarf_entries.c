/* Reads attributes and children of DWARF entries, for those who walk debug info. */
#include "core/program/symbols/dwarf_entries.h"

#include <dwarf.h>

bool next_unit(Dwarf *dwarf, Dwarf_CU **cu, Dwarf_Die *unit)
{
    Dwarf_Die split;
    uint8_t type;
    if (!dwarf || dwarf_get_units(dwarf, *cu, cu, NULL, &type, unit, &split) != 0)
        return false;
    if (type == DW_UT_skeleton && split.addr)
        *unit = split;
    return true;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
    Dwarf_Attribute found;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &value) == 0 ? value
                                                                                      : otherwise;
}

bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target)
{
    Dwarf_Attribute found;
    return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), target) != NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static void visit_variables(Dwarf_Die *parent, VariableVisitor *visit, void *context,
                            unsigned depth)
{
    FOR_EACH_CHILD (die, parent) {
        const int tag = dwarf_tag(&die);
        if (tag == DW_TAG_variable)
            visit(context, &die);
        else if (depth && (tag == DW_TAG_namespace || tag == DW_TAG_subprogram ||
                           tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine))
            visit_variables(&die, visit, context, depth - 1);
    }
}

void die_visit_variables(Dwarf_Die *parent, VariableVisitor *visit, void *context)
{
    const unsigned deepest = 64;
    visit_variables(parent, visit, context, deepest);
}

bool die_static_address(Dwarf_Die *variable, uint64_t *address)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_getlocation(dwarf_attr(variable, DW_AT_location, &location), &operations, &count) !=
            0 ||
        count != 1)
        return false;
    *address = operations->number;
    return operations->atom == DW_OP_addr ||
           (operations->atom == DW_OP_addrx &&
            dwarf_getlocation_attr(&location, operations, &indexed) == 0 &&
            dwarf_formaddr(&indexed, address) == 0);
}
