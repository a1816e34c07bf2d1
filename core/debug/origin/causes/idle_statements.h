/* Finds a statement near the trail that has no effect, such as `a == b;`. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

void describe_idle_statement(Explanation *explanation);
