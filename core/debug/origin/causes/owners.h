/* Describes how a pointer outlived its block: which place kept it, and where it had been copied. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* `stale` follows a pointer that was used after `freed` had freed its block. */
void describe_stale_pointer(Explanation *explanation, const HeapCall *freed, const Slice *stale);
/* The store by which the address of a local variable came to outlive its function. */
void describe_escape(Explanation *explanation, const Slice *pointer);
