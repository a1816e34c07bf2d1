/* Finds when a call was made without a breakpoint on it, which a busy call site would make slow. */
#include "core/debug/internal.h"

#include "core/base/containers.h"

enum {
    STRIDE = 1 << 14
};

/* A checkpoint looks too, and may fall within a stride, so every look must count for the search. */
static void look_at(Debugger *debugger, const Stack *stack)
{
    const GuestAddr top = stack_spec(stack)->top;
    const size_t calls = stack_stamp_calls(stack);
    const LastingCalls *before = hmgetp_null(debugger->lasting, top);
    if (!before || calls < before->value)
        hmput(debugger->lasting, top, calls);
    debugger->sought_is_new |= top == debugger->sought.stack && calls <= debugger->sought.calls;
}

static void look_at_all(Debugger *debugger)
{
    Stack *const *stacks = stacks_live(debugger->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++)
        look_at(debugger, stacks[i]);
}

void lasting_restore_same_moment(Debugger *debugger, const MachineSnapshot *snapshot)
{
    look_at_all(debugger);
    machine_restore(debugger->machine, snapshot);
    Stack *const *stacks = stacks_live(debugger->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++)
        stack_stamp_calls(stacks[i]);
}

LastingCalls *lasting_take(Debugger *debugger)
{
    look_at_all(debugger);
    LastingCalls *lasting = debugger->lasting;
    debugger->lasting = NULL;
    return lasting;
}

void lasting_join(LastingCalls *earlier, LastingCalls *later)
{
    for (size_t i = 0; i < hmlenu(later); i++)
        later[i].value = min_u64(later[i].value, hmget(earlier, later[i].key));
    hmfree(earlier);
}

static bool sought_has_lasted(Debugger *debugger)
{
    Stack *const *stacks = stacks_live(debugger->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++)
        if (stack_spec(stacks[i])->top == debugger->sought.stack) {
            look_at(debugger, stacks[i]);
            return !debugger->sought_is_new;
        }
    return false;
}

bool lasting_approach_call(Debugger *debugger, Level level)
{
    const Machine *machine = debugger->machine;
    uint64_t after_call = 0;
    uint64_t limit = machine->instructions;
    debugger->sought = level;
    /* Most calls are recent, and this leaves a checkpoint close by. */
    if (limit > timeline_first(debugger) && !timeline_seek(debugger, limit - 1))
        return false;
    while (!after_call) {
        if (limit <= timeline_first(debugger))
            return timeline_seek(debugger, limit);
        Checkpoint *checkpoint = timeline_checkpoint_at(debugger, limit - 1);
        const uint64_t start = checkpoint->instructions;
        if (checkpoint == &arrlast(debugger->checkpoints) ||
            hmget(checkpoint[1].lasting, level.stack) <= level.calls) {
            timeline_restore(debugger, checkpoint);
            while (machine->instructions < limit) {
                debugger->sought_is_new = false;
                if (!timeline_seek(debugger, min_u64(machine->instructions + STRIDE, limit)))
                    return false;
                if (!sought_has_lasted(debugger))
                    after_call = machine->instructions;
            }
        }
        limit = start;
    }
    return timeline_seek(debugger, after_call);
}
