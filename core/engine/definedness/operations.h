/* TCG's operations on integers and vectors, which touch nothing but their own slots. */
#pragma once

#include "core/engine/definedness/op_list.h"

void evaluate_arithmetic(const Step *step, Value *slots);
void evaluate_vector(const Step *step, Value *slots);

/* All ones if the TCG condition holds. */
Bits compare_bits(TCGCond condition, Bits a, Bits b, unsigned width);

/* Whether two values are one and the same, so that their difference is 0 whatever they hold. */
static inline bool are_same(const Value *a, const Value *b)
{
    return a == b || (a->copy_of && a->copy_of == b->copy_of && a->bits.value == b->bits.value &&
                      a->bits.undefined == b->bits.undefined);
}
