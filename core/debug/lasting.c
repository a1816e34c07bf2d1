/* Finds when a call was made without a breakpoint on it, which a busy call site would make slow. */
#include "core/debug/internal.h"

#include "core/base/containers.h"

enum {
    STRIDE = 1 << 14
};

static size_t look_at(Debugger *debugger, const Stack *stack)
{
    const GuestAddr top = stack_spec(stack)->top;
    const size_t calls = stack_stamp_calls(stack);
    const LastingCalls *before = hmgetp_null(debugger->lasting, top);
    if (!before || calls < before->value)
        hmput(debugger->lasting, top, calls);
    return calls;
}

LastingCalls *lasting_take(Debugger *debugger)
{
    Stack *const *stacks = stacks_live(debugger->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++)
        look_at(debugger, stacks[i]);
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

static bool has_lasted(Debugger *debugger, Level level)
{
    Stack *const *stacks = stacks_live(debugger->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++)
        if (stack_spec(stacks[i])->top == level.stack)
            return look_at(debugger, stacks[i]) > level.calls;
    return false;
}

bool lasting_approach_call(Debugger *debugger, Level level)
{
    const Machine *machine = debugger->machine;
    uint64_t after_call = 0;
    uint64_t limit = machine->instructions;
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
                if (!timeline_seek(debugger, min_u64(machine->instructions + STRIDE, limit)))
                    return false;
                if (!has_lasted(debugger, level))
                    after_call = machine->instructions;
            }
        }
        limit = start;
    }
    return timeline_seek(debugger, after_call);
}
