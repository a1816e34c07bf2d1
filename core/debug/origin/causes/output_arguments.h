/* Finds the call that was given a variable's address, and returned without setting it. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* For a local variable that nothing has written since the moment `since`, when `load` reads it. */
void describe_unused_output(Explanation *explanation, const Object *variable, uint64_t since,
                            const SliceStep *load);
