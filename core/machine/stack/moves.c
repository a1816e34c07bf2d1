/*
 * What a change of SP or a return means: growth, an unwinding, or a switch of stacks.
 *
 * SP computed from the old SP is growth, however far it goes. SP from anywhere else is a switch,
 * unless it lands in the same stack.
 */
#include "core/machine/stack/internal.h"

enum {
    /* Start-up code, such as glibc's on 32-bit ARM, pops arguments from above the first SP. */
    ABOVE_TOP = 256,
    /* Bounds our own memory when an enlarged stack fills with small frames. */
    MAX_ENLARGED_CALLS = 4000000,
};

/*
 * The innermost call that is still open once the program itself has put SP at `sp`. A signal that
 * came at that very SP is over: its handler has left by siglongjmp, as OpenSSL's probes of the CPU
 * do, or by an exception.
 */
static ShadowFrame *frame_after_jump(const Stack *stack, GuestAddr sp)
{
    ShadowFrame *frame = shadow_frame_from(stack, sp);
    while (frame != stack->base && frame_sp(frame) == sp &&
           frame->return_address & FRAME_INTERRUPTED)
        frame++;
    return frame;
}

static void unwind(Stack *stack, GuestAddr sp)
{
    ShadowFrame *frame = frame_after_jump(stack, sp);
    /* After a longjmp, the call that its target had made is over too. */
    if (frame != stack->shadow_stack.innermost && frame != stack->base && frame_sp(frame) == sp)
        frame++;
    stack->shadow_stack.innermost = frame;
    stack->inexact &= frame != stack->base;
}

/* The frames below were abandoned after all: what ran on `nested` ran on the stack around it. */
static Stack *merge_into_outer(Stack *nested)
{
    Stack *outer = nested->outer;
    outer->shadow_stack.innermost = frame_after_jump(outer, nested->spec.top);
    for (const ShadowFrame *frame = nested->base; frame-- != nested->shadow_stack.innermost;)
        stack_call(outer, frame->return_address, frame_sp(frame));
    stacks_forget(nested->owner, nested);
    return outer;
}

static bool has_outer(const Stack *stack)
{
    return stack->outer && !stack->outer->retired && stack_holds(stack->outer, stack->spec.top);
}

Growth stack_grow(Stack *stack, int64_t sp, GuestAddr pc)
{
    if (has_outer(stack) && !stack->limit && sp < (int64_t)stack->floor)
        stack = merge_into_outer(stack);
    Growth growth = {stack, false, false};
    if (sp >= (int64_t)stack->shadow_stack.low)
        return growth;
    growth.new_peak = stack_note_depth(stack, sp, pc);
    bool runaway = stack->spec.enlarged_size && stack_depth(stack) > MAX_ENLARGED_CALLS &&
                   stack_outgrown(stack);
    bool past_limit = stack->limit && sp < (int64_t)stack->limit;
    growth.overflows = (past_limit || runaway) && !stack->overflowed;
    stack->overflowed_enlarged |= growth.overflows;
    if (!growth.overflows)
        stack->lowest = min_u64(stack->lowest, (GuestAddr)(sp < 0 ? 0 : sp));
    else if (past_limit)
        stack->lowest = stack->limit;
    stack_set_mark(stack);
    return growth;
}

void stack_tolerate(Stack *stack, int64_t sp)
{
    stack->overflowed = true;
    stack->lowest = (GuestAddr)(sp < 0 ? 0 : sp);
    stack_set_mark(stack);
}

/*
 * A stack of unknown extent is as large as it has been seen to be. One that was never used is
 * dropped: hand-written assembly, such as a cipher that is short of registers, borrows SP as a
 * spare register.
 */
static void leave(Stacks *stacks, Stack *stack, GuestAddr sp)
{
    if (stack->retired || stack->spec.kind != STACK_OTHER)
        return;
    if (stack->high_water == 0 && stack_depth(stack) == 0)
        stacks_forget(stacks, stack);
    else if (sp > stack->spec.top && !stack->outer)
        stacks_raise_top(stacks, stack, sp);
}

