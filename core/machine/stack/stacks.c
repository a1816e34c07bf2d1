/* The list of stacks, and which of them an address lies in. */
#include "core/machine/stack/internal.h"

#include "core/base/containers.h"

enum {
    /* Past this many stacks that nobody declared, the oldest are forgotten. */
    MAX_OTHER_STACKS = 4096
};

Stacks *stacks_create(Arch arch, GuestMemory *memory, uintptr_t default_host_return)
{
    Stacks *stacks = NEW(Stacks);
    *stacks = (Stacks){.arch = arch, .memory = memory, .default_host_return = default_host_return};
    return stacks;
}

void stack_release(Stack *stack)
{
    if (--stack->references)
        return;
    shadow_release(stack);
    arrfree(stack->peak_frames);
    free(stack);
}

void stacks_release_each(Stack *const *list)
{
    for (size_t i = 0; i < arrlenu(list); i++)
        stack_release(list[i]);
}

void stacks_set_observer(Stacks *stacks, StacksObserver *observer, void *context)
{
    stacks->observer = observer;
    stacks->observer_context = context;
}

void stacks_destroy(Stacks *stacks)
{
    stacks_release_each(stacks->all);
    stacks_release_each(stacks->spare);
    arrfree(stacks->all);
    arrfree(stacks->spare);
    arrfree(stacks->by_top);
    free(stacks);
}

