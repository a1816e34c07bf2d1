/* Finds the links that bring an endless loop or recursion back to where it began. */
#pragma once

#include "core/debug/origin/causes/explanation.h"
#include "core/debug/origin/slice/iterations.h"

/* Describes them, and the store that closed their cycle. False if the iteration follows none. */
bool describe_cyclic_data(Explanation *explanation, const Iteration *iteration);