static Stack *switch_to(Stacks *stacks, Stack *from, Stack *to, SpMove *move)
{
    move->jumped = true;
    if (to) {
        shadow_prepare(to);
        /* Coroutine libraries reuse memory, so unless this resumes a call the old size is void. */
        if (to->spec.kind == STACK_OTHER && !shadow_has_frame_at(to, move->to))
            to->limit = to->spec.size = 0;
        unwind(to, move->to);
    } else {
        to = stacks_add_other(stacks, move->thread, move->to);
        shadow_prepare(to);
        to->came_from = from;
    }
    if (from && from != to)
        leave(stacks, from, move->from);
    return to;
}

Stack *stack_set_extent(Stack *stack, const StackSpec *spec)
{
    if (stack->spec.top != spec->top) {
        Stacks *stacks = stack->owner;
        stacks_forget(stacks, stack);
        stack = stacks_add_other(stacks, spec->thread, spec->top);
        shadow_prepare(stack);
    }
    stack->spec = *spec;
    stack->limit = spec->top - spec->size;
    stack->lowest = max_u64(stack->lowest, stack->limit);
    stack->high_water = min_u64(stack->high_water, spec->size);
    stack->peak = min_u64(stack->peak, spec->size);
    stack_set_mark(stack);
    return stack;
}

/*
 * alloca, variable-length arrays and large frames compute the new SP from the old, and so are
 * growth. swapcontext, Boost.Context and Go's scheduler load it from memory, and so are a switch.
 */
static Stack *move_down(Stacks *stacks, Stack *stack, SpMove *move)
{
    if (move->to < move->from && stack_can_resume_at(stack, move->to))
        return stack;
    /* libgcc's unwinder on AArch64 leaves a signal handler by adding an offset to SP. */
    const Stack *interrupted = stack->spec.kind == STACK_SIGNAL ? stack->came_from : NULL;
    bool leaves_handler = interrupted && shadow_has_frame_at(interrupted, move->to);
    if (!leaves_handler && move->is_derived(move->context))
        return stack;
    return switch_to(stacks, stack, stacks_find(stacks, move->to), move);
}

/*
 * SP has risen past an open call. If it was computed from the old SP, as libgcc's unwinder does for
 * a C++ exception, those calls are over. If it was loaded, there are two kinds of program to tell
 * apart: one that calls longjmp, as Lua does for an error, and one that starts a coroutine on a
 * local array, as users of makecontext often do. Both look the same here, so the code runs on
 * a provisional stack until returns_into_outer or stack_grow decides.
 */
static Stack *move_up(Stacks *stacks, Stack *stack, SpMove *move)
{
    if (move->to <= frame_sp(stack->shadow_stack.innermost))
        return stack;
    Stack *found = shadow_has_frame_at(stack, move->to) ? stack : stacks_find(stacks, move->to);
    if (!found && move->to <= max_u64(stack->spec.top, move->from) + ABOVE_TOP)
        found = stack;
    if (found != stack || move->to >= stack->spec.top || move->is_derived(move->context))
        return switch_to(stacks, stack, found, move);

    Stack *nested = switch_to(stacks, stack, NULL, move);
    nested->outer = stack;
    nested->floor = frame_sp(shadow_frame_from(stack, move->to) - 1);
    return nested;
}

Stack *stacks_move(Stacks *stacks, Stack *stack, SpMove *move)
{
    uint64_t change = move->to - move->from;
    if (change == 0)
        return stack;
    bool down = stacks->arch == ARCH_ARM ? (int32_t)change < 0 : (int64_t)change < 0;
    if (down)
        return move_down(stacks, stack, move);
    if (move->to < move->from) /* 32-bit, and more than half of memory away */
        return switch_to(stacks, stack, stacks_find(stacks, move->to), move);
    return move_up(stacks, stack, move);
}

