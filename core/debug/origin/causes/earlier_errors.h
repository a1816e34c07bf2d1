/* Describes the first memory error of a run, if the crash's own trail has not led to it. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

void describe_earlier_error(Explanation *explanation, const Finding *finding);
