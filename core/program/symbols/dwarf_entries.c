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