Stack *stacks_find_current(Stacks *stacks, Stack *stack, uint32_t thread, GuestAddr sp,
                           bool sp_was_set)
{
    if (stack && stack->retired)
        stack = NULL;
    Stack *found = stacks_find(stacks, sp);
    bool stays = stack && (!found ? !sp_was_set || sp - stack->spec.top <= ABOVE_TOP
                                  : stack_holds(stack, sp) && !sp_was_set);
    if (!stays)
        stack = found ? found : stacks_add_other(stacks, thread, sp);
    shadow_prepare(stack);
    ShadowFrame *frame = shadow_frame_from(stack, sp);
    bool resumes =
        sp_was_set && frame != stack->base && (frame->return_address & FRAME_INTERRUPTED);
    stack->shadow_stack.innermost = frame + resumes;
    return stack;
}

/*
 * A longjmp or an exception goes on at once to return, to where a call was made or with the SP of
 * one. A coroutine starts at a function, and never returns into the frame that holds its stack.
 */
static bool returns_into_outer(const Stack *stack, GuestAddr target, GuestAddr sp)
{
    if (!has_outer(stack) || stack_depth(stack) > 0 || sp < stack->spec.top)
        return false;
    if (stack->lowest == stack->spec.top && shadow_has_frame_at(stack->outer, sp))
        return true;
    return follows_a_call(stack->owner, target);
}

bool stack_return(Stack **current, GuestAddr target, GuestAddr sp, bool certain)
{
    Stack *stack = *current;
    if (certain && returns_into_outer(stack, target, sp))
        stack = *current = merge_into_outer(stack);
    for (ShadowFrame *frame = stack->shadow_stack.innermost; frame != stack->base; frame++) {
        if (frame->return_address == target && (certain || frame_sp(frame) == sp)) {
            stack->shadow_stack.innermost = frame + 1;
            return true;
        }
        if (!certain || frame_sp(frame + 1) > sp)
            break;
    }
    return false;
}

const ShadowFrame *stack_expected_return(const Stack *stack, GuestAddr sp)
{
    const ShadowFrame *frame = shadow_frame_from(stack, sp);
    bool call = frame != stack->base && !(frame->return_address & FRAME_INTERRUPTED);
    return call && frame_sp(frame) == sp ? frame : NULL;
}

void stack_return_mismatched(Stack *stack, GuestAddr sp, bool explained)
{
    bool had_no_calls = stack_depth(stack) == 0;
    stack->shadow_stack.innermost = frame_after_jump(stack, sp);
    bool expected = stack_expected_return(stack, sp);
    /* A declared stack was watched from its top, so only another can hold calls never seen. */
    stack->inexact |=
        !explained && had_no_calls && stack->spec.kind == STACK_OTHER && !stack->spec.size;
    stack->shadow_stack.innermost = frame_after_jump(stack, sp) + expected;
}

Stack *stacks_handler_stack(Stacks *stacks, Stack *stack, uint32_t thread, GuestAddr handler_sp,
                            GuestAddr sp)
{
    /* The kernel's frame may not fit, and then its SP lies below the stack that it is meant for. */
    Stack *found = stacks_find(stacks, handler_sp);
    if (found && found->spec.kind == STACK_SIGNAL)
        return found;
    if (sp - handler_sp <= LARGEST_SIGNAL_FRAME)
        return stack;
    for (GuestAddr above = 0; above <= LARGEST_SIGNAL_FRAME; above += ABOVE_TOP) {
        Stack *near = stacks_find(stacks, handler_sp + above);
        if (near && near->spec.kind == STACK_SIGNAL)
            return near;
    }
    return found ? found : stacks_add_other(stacks, thread, handler_sp);
}

void stack_interrupt(Stack *stack, Stack *handler_stack, GuestAddr pc, GuestAddr sp)
{
    stack_call(stack, pc | FRAME_INTERRUPTED, sp);
    if (handler_stack == stack)
        return;
    shadow_prepare(handler_stack);
    handler_stack->shadow_stack.innermost = handler_stack->base;
    handler_stack->came_from = stack;
}
