/* Gives a stack from makecontext its limit, which is in the ucontext_t that starts it. */
#include "core/machine/execution.h"

enum {
    /* makecontext puts a link and some arguments above the first SP. */
    MOST_ABOVE_FIRST_SP = 256
};

Stack *coroutine_stack(Machine *machine, Stack *stack, GuestAddr sp)
{
    const ContextLayout *layouts = machine->target.platform->context_layouts;
    if (!layouts || stack_spec(stack)->kind != STACK_OTHER || stack_depth(stack) > 0)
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
