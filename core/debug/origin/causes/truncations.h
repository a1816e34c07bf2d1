/* Describes a pointer that lost its upper half. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* For a slice that ends in END_TRUNCATED. */
void describe_truncation(Explanation *explanation, const Slice *slice);
