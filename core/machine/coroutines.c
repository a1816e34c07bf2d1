/* Gives a stack from makecontext its limit, which is in the ucontext_t that starts it. */
#include "core/machine/execution.h"

enum {
    /* makecontext puts a link and some arguments above the first SP. */
    MOST_ABOVE_FIRST_SP = 256
};

/* glibc's setcontext loads SP through `base_register`, which is `bias` bytes into the record. */
typedef struct ContextLayout {
    unsigned base_register, bias;
    unsigned ss_sp, ss_size, saved_sp;
} ContextLayout;

static const ContextLayout layouts[] = {
    [ARCH_ARM] = {ARM_LR, 32, 8, 16, 84},
    [ARCH_AARCH64] = {0, 0, 16, 32, 432},
};

Stack *coroutine_stack(Machine *machine, Stack *stack, GuestAddr sp)
{
    if (machine->target.system != SYSTEM_LINUX || stack_spec(stack)->kind != STACK_OTHER ||
        stack_depth(stack) > 0)
        return stack;
    const ContextLayout *layout = &layouts[machine->target.arch];
    const GuestThread *thread = machine_sync(machine);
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
