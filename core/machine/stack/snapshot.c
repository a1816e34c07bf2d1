/* Copies every stack with its open calls, and puts the copies back. */
#include "core/machine/stack/snapshot.h"

#include "core/base/containers.h"
#include "core/machine/stack/internal.h"

/* Snapshots share the copy of a retired stack, as a program may have ended many threads. */
typedef struct SavedStack {
    size_t references;
    Stack *stack;
    Stack state; /* with a `peak_frames` of its own */
    ShadowFrame *frames;
} SavedStack;

struct StacksSnapshot {
    Stacks state; /* with lists of its own */
    SavedStack **saved;
    size_t bytes; /* that it added */
};

static void copy_lists(Stacks *to, const Stacks *from)
{
    ARRAY_ASSIGN(to->all, from->all);
    ARRAY_ASSIGN(to->by_top, from->by_top);
    ARRAY_ASSIGN(to->spare, from->spare);
    to->others = from->others;
    to->generation = from->generation;
}

static SavedStack *save_stack(StacksSnapshot *snapshot, Stack *stack)
{
    SavedStack *saved = NEW(SavedStack);
    stack->saved = stack->retired && !stack->storage ? saved : NULL;
    stack->references++;
    *saved = (SavedStack){0, stack, *stack, NULL};
    saved->state.peak_frames = NULL;
    ARRAY_ASSIGN(saved->state.peak_frames, stack->peak_frames);
    for (size_t depth = 1; depth <= stack_depth(stack); depth++)
        arrput(saved->frames, *(stack->base - depth));
    snapshot->bytes += sizeof *saved +
                       (arrlenu(saved->frames) + arrlenu(stack->peak_frames)) * sizeof(ShadowFrame);
    return saved;
}

static void save_each(StacksSnapshot *snapshot, Stack *const *list)
{
    for (size_t i = 0; i < arrlenu(list); i++) {
        SavedStack *saved = list[i]->saved ?: save_stack(snapshot, list[i]);
        saved->references++;
        arrput(snapshot->saved, saved);
    }
    snapshot->bytes += arrlenu(list) * 2 * sizeof(void *);
}

StacksSnapshot *stacks_snapshot(const Stacks *stacks)
{
    StacksSnapshot *snapshot = NEW(StacksSnapshot);
    copy_lists(&snapshot->state, stacks);
    save_each(snapshot, stacks->all);
    save_each(snapshot, stacks->spare);
    return snapshot;
}

size_t stacks_snapshot_bytes(const StacksSnapshot *snapshot)
{
    return snapshot->bytes;
}

static void restore_stack(const SavedStack *saved)
{
    Stack *stack = saved->stack;
    if (stack->saved == saved) {
        stack->references++;
        return;
    }
    Stack now = *stack;
    *stack = saved->state;
    stack->references = now.references + 1;
    stack->peak_frames = now.peak_frames;
    ARRAY_ASSIGN(stack->peak_frames, saved->state.peak_frames);
    stack->storage = now.storage;
    stack->base = stack->shadow_stack.innermost = now.base;
    stack->shadow_stack.full = now.shadow_stack.full;
    stack->shadow_stack.counter_offset = now.shadow_stack.counter_offset;
    if (!saved->state.storage) {
        shadow_release(stack);
        return;
    }
    /* The same room as then, since running out of it thins the frames. */
    shadow_reset(stack, (size_t)(saved->state.base - saved->state.shadow_stack.full));
    for (size_t i = 0; i < arrlenu(saved->frames); i++) {
        *--stack->shadow_stack.innermost = saved->frames[i];
        stack->shadow_stack.innermost->host_return = stack->owner->default_host_return;
    }
}

void stacks_restore(Stacks *stacks, const StacksSnapshot *snapshot)
{
    stacks_release_each(stacks->all);
    stacks_release_each(stacks->spare);
    copy_lists(stacks, &snapshot->state);
    for (size_t i = 0; i < arrlenu(snapshot->saved); i++)
        restore_stack(snapshot->saved[i]);
}

static void release_saved(SavedStack *saved)
{
    if (--saved->references)
        return;
    if (saved->stack->saved == saved)
        saved->stack->saved = NULL;
    stack_release(saved->stack);
    arrfree(saved->state.peak_frames);
    arrfree(saved->frames);
    free(saved);
}

void stacks_drop_snapshot(StacksSnapshot *snapshot)
{
    for (size_t i = 0; i < arrlenu(snapshot->saved); i++)
        release_saved(snapshot->saved[i]);
    arrfree(snapshot->state.all);
    arrfree(snapshot->state.by_top);
    arrfree(snapshot->state.spare);
    arrfree(snapshot->saved);
    free(snapshot);
}
