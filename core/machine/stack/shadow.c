/* The open calls of one stack, and the record of those that were open at its peak. */
#include "core/machine/stack/internal.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 64,
    /* Past this depth the outer half of the calls is forgotten. */
    MAX_CAPACITY = 1 << 24,
    /*
     * Generated code has the host's stack pointer here, so a signal handler that a library has
     * installed without SA_ONSTACK needs room below the frames.
     */
    SPARE_FRAMES = 16384 / sizeof(ShadowFrame),
    /* Thumb-1 code uses `bl` as a far jump, which never returns. Such calls are cut to this. */
    MAX_CALLS_AT_ONE_SP = 16,
};

size_t stack_depth(const Stack *stack)
{
    return (size_t)(stack->base - stack->shadow_stack.innermost);
}

static void resize(Stack *stack, size_t capacity, size_t kept)
{
    size_t frames = SPARE_FRAMES + capacity + 1;
    size_t slots = stack->owner->has_counters ? capacity + 1 : 0;
    ShadowFrame *storage = alloc_resize(NULL, (frames + slots) * sizeof *storage);
    ShadowFrame *base = storage + SPARE_FRAMES + capacity;
    *base = (ShadowFrame){stack->owner->default_host_return, stack->spec.top, UINT64_MAX};
    if (kept)
        memcpy(base - kept, stack->shadow_stack.innermost, kept * sizeof *storage);
    if (slots && stack->storage)
        memcpy(base + slots - kept,
               counter_slot(&stack->shadow_stack, stack->shadow_stack.innermost),
               (kept + 1) * sizeof *storage);
    else if (slots)
        base[slots] = (ShadowFrame){0};
    free(stack->storage);
    stack->shadow_stack.counter_offset = (ptrdiff_t)(slots * sizeof *storage);
    stack->storage = storage;
    stack->saved = NULL;
    stack->base = base;
    stack->shadow_stack.innermost = base - kept;
    stack->shadow_stack.full = base - capacity;
}

void stacks_keep_counters(Stacks *stacks)
{
    stacks->has_counters = true;
}

static void copy_counter(const Stack *stack, ShadowFrame *to, ShadowFrame *from)
{
    if (stack->shadow_stack.counter_offset)
        *counter_slot(&stack->shadow_stack, to) = *counter_slot(&stack->shadow_stack, from);
}

void shadow_prepare(Stack *stack)
{
    if (!stack->storage)
        resize(stack, FIRST_CAPACITY, 0);
}

void shadow_reset(Stack *stack, size_t capacity)
{
    if (!stack->storage || (size_t)(stack->base - stack->shadow_stack.full) != capacity)
        resize(stack, capacity, 0);
    stack->base->sp = stack->spec.top;
    stack->shadow_stack.innermost = stack->base;
}

size_t stack_calls_open_at(const Stack *stack, GuestAddr sp)
{
    return (size_t)(stack->base - shadow_frame_from(stack, sp));
}

GuestAddr stack_return_address(const Stack *stack, size_t call)
{
    return (stack->base - call - 1)->return_address & ~(FRAME_INTERRUPTED | 1);
}

size_t stack_unchanged_depth(const Stack *stack)
{
    const uintptr_t stamp = stamped_host_return(stack->owner);
    ShadowFrame *frame = stack->shadow_stack.innermost;
    for (; frame != stack->base && frame->host_return != stamp; frame++)
        frame->host_return = stamp;
    return (size_t)(stack->base - frame);
}

void shadow_release(Stack *stack)
{
    free(stack->storage);
    stack->storage = stack->base = stack->shadow_stack.innermost = stack->shadow_stack.full = NULL;
}

ShadowStack *stack_shadow(Stack *stack)
{
    shadow_prepare(stack);
    return &stack->shadow_stack;
}

/* Returns whether any frame went. */
static bool thin_out(Stack *stack)
{
    ShadowFrame *kept = stack->base;
    size_t run = 0;
    for (ShadowFrame *frame = stack->base; frame-- != stack->shadow_stack.innermost;) {
        run = frame_sp(frame) == frame_sp(kept) ? run + 1 : 0;
        kept -= run < MAX_CALLS_AT_ONE_SP;
        *kept = *frame;
        copy_counter(stack, kept, frame);
    }
    bool thinned = kept != stack->shadow_stack.innermost;
    stack->shadow_stack.innermost = kept;
    return thinned;
}

static void make_space(Stack *stack)
{
    size_t capacity = (size_t)(stack->base - stack->shadow_stack.full);
    bool moved = thin_out(stack);
    size_t depth = stack_depth(stack);
    if (depth > capacity / 2 && capacity < MAX_CAPACITY) {
        resize(stack, capacity * 2, depth);
    } else if (depth > capacity / 2) {
        resize(stack, capacity, capacity / 2);
        moved = stack->inexact = true;
    }
    for (ShadowFrame *frame = stack->shadow_stack.innermost; moved && frame != stack->base; frame++)
        frame->sp &= ~FRAME_RECORDED;
}

void stack_call(Stack *stack, GuestAddr return_address, GuestAddr sp)
{
    shadow_prepare(stack);
    if (stack->shadow_stack.innermost <= stack->shadow_stack.full)
        make_space(stack);
    *--stack->shadow_stack.innermost =
        (ShadowFrame){stack->owner->default_host_return, sp, return_address};
    copy_counter(stack, stack->shadow_stack.innermost, stack->shadow_stack.innermost + 1);
}

ShadowFrame *shadow_frame_from(const Stack *stack, GuestAddr sp)
{
    ShadowFrame *low = stack->shadow_stack.innermost;
    ShadowFrame *high = stack->base;
    if (low == high || frame_sp(low) >= sp)
        return low;
    while (low < high) {
        ShadowFrame *middle = low + (high - low) / 2;
        if (frame_sp(middle) < sp)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool shadow_has_frame_at(const Stack *stack, GuestAddr sp)
{
    const ShadowFrame *frame = shadow_frame_from(stack, sp);
    return frame != stack->base && frame_sp(frame) == sp;
}

/* A push overwrites a frame's mark, so only what was called since the last peak is copied. */
void shadow_record_peak(Stack *stack)
{
    size_t depth = stack_depth(stack);
    size_t recorded = arrlenu(stack->peak_frames);
    arrsetlen(stack->peak_frames, depth);
    for (ShadowFrame *frame = stack->shadow_stack.innermost; depth-- > 0; frame++) {
        if ((frame->sp & FRAME_RECORDED) && depth < recorded)
            break;
        frame->sp |= FRAME_RECORDED;
        stack->peak_frames[depth] = *frame;
    }
}
