#include "core/engine/tally_state.h"

#include <string.h>
#include <sys/mman.h>

Tallies tallies;

void tally_start(void)
{
    if (tallies.were_used)
        memset(&tallies, 0, sizeof tallies);
    if (!is_tallying())
        return;
    tallies.were_used = true;
    /* Each call reads the cache at a place of its own, which small pages make a TLB miss. */
    (void)madvise((void *)align_down((uintptr_t)tallies.cache, GUEST_PAGE_SIZE),
                  sizeof tallies.cache, MADV_HUGEPAGE);
}

void tally_pages_changed(GuestAddr start)
{
    const Region *region = mem_region_at(engine.config.memory, start);
    if (region && region->kind != REGION_ANONYMOUS && (region->permissions & ACCESS_FETCH)) {
        tallies.cache_is_stale = true;
        tallies.code_has_gone = false;
    }
}

CodeRange tally_function_at(GuestAddr pc)
{
    return engine.config.tally.function_at(engine.config.tally.context, pc);
}

TallyId tally_next(TallyId from, GuestAddr target, Transfer transfer)
{
    const TallyHooks *hooks = &engine.config.tally;
    TallyStep *step =
        &tallies.cache[transfer][((from * TALLY_HASH_FACTOR + target) & TALLY_HASH_MASK) >> 1];
    if (step->target != target || step->from != from) {
        TallyId to = hooks->next(hooks->context, from, target & ~(GuestAddr)1, transfer);
        *step = (TallyStep){target, from, to};
    }
    return step->to;
}

static void settle_at(int64_t budget)
{
    const StackCursor *cursor = engine.thread->cursor;
    tallies.counts[*tally_slot(cursor, cursor->innermost)] +=
        (uint64_t)(tallies.settled_at - budget);
    tallies.settled_at = budget;
}

void tally_settle(bool with_this_instruction)
{
    const Generator *running = engine.running;
    if (!running)
        settle_at(engine.budget);
    else
        settle_at(running->budget() + (with_this_instruction ? 0 : running->position().unfinished));
}

void tally_transfer(const StackCursor *cursor, GuestAddr target, Transfer transfer)
{
    TallyId *slot = tally_slot(cursor, cursor->innermost);
    *slot = tally_next(*slot, target, transfer);
}

void tally_reach_block(GuestAddr pc, int64_t budget)
{
    if (tallies.cache_is_stale)
        memset(tallies.cache, 0, sizeof tallies.cache);
    tallies.cache_is_stale = false;
    settle_at(budget);
    tally_transfer(engine.thread->cursor, pc, TRANSFER_JUMP);
}

const uint64_t *tally_counts(void)
{
    return tallies.counts;
}
