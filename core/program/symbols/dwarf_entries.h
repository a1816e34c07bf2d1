/* Walking and reading the entries of debug information. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#define FOR_EACH_CHILD(child, parent)                                                              \
    for (Dwarf_Die child, *more_##child = dwarf_child(parent, &child) == 0 ? &child : NULL;        \
         more_##child; more_##child = dwarf_siblingof(&child, &child) == 0 ? &child : NULL)

/* Start with `*cu` NULL. Gives the split unit in place of a skeleton. `dwarf` may be NULL. */
bool next_unit(Dwarf *dwarf, Dwarf_CU **cu, Dwarf_Die *unit);

/* These follow an entry to its declaration or its abstract origin. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise);
bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target);

/* Visits each variable in a unit or a function, and in the namespaces and blocks within it. */
typedef void VariableVisitor(void *context, Dwarf_Die *variable);
void die_visit_variables(Dwarf_Die *parent, VariableVisitor *visit, void *context);

/* False unless the variable has one address for the whole run. That is its address in the file. */
bool die_static_address(Dwarf_Die *variable, uint64_t *address);
