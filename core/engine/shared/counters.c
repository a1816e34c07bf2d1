/* The counts of generated code, and the clients' counters that each stands for. */
#include "core/engine/shared/counters.h"

#include "core/base/containers.h"

enum {
    MAX_COUNTS = 1 << COUNT_ID_BITS,
    /* More than one translation needs. */
    COUNTS_IN_RESERVE = 1 << 12,
};

typedef struct Attached {
    GuestAddr pc;
    uint64_t *counter;
    CountId count;
} Attached;

static struct {
    uint64_t values[MAX_COUNTS];
    uint32_t *first;    /* for each count but 0, where its part of `attached` starts */
    Attached *attached; /* in the order of their counts */
} counts;

CountId counters_new_count(void)
{
    arrput(counts.first, (uint32_t)arrlenu(counts.attached));
    CountId count = (CountId)arrlenu(counts.first);
    counts.values[count] = 0;
    return count;
}

void counters_attach(GuestAddr pc, const CounterProbes *probes)
{
    for (unsigned i = 0; i < probes->count; i++)
        arrput(counts.attached,
               ((Attached){pc, probes->counters[i], (CountId)arrlenu(counts.first)}));
}

uint64_t *counters_place_of(CountId count)
{
    return &counts.values[count];
}

static void add_to_counters(CountId count, GuestAddr from, uint64_t amount)
{
    for (size_t i = counts.first[count - 1];
         i < arrlenu(counts.attached) && counts.attached[i].count == count; i++) {
        if (counts.attached[i].pc >= from)
            *counts.attached[i].counter += amount;
    }
}

void counters_take_back(Position at)
{
    if (at.count)
        add_to_counters(at.count, key_pc(at.key), UINT64_MAX);
}

void engine_update_counters(void)
{
    for (CountId count = 1; count <= arrlenu(counts.first); count++) {
        if (counts.values[count])
            add_to_counters(count, 0, counts.values[count]);
        counts.values[count] = 0;
    }
}

bool counters_are_full(void)
{
    return arrlenu(counts.first) > MAX_COUNTS - COUNTS_IN_RESERVE;
}

void counters_clear(void)
{
    arrfree(counts.first);
    arrfree(counts.attached);
}
