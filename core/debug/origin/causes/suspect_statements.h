/* Finds statements that a correct program hardly has, where they bear on what has been described.
 */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* For a crash at `moment`, after all its other steps. */
void describe_suspect_statements(Explanation *explanation, uint64_t moment);
