/* Finds the code that filled an array, and left one element out. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/*
 * For a load of an element that nothing has set since the moment `since`: describes the stores
 * that set the elements beside it, if a loop made them or they had fixed indexes.
 */
bool describe_filling_of_neighbours(Explanation *explanation, const SliceStep *load,
                                    uint64_t since);
