/*
 * Weighs register maps for a region. Any map is as correct as any other.
 *
 * A guest register that is not pinned costs a load or a store at each access. Reading one that has
 * just been stored also stalls the host, unless a scratch register still has a copy. So where many
 * registers are short-lived, it pays to leave some pinned registers empty and let them all share
 * those.
 */
#include "core/engine/x86/map_choice.h"

enum {
    ACCESS_COST = 4,
    COST_PER_PIN_CHANGED = 14,
    MOST_EMPTY_PINS = 4,
};

/* By the number of empty pinned registers. */
static const int fresh_read_costs[MOST_EMPTY_PINS + 1] = {10, 7, 5, 4, 3};

void usage_add(Usage *usage, const RegisterUse *use, uint32_t written, unsigned visits)
{
    for (size_t r = 0; r < GUEST_REGISTERS; r++) {
        usage->accesses[r] += visits * ((use->inputs >> r & 1) + (use->writes >> r & 1));
        usage->fresh_reads[r] +=
            visits * (((use->inputs & written) >> r & 1) + (use->rereads >> r & 1));
    }
}

static unsigned empty_pins(const RegisterMap *map)
{
    unsigned count = 0;
    for (size_t pin = 0; pin < mapped_pins(); pin++)
        count += map->guest[pin] == NO_GUEST;
    return count;
}

static uint32_t pinned_by(const RegisterMap *map)
{
    uint64_t pinned = 0;
    for (size_t pin = 0; pin < PINNED_REGISTERS; pin++)
        pinned |= (uint64_t)1 << map->guest[pin];
    return (uint32_t)pinned;
}

static int cost_in_memory(const Usage *usage, size_t r, unsigned empty)
{
    return (int)usage->accesses[r] * ACCESS_COST +
           (int)usage->fresh_reads[r] * fresh_read_costs[empty];
}

static int cost_of_map(const Usage *usage, const RegisterMap *map)
{
    const uint32_t pinned = pinned_by(map);
    const unsigned empty = empty_pins(map);
    int cost = COST_PER_PIN_CHANGED *
               (int)(usage->crossings * maps_difference(map, map_of(USUAL_MAP)) +
                     usage->to_neighbour * maps_difference(map, map_of(usage->neighbour)));
    for (size_t r = 0; r < GUEST_REGISTERS; r++)
        cost += pinned >> r & 1 ? 0 : cost_in_memory(usage, r, empty);
    return cost;
}

/* The pinned register whose guest register would be missed least. */
static size_t cheapest_pin(const Usage *usage, const RegisterMap *map)
{
    const unsigned empty = empty_pins(map);
    size_t cheapest = 0;
    int lowest = INT32_MAX;
    for (size_t pin = 0; pin < PINNED_REGISTERS; pin++) {
        const unsigned r = map->guest[pin];
        if (r != NO_GUEST && r != guest_sp_register() &&
            cost_in_memory(usage, r, empty) <= lowest) {
            lowest = cost_in_memory(usage, r, empty);
            cheapest = pin;
        }
    }
    return cheapest;
}

/* Gives the cheapest pinned register to whichever guest register makes the best map, or to none. */
static RegisterMap with_best_change(const Usage *usage, const RegisterMap *map)
{
    const size_t pin = cheapest_pin(usage, map);
    const uint64_t excluded = pinned_by(map) | (uint64_t)(empty_pins(map) == MOST_EMPTY_PINS)
                                                   << NO_GUEST;
    RegisterMap best = *map;
    int lowest = cost_of_map(usage, map);
    for (unsigned r = 0; r <= NO_GUEST; r++) {
        if ((excluded >> r & 1) || (r != NO_GUEST && !usage->accesses[r]))
            continue;
        RegisterMap changed = *map;
        changed.guest[pin] = (uint8_t)r;
        if (cost_of_map(usage, &changed) < lowest) {
            lowest = cost_of_map(usage, &changed);
            best = changed;
        }
    }
    return best;
}

MapId map_choose(const Usage *usage)
{
    RegisterMap best = *map_of(USUAL_MAP);
    if (cost_of_map(usage, map_of(usage->neighbour)) < cost_of_map(usage, &best))
        best = *map_of(usage->neighbour);
    for (;;) {
        const RegisterMap next = with_best_change(usage, &best);
        if (!maps_difference(&next, &best))
            return map_intern(&best);
        best = next;
    }
}
