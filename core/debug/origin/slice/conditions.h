/* Follows the values that a conditional instruction tested. */
#pragma once

#include "core/debug/origin/slice/slice.h"

typedef struct TestedValue {
    Slice slice;
    uint64_t value;
    uint64_t other; /* that it was compared with */
} TestedValue;

/*
 * An stb_ds array, without constants. With `only_zeroes` it has no other values, which is quicker.
 */
TestedValue *tested_values(Past *past, uint64_t test, bool only_zeroes);

/* Whether the step that gave `tested` its value is one of the other slice's too. */
bool joins_slice(const Slice *tested, const Slice *slice);

/* The last of the few tests before a moment that took the value which a slice follows. */
bool find_test_of(Past *past, const Slice *slice, uint64_t before, uint64_t *test,
                  TestedValue *tested);
