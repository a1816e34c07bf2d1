/* Describes the code that set an object up, and left out the part that `load` reads. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* A test or a copy of the unwritten value often stands beside the line that should have set it. */
void describe_first_read(Explanation *explanation, uint64_t made, const SliceStep *load);

/* Members are mostly set in their order, so the missing store belongs beside these. */
void describe_adjacent_members(Explanation *explanation, const Object *object, uint64_t made,
                               const SliceStep *load);

/* The code that set up the rest of an object is the code that left this part out. */
void describe_first_store(Explanation *explanation, const Object *object, uint64_t made,
                          const SliceStep *load);
