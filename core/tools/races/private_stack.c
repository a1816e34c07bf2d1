/*
 * Skips the accesses of a busy thread to frames that no other thread can know of. They are most of
 * what unoptimised code does, and of the work on a local array.
 *
 * This is escape analysis at run time. When a thread stores a pointer into its stack anywhere else,
 * or sends anything through the kernel, all frames that it has open become shared for good.
 *
 * What was skipped before that cannot be compared with another thread's access afterwards. So that
 * this hides as little as it can, nothing is skipped until the checks have begun to cost time.
 */
#include "core/tools/races/internal.h"

enum {
    ACCESSES_BEFORE_SKIPPING = 100 * 1000
};

/* Only what the stack has really reached is skipped, in case its stated size is too large. */
static void update_unchecked(Races *races)
{
    PrivateStack *own = &races->thread_state->private_stack;
    const Stack *stack = machine_thread_stack(races->machine, races->thread);
    const StackSpec *spec = stack_spec(stack);
    const GuestAddr lowest = spec->top - stack_high_water(stack);
    if (own->accesses >= ACCESSES_BEFORE_SKIPPING && is_in_window(&own->extent, lowest))
        own->unchecked = (AccessWindow){.start = lowest,
                                        .count = own->extent.start + own->extent.count - lowest};
    races->unchecked = own->unchecked;
}

void private_stack_resume(Races *races)
{
    PrivateStack *own = &races->thread_state->private_stack;
    if (!races->state->has_threads)
        return;
    if (own->is_set_up) {
        if (own->accesses >= ACCESSES_BEFORE_SKIPPING)
            update_unchecked(races);
        return;
    }
    own->is_set_up = true;
    const StackSpec *spec = stack_spec(machine_thread_stack(races->machine, races->thread));
    const GuestAddr sp = races->thread->regs.sp,
                    bottom = spec->top - min_u64(spec->top, spec->size);
    if ((spec->kind == STACK_MAIN || spec->kind == STACK_THREAD) && bottom < sp && sp <= spec->top)
        own->extent = (AccessWindow){.start = bottom, .count = sp - bottom};
}

void private_stack_share(Races *races)
{
    PrivateStack *own = &races->thread_state->private_stack;
    const GuestAddr sp = running_sp(races);
    const Stack *stack = machine_thread_stack(races->machine, races->thread);
    const StackSpec *spec = stack_spec(stack);
    /* On a coroutine's or a signal's stack, SP says nothing of which frames are open. */
    if (spec->top - min_u64(spec->top, spec->size) != own->extent.start || sp < own->extent.start)
        own->extent.count = 0;
    else
        own->extent.count = min_u64(own->extent.count, sp - own->extent.start);
    races->unchecked = own->unchecked = (AccessWindow){0};
    update_unchecked(races);
}

void private_stack_note_store(Races *races, GuestAddr address, unsigned size)
{
    const AccessWindow *extent = &races->thread_state->private_stack.extent;
    const unsigned word = races->word_size;
    if (!extent->count || is_in_window(extent, address))
        return;
    for (unsigned offset = 0; offset + word <= size; offset += word) {
        const uint64_t value = word == sizeof(uint64_t)
                                   ? accessed_value(races, address + offset, sizeof(uint64_t))
                                   : accessed_value(races, address + offset, sizeof(uint32_t));
        if (is_in_window(extent, value % KERNEL_OBJECTS)) {
            private_stack_share(races);
            return;
        }
    }
}
