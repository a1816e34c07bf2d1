/*
 * How deep a stack has been. Its high-water mark is the whole of that. Its peak is what the user
 * asked about, which may be only the part below one function, or since some moment.
 */
#include "core/machine/stack/internal.h"

#include "core/base/containers.h"

/* The open call that entered the measured function, or NULL. A push has wiped an old one's mark. */
static const ShadowFrame *entry_frame(const Stack *stack)
{
    const ShadowFrame *frame = shadow_frame_from(stack, stack->entry.call_sp);
    for (; frame != stack->base && frame_sp(frame) == stack->entry.call_sp; frame++) {
        if (frame->sp & FRAME_ENTERED)
            return frame;
    }
    return stack->entry.is_outermost ? stack->base : NULL;
}

/* The SP that the peak is counted from; 0 while nothing counts. */
static GuestAddr counted_from(const Stack *stack)
{
    return stack->owner->below_function ? stack->entry.sp : stack->spec.top;
}

void stack_set_mark(Stack *stack)
{
    GuestAddr from = counted_from(stack);
    GuestAddr mark = max_u64(stack->lowest, from - min_u64(from, stack->peak));
    stack->shadow_stack.low =
        max_u64(mark, stack->spec.top - min_u64(stack->spec.top, stack->recent));
}

bool stack_note_depth(Stack *stack, int64_t sp, GuestAddr pc)
{
    uint64_t depth = stack->spec.top - (uint64_t)sp;
    stack->high_water = max_u64(stack->high_water, depth);
    stack->recent = max_u64(stack->recent, depth);

    const ShadowFrame *outer = stack->entry.sp ? entry_frame(stack) : stack->base;
    if (!outer)
        stack->entry = (FunctionEntry){0};
    int64_t from = (int64_t)counted_from(stack);
    if (!from || from - sp <= (int64_t)stack->peak)
        return false;
    stack->peak = (uint64_t)(from - sp);
    stack->peak_top = (GuestAddr)from;
    stack->peak_pc = pc;
    stack->peak_outer_calls = (size_t)(stack->base - outer);
    shadow_record_peak(stack);
    return true;
}

void stacks_measure_below_function(Stacks *stacks)
{
    stacks->below_function = true;
}

void stack_enter_function(Stack *stack, GuestAddr sp)
{
    if (stack->entry.sp >= sp && entry_frame(stack))
        return;
    ShadowFrame *frame = shadow_frame_from(stack, sp);
    stack->entry = (FunctionEntry){sp, frame_sp(frame), frame == stack->base};
    if (frame != stack->base)
        frame->sp |= FRAME_ENTERED;
    stack->ran_function = true;
    stack_set_mark(stack);
}

bool stack_is_measured(const Stack *stack)
{
    return stack->ran_function || !stack->owner->below_function;
}

void stacks_measure_afresh(Stacks *stacks)
{
    for (size_t i = 0; i < arrlenu(stacks->all); i++) {
        stacks->all[i]->peak = 0;
        stacks->all[i]->saved = NULL;
        stack_set_mark(stacks->all[i]);
    }
}

uint64_t stack_end_period(Stack *stack, GuestAddr sp)
{
    if (!sp)
        sp = stack_depth(stack) ? frame_sp(stack->shadow_stack.innermost) : stack->spec.top;
    uint64_t now = stack->spec.top - min_u64(sp, stack->spec.top);
    uint64_t deepest = max_u64(stack->recent, now);
    stack->recent = now;
    stack_set_mark(stack);
    return deepest;
}

uint64_t stack_peak(const Stack *stack)
{
    return stack->peak;
}

uint64_t stack_high_water(const Stack *stack)
{
    return stack->high_water;
}

bool stack_outgrown(const Stack *stack)
{
    return stack->spec.size && stack->high_water > stack->spec.size;
}

bool stack_overflowed_enlarged(const Stack *stack)
{
    return stack->overflowed_enlarged;
}

bool stack_peak_is_deepest(const Stack *stack)
{
    return stack->peak_top - stack->peak == stack->spec.top - stack->high_water;
}
