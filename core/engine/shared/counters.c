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
    int sign;
} Attached;

typedef struct Count {
    uint32_t first;     /* where its part of `attached` starts */
    CountId next_block; /* in a trace, if that block's count is derived from this one; or 0 */
    CountId side_exit;  /* how often the trace was left between the two; or 0 */
} Count;

static struct {
    uint64_t values[MAX_COUNTS];
    Count *all;         /* but for count 0 */
    Attached *attached; /* in the order of their counts */
} counts;

CountId counters_new_count(void)
{
    arrput(counts.all, ((Count){.first = (uint32_t)arrlenu(counts.attached)}));
    CountId count = (CountId)arrlenu(counts.all);
    counts.values[count] = 0;
    return count;
}

void counters_attach(GuestAddr pc, const CounterProbes *probes, int sign)
{
    for (unsigned i = 0; i < probes->count; i++)
        arrput(counts.attached,
               ((Attached){pc, probes->counters[i], (CountId)arrlenu(counts.all), sign}));
}

void counters_derive(CountId count, CountId previous, CountId side_exit)
{
    counts.all[previous - 1].next_block = count;
    counts.all[previous - 1].side_exit = side_exit;
}

uint64_t *counters_place_of(CountId count)
{
    return &counts.values[count];
}

static void add_to_counters(CountId count, GuestAddr from, uint64_t amount)
{
    for (size_t i = counts.all[count - 1].first;
         i < arrlenu(counts.attached) && counts.attached[i].count == count; i++) {
        if (counts.attached[i].pc >= from)
            *counts.attached[i].counter += amount * (uint64_t)counts.attached[i].sign;
    }
}

void counters_take_back(Position at)
{
    if (!at.count)
        return;
    add_to_counters(at.count, key_pc(at.key), UINT64_MAX);
    if (counts.all[at.count - 1].next_block)
        counts.values[counts.all[at.count - 1].next_block]--;
}

void engine_update_counters(void)
{
    for (CountId count = 1; count <= arrlenu(counts.all); count++) {
        const Count *from = &counts.all[count - 1];
        if (from->next_block)
            counts.values[from->next_block] +=
                counts.values[count] - counts.values[from->side_exit];
    }
    for (CountId count = 1; count <= arrlenu(counts.all); count++) {
        if (counts.values[count])
            add_to_counters(count, 0, counts.values[count]);
        counts.values[count] = 0;
    }
}

bool counters_are_full(void)
{
    return arrlenu(counts.all) > MAX_COUNTS - COUNTS_IN_RESERVE;
}

void counters_clear(void)
{
    arrfree(counts.all);
    arrfree(counts.attached);
}
