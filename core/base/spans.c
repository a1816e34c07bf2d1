/* Sorts nested address ranges, and finds the innermost one at an address. */
#include "core/base/spans.h"

#include "core/base/containers.h"

static int outermost_first(const void *left, const void *right)
{
    const Span *a = left;
    const Span *b = right;
    if (a->start != b->start)
        return compare_u64(a->start, b->start);
    return a->end != b->end ? compare_u64(b->end, a->end) : compare_u64(b->value, a->value);
}

static const Span *covering(const Span *span, GuestAddr address)
{
    while (address >= span->end) {
        if (!span->enclosing)
            return NULL;
        span -= span->enclosing;
    }
    return span;
}

void spans_sort(Span *spans)
{
    if (!spans)
        return;
    qsort(spans, arrlenu(spans), sizeof *spans, outermost_first);
    for (size_t i = 0; i < arrlenu(spans); i++) {
        const Span *outer = i ? covering(&spans[i - 1], spans[i].start) : NULL;
        spans[i].enclosing = outer ? (size_t)(&spans[i] - outer) : 0;
    }
}

size_t spans_up_to(const Span *spans, GuestAddr address)
{
    size_t low = 0;
    for (size_t high = arrlenu(spans); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (spans[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const Span *spans_find(const Span *spans, GuestAddr address)
{
    size_t count = spans_up_to(spans, address);
    return count ? covering(&spans[count - 1], address) : NULL;
}
