/* Names the variable behind a null that the compiler has folded into a constant. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* If the line that runs at `moment` dereferences such a variable, says where it became null. */
bool describe_null_variable(Explanation *explanation, uint64_t moment);

/* The same for the line that passed or stored the constant that the slice ends in. */
void describe_folded_null(Explanation *explanation, const Slice *slice);
