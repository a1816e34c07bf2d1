/* Gives a stack from makecontext its limit, which is in the ucontext_t that starts it. */
#include "core/machine/execution.h"

enum {
    /* makecontext puts a link and some arguments above the first SP. */
    MOST_ABOVE_FIRST_SP = 256
};

/* glibc's setcontext loads SP through `base_register`, which is `bias` bytes into the record. */
typedef struct ContextLayout {
    unsigned word, base_register, bias;
    unsigned ss_sp, ss_size, saved_sp;
} ContextLayout;

static const ContextLayout layouts[] = {
    [ARCH_ARM] = {4, ARM_LR, 32, 8, 16, 84},
    [ARCH_AARCH64] = {8, 0, 0, 16, 32, 432},
};

static uint64_t field(Machine *machine, GuestAddr context, unsigned offset)
{
    uint64_t value = 0;
    size_t size = layouts[machine->target.arch].word;
    return mem_peek(machine->memory, context + offset, &value, size) ? value : 0;
}

Stack *coroutine_stack(Machine *machine, Stack *stack, GuestAddr sp)
{
    if (machine->target.system != SYSTEM_LINUX || stack_spec(stack)->kind != STACK_OTHER ||
        stack_depth(stack) > 0)
        return stack;
    const ContextLayout *layout = &layouts[machine->target.arch];
    const GuestThread *thread = machine_sync(machine);
    GuestAddr context = thread->regs.r[layout->base_register] - layout->bias;
    if (field(machine, context, layout->saved_sp) != sp)
        return stack;
    GuestAddr bottom = field(machine, context, layout->ss_sp);
    uint64_t size = field(machine, context, layout->ss_size);
    if (bottom == 0 || bottom >= sp || size - (sp - bottom) > MOST_ABOVE_FIRST_SP)
        return stack;
    return stack_set_extent(stack, &(StackSpec){.kind = STACK_OTHER,
                                                .thread = thread->id,
                                                .top = sp,
                                                .size = sp - bottom,
                                                .overhead = size - (sp - bottom),
                                                .setting = "uc_stack.ss_size"});
}
