/* Address ranges that may nest, sorted so that the innermost at an address is quick to find. */
#pragma once

#include "core/base/base.h"

typedef struct Span {
    GuestAddr start, end;
    uint64_t value;   /* the owner's own */
    size_t enclosing; /* how far back the span that covers this one's start is, or 0 */
} Span;

/* `spans` is an stb_ds array. Of spans with the same range, the lowest value is found. */
void spans_sort(Span *spans);

/* NULL if none covers `address`. */
const Span *spans_find(const Span *spans, GuestAddr address);

/* How many start at or below `address`. */
size_t spans_up_to(const Span *spans, GuestAddr address);