static size_t first_with_top_from(const Stacks *stacks, GuestAddr address)
{
    size_t low = 0;
    size_t high = arrlenu(stacks->by_top);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (stacks->by_top[middle]->spec.top < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void index_stack(Stacks *stacks, Stack *stack)
{
    size_t index = first_with_top_from(stacks, stack->spec.top);
    arrins(stacks->by_top, index, stack);
}

static void unindex_stack(Stacks *stacks, const Stack *stack)
{
    size_t index = first_with_top_from(stacks, stack->spec.top);
    while (stacks->by_top[index] != stack)
        index++;
    arrdel(stacks->by_top, index);
}

static GuestAddr limit_of(const StackSpec *spec)
{
    uint64_t extent = max_u64(spec->size, spec->enlarged_size);
    return extent && extent < spec->top ? spec->top - extent : 0;
}

/* A spare one keeps its shadow storage. Others may still point to it, so none is ever freed. */
static Stack *add_stack(Stacks *stacks, const StackSpec *spec)
{
    Stack *stack = arrlenu(stacks->spare) ? arrpop(stacks->spare) : NEW(Stack);
    arrfree(stack->peak_frames);
    *stack = (Stack){
        .spec = *spec,
        .owner = stacks,
        .limit = limit_of(spec),
        .lowest = spec->top,
        .shadow_stack = {stack->base, stack->shadow_stack.full, spec->top,
                         stack->shadow_stack.counter_offset},
        .storage = stack->storage,
        .base = stack->base,
        .references = stack->references ? stack->references : 1,
    };
    if (stack->base)
        stack->base->sp = spec->top;
    if (stack->base && stacks->has_counters)
        *counter_slot(&stack->shadow_stack, stack->base) = 0;
    arrput(stacks->all, stack);
    index_stack(stacks, stack);
    return stack;
}

void stacks_forget(Stacks *stacks, Stack *stack)
{
    if (!stack->retired)
        unindex_stack(stacks, stack);
    size_t index = arrlenu(stacks->all) - 1;
    while (stacks->all[index] != stack)
        index--;
    arrdel(stacks->all, index);
    stack->retired = true;
    stacks->others--;
    arrput(stacks->spare, stack);
}

Stack *stacks_add_other(Stacks *stacks, uint32_t thread, GuestAddr top)
{
    if (stacks->others == MAX_OTHER_STACKS) {
        size_t oldest = 0;
        while (stacks->all[oldest]->spec.kind != STACK_OTHER)
            oldest++;
        stacks_forget(stacks, stacks->all[oldest]);
        stacks->generation++;
    }
    stacks->others++;
    return add_stack(stacks, &(StackSpec){.kind = STACK_OTHER, .thread = thread, .top = top});
}

void stacks_retire(Stacks *stacks, Stack *stack)
{
    if (stack->retired)
        return;
    unindex_stack(stacks, stack);
    stack->retired = true;
    shadow_release(stack);
    stacks->generation++;
    if (stacks->observer)
        stacks->observer(stacks->observer_context, &stack->spec, false);
}

/* The live stack that `spec` gives a new size or a new place, or NULL if it describes a new one. */
static Stack *stack_to_change(const Stacks *stacks, const StackSpec *spec)
{
    const GuestAddr tops[] = {spec->top, spec->moved_from};
    for (size_t i = 0; i < COUNT_OF(tops); i++) {
        size_t index = first_with_top_from(stacks, tops[i]);
        Stack *stack = index < arrlenu(stacks->by_top) ? stacks->by_top[index] : NULL;
        if (stack && stack->spec.top == tops[i] && stack->spec.kind == spec->kind &&
            stack->spec.thread == spec->thread &&
            (tops[i] == spec->top ? spec->kind == STACK_MAIN : stack->overflowed_enlarged))
            return stack;
    }
    return NULL;
}

/* It keeps its open calls and its peak, which move with its top. */
static void change_stack(Stacks *stacks, Stack *stack, const StackSpec *spec)
{
    const uint64_t shift = spec->top - stack->spec.top;
    unindex_stack(stacks, stack);
    stack->spec = *spec;
    index_stack(stacks, stack);
    stack->limit = limit_of(spec);
    stack->overflowed_enlarged &= !shift;
    shadow_prepare(stack);
    for (ShadowFrame *frame = stack->shadow_stack.innermost; frame <= stack->base; frame++)
        frame->sp += shift;
    for (size_t i = 0; i < arrlenu(stack->peak_frames); i++)
        stack->peak_frames[i].sp += shift;
    stack->lowest += shift;
    stack->peak_top += shift;
    if (stack->entry.sp) {
        stack->entry.sp += shift;
        stack->entry.call_sp += shift;
    }
    stack_set_mark(stack);
}

/* What was guessed about this range gives way, and so does a stack with the same top. */
static void clear_range(Stacks *stacks, const StackSpec *spec)
{
    size_t index = first_with_top_from(stacks, spec->top - min_u64(spec->size, spec->top));
    while (index < arrlenu(stacks->by_top) && stacks->by_top[index]->spec.top <= spec->top) {
        Stack *old = stacks->by_top[index];
        if (old->spec.kind == STACK_OTHER && old->high_water == 0)
            stacks_forget(stacks, old);
        else if (old->spec.kind == STACK_OTHER || old->spec.top == spec->top)
            stacks_retire(stacks, old);
        else
            index++;
    }
}

Stack *stacks_declare(Stacks *stacks, const StackSpec *spec)
{
    Stack *stack = stack_to_change(stacks, spec);
    if (stack)
        change_stack(stacks, stack, spec);
    else
        clear_range(stacks, spec);
    stacks->generation++;
    stacks->others += spec->kind == STACK_OTHER;
    if (stacks->observer)
        stacks->observer(stacks->observer_context, spec, true);
    return stack ? stack : add_stack(stacks, spec);
}

void stacks_raise_top(Stacks *stacks, Stack *stack, GuestAddr top)
{
    unindex_stack(stacks, stack);
    stack->spec.top = stack->base->sp = top;
    index_stack(stacks, stack);
}

bool stack_holds(const Stack *stack, GuestAddr sp)
{
    return sp <= stack->spec.top && (sp >= stack->lowest || (stack->limit && sp >= stack->limit));
}

/* Thread pools and fibre libraries cut stacks from one block: one's limit is the next one's top. */
bool stack_can_resume_at(const Stack *stack, GuestAddr sp)
{
    return stack_holds(stack, sp) && (sp != stack->limit || shadow_has_frame_at(stack, sp));
}

Stack *stacks_find(const Stacks *stacks, GuestAddr sp)
{
    /* Stacks can nest. One with a call open at this very SP is meant; else the innermost. */
    enum {
        MAX_NEIGHBOURS = 8
    };
    Stack *innermost = NULL;
    size_t end = arrlenu(stacks->by_top);
    for (size_t i = first_with_top_from(stacks, sp); i < end; i++) {
        Stack *stack = stacks->by_top[i];
        if (!stack_can_resume_at(stack, sp))
            continue;
        if (shadow_has_frame_at(stack, sp))
            return stack;
        if (!innermost) {
            innermost = stack;
            end = min_u64(end, i + MAX_NEIGHBOURS);
        }
    }
    return innermost;
}

void stacks_reset_host_returns(Stacks *stacks)
{
    for (size_t i = 0; i < arrlenu(stacks->by_top); i++) {
        const Stack *stack = stacks->by_top[i];
        for (ShadowFrame *frame = stack->shadow_stack.innermost; frame != stack->base; frame++)
            if (frame->host_return != stamped_host_return(stacks))
                frame->host_return = stacks->default_host_return;
    }
}

uint64_t stacks_generation(const Stacks *stacks)
{
    return stacks->generation;
}

size_t stacks_count(const Stacks *stacks)
{
    return arrlenu(stacks->all);
}

const Stack *stacks_at(const Stacks *stacks, size_t index)
{
    return stacks->all[index];
}

const Stack *stacks_main(const Stacks *stacks)
{
    for (size_t i = 0; i < arrlenu(stacks->all); i++) {
        if (stacks->all[i]->spec.kind == STACK_MAIN)
            return stacks->all[i];
    }
    return NULL;
}

Stack *const *stacks_live(const Stacks *stacks)
{
    return stacks->by_top;
}

void stack_clear_setting(Stack *stack)
{
    stack->spec.setting = NULL;
}

const StackSpec *stack_spec(const Stack *stack)
{
    return &stack->spec;
}
