/* The profile's counters, and the cache of which counter follows which. */
#include "core/engine/shared/profile.h"

#include <string.h>
#include <sys/mman.h>

ProfileState profiling;

void profiling_start(void)
{
    if (profiling.were_used)
        memset(&profiling, 0, sizeof profiling);
    if (!is_profiling())
        return;
    profiling.were_used = true;
    /* Each call reads the cache at a place of its own, which small pages make a TLB miss. */
    (void)madvise((void *)align_down((uintptr_t)profiling.cache, GUEST_PAGE_SIZE),
                  sizeof profiling.cache, MADV_HUGEPAGE);
}

void profiling_pages_changed(GuestAddr start)
{
    const Region *region = mem_region_at(engine.config.memory, start);
    if (region && region->kind != REGION_ANONYMOUS && (region->permissions & ACCESS_FETCH)) {
        profiling.cache_is_stale = true;
        profiling.code_has_gone = false;
    }
}

CodeRange profiling_function_at(GuestAddr pc)
{
    return engine.config.profile.function_at(engine.config.profile.context, pc);
}

CounterId profiling_next(CounterId from, GuestAddr target, Transfer transfer)
{
    const ProfileHooks *hooks = &engine.config.profile;
    CounterStep *step =
        &profiling
             .cache[transfer][((from * COUNTER_HASH_FACTOR + target) & COUNTER_HASH_MASK) >> 1];
    if (step->target != target || step->from != from) {
        CounterId to = hooks->next(hooks->context, from, target & ~(GuestAddr)1, transfer);
        *step = (CounterStep){target, from, to};
    }
    return step->to;
}

static void charge_at(int64_t budget)
{
    const ShadowStack *shadow_stack = vcpu.thread->shadow_stack;
    profiling.counts[*counter_slot(shadow_stack, shadow_stack->innermost)] +=
        (uint64_t)(profiling.charged_at - budget);
    profiling.charged_at = budget;
}

void profile_counters_charge(bool with_this_instruction)
{
    const Generator *running = vcpu.running;
    if (!running)
        charge_at(vcpu.budget);
    else
        charge_at(running->budget() + (with_this_instruction ? 0 : running->position().unfinished));
}

void profile_counters_transfer(const ShadowStack *shadow_stack, GuestAddr target, Transfer transfer)
{
    CounterId *slot = counter_slot(shadow_stack, shadow_stack->innermost);
    *slot = profiling_next(*slot, target, transfer);
}

void profiling_reach_block(GuestAddr pc, int64_t budget)
{
    if (profiling.cache_is_stale)
        memset(profiling.cache, 0, sizeof profiling.cache);
    profiling.cache_is_stale = false;
    charge_at(budget);
    profile_counters_transfer(vcpu.thread->shadow_stack, pc, TRANSFER_JUMP);
}

const uint64_t *profile_counters(void)
{
    return profiling.counts;
}
