/* Says where a size or an index was worked out, without its whole past. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* For a block that was too small. */
void describe_size_of_block(Explanation *explanation, const HeapCall *made);

/* For the index of a load, if it was worked out on a line that no step has named. */
void describe_index_of_read(Explanation *explanation, const SliceStep *load);

/* If the number lost bits to a type of 8 or 16, names the line and the variable. */
bool describe_narrowing(Explanation *explanation, const Slice *slice, const char *subject);
