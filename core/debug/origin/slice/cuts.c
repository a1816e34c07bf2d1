/* Looks for a cursor among the loads that gave a pointer, or the offset that was added to it. */
#include "core/debug/origin/slice/cuts.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/pool_calls.h"

enum {
    LONGEST_CUT = 64, /* instructions from reading a cursor to advancing it */
    LARGEST_PIECE = 1 << 24,
    MOST_TRIES = 4,
};

/* `start` is the address that the cursor stood for. */
static bool is_advanced(Past *past, SliceStep load, GuestAddr start, Cut *cut)
{
    const AddressRange place = {load.address, load.address + load.size};
    uint64_t moment = load.site.moment;
    const Executed *executed = NULL;
    while (moment < load.site.moment + LONGEST_CUT && (executed = past_executed(past, moment)) &&
           !ranges_overlap(executed->stored, place))
        moment++;
    if (load.kind != STEP_LOAD || !site_is_in_program(&load.site) || !executed ||
        !ranges_overlap(executed->stored, place) || !past_go(past, moment + 1))
        return false;
    const uint64_t advance =
        state_word_now(past, &(StateWord){load.address, .size = load.size}) - load.value;
    const DataNode *address = advance - 1 < LARGEST_PIECE && past_go(past, load.site.moment)
                                  ? address_node(past, load.address, false)
                                  : NULL;
    if (!address)
        return false;
    name_access(past, &load, address);
    *cut =
        (Cut){load.address, {OBJECT_CUT, start, advance, load.name, .block.made.entered = moment}};
    return true;
}

static bool is_advanced_offset(Past *past, const SliceStep *sum, Cut *cut)
{
    if (sum->node >= MOST_DATA_NODES || !past_go(past, sum->site.moment))
        return false;
    const Slice offset = slice_from_node(past, &past_flow(past)->nodes[sum->node], FOLLOW_POINTER);
    for (const SliceStep *step = offset.steps;
         step < offset.steps + min_u64(arrlenu(offset.steps), MOST_TRIES); step++) {
        if (step->kind == STEP_LOAD && step->value == sum->value &&
            is_advanced(past, *step, sum->address + sum->value, cut))
            return true;
    }
    return false;
}

bool find_cut(Past *past, const Slice *pointer, Cut *cut)
{
    unsigned tries = 0;
    for (const SliceStep *step = pointer->steps;
         tries < MOST_TRIES && step < pointer->steps + arrlenu(pointer->steps); step++) {
        const bool is_read = step->kind == STEP_LOAD && !step->is_slot;
        tries += is_read || step->kind == STEP_INDEX;
        if (is_read ? is_advanced(past, *step, step->value, cut)
                    : step->kind == STEP_INDEX && is_advanced_offset(past, step, cut))
            return true;
    }
    return false;
}
