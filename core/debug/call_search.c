/* Finds when a call was made without a breakpoint on it, which a busy call site would make slow. */
#include "core/debug/internal.h"

#include "core/base/containers.h"

enum {
    STRIDE = 1 << 14
};

/* A checkpoint takes a sample too, and may fall within a stride, so every sample must count for the
 * search. */
static void sample(Debugger *debugger, const Stack *stack)
{
    const GuestAddr top = stack_spec(stack)->top;
    const size_t calls = stack_unchanged_depth(stack);
    const MinDepth *before = hmgetp_null(debugger->min_depths, top);
    if (!before || calls < before->value)
        hmput(debugger->min_depths, top, calls);
    debugger->target_was_closed |=
        top == debugger->target_call.stack && calls <= debugger->target_call.calls;
}

static void sample_all(Debugger *debugger)
{
    Stack *const *stacks = stacks_live(debugger->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++)
        sample(debugger, stacks[i]);
}

void min_depths_restore_same_moment(Debugger *debugger, const MachineSnapshot *snapshot)
{
    sample_all(debugger);
    machine_restore(debugger->machine, snapshot);
    Stack *const *stacks = stacks_live(debugger->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++)
        stack_unchanged_depth(stacks[i]);
}

MinDepth *min_depths_take(Debugger *debugger)
{
    sample_all(debugger);
    MinDepth *min_depths = debugger->min_depths;
    debugger->min_depths = NULL;
    return min_depths;
}

void min_depths_join(MinDepth *earlier, MinDepth *later)
{
    for (size_t i = 0; i < hmlenu(later); i++)
        later[i].value = min_u64(later[i].value, hmget(earlier, later[i].key));
    hmfree(earlier);
}

static bool target_stayed_open(Debugger *debugger)
{
    Stack *const *stacks = stacks_live(debugger->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++)
        if (stack_spec(stacks[i])->top == debugger->target_call.stack) {
            sample(debugger, stacks[i]);
            return !debugger->target_was_closed;
        }
    return false;
}

bool approach_call(Debugger *debugger, CallDepth level)
{
    const Machine *machine = debugger->machine;
    uint64_t after_call = 0;
    uint64_t limit = machine->instructions;
    debugger->target_call = level;
    /* Most calls are recent, and this leaves a checkpoint close by. */
    if (limit > history_first(debugger) && !history_seek(debugger, limit - 1))
        return false;
    while (!after_call) {
        if (limit <= history_first(debugger))
            return history_seek(debugger, limit);
        Checkpoint *checkpoint = history_checkpoint_at(debugger, limit - 1);
        const uint64_t start = checkpoint->instructions;
        if (checkpoint == &arrlast(debugger->checkpoints) ||
            hmget(checkpoint[1].min_depths, level.stack) <= level.calls) {
            history_restore(debugger, checkpoint);
            while (machine->instructions < limit) {
                debugger->target_was_closed = false;
                if (!history_seek(debugger, min_u64(machine->instructions + STRIDE, limit)))
                    return false;
                if (!target_stayed_open(debugger))
                    after_call = machine->instructions;
            }
        }
        limit = start;
    }
    return history_seek(debugger, after_call);
}
