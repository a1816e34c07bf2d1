/* Gives a coroutine's stack its limit, from the ucontext_t that starts it or else from a tool. */
#include "core/machine/execution.h"

enum {
    /* makecontext puts a link and some arguments above the first SP. */
    MOST_ABOVE_FIRST_SP = 256
};

static Stack *stack_from_context(Machine *machine, Stack *stack, GuestAddr sp)
{
    const ContextLayout *layouts = machine->target.platform->context_layouts;
    if (!layouts)
        return stack;
    const ContextLayout *layout = &layouts[machine->target.arch];
    const GuestThread *thread = machine_current_thread(machine);
    GuestAddr context = thread->regs.r[layout->base_register] - layout->bias;
    if (machine_word_at(machine, context + layout->saved_sp) != sp)
        return stack;
    GuestAddr bottom = machine_word_at(machine, context + layout->ss_sp);
    uint64_t size = machine_word_at(machine, context + layout->ss_size);
    if (bottom == 0 || bottom >= sp || size - (sp - bottom) > MOST_ABOVE_FIRST_SP)
        return stack;
    return stack_set_extent(stack, &(StackSpec){.kind = STACK_OTHER,
                                                .thread = thread->id,
                                                .top = sp,
                                                .size = sp - bottom,
                                                .overhead = size - (sp - bottom),
                                                .setting = "uc_stack.ss_size"});
}

/* A block that SP starts far from the top of may hold several stacks. */
static Stack *stack_from_tool(Machine *machine, Stack *stack, GuestAddr sp)
{
    AddressRange extent;
    ToolSet left = LISTENERS(machine, find_stack);
    for (Tool *tool; (tool = next_tool(machine, &left));) {
        if (tool->type->events.find_stack(tool, sp, &extent) &&
            extent.end - sp <= MOST_ABOVE_FIRST_SP)
            return stack_set_extent(stack, &(StackSpec){.kind = STACK_OTHER,
                                                        .thread = machine->execution->thread->id,
                                                        .top = sp,
                                                        .size = sp - extent.start,
                                                        .overhead = extent.end - sp,
                                                        .setting = "the size of its heap block"});
    }
    return stack;
}

Stack *coroutine_stack(Machine *machine, Stack *stack, GuestAddr sp)
{
    if (stack_spec(stack)->kind != STACK_OTHER || stack_depth(stack) > 0)
        return stack;
    stack = stack_from_context(machine, stack, sp);
    return stack_spec(stack)->size ? stack : stack_from_tool(machine, stack, sp);
}
