/* sigaltstack. */
#include "hle/linux/signals/signals.h"

static const uint64_t minimum_size[] = {[ARCH_ARM] = 2048, [ARCH_AARCH64] = 5120};

static bool is_on_moved_stack(const Thread *thread, GuestAddr sp)
{
    const Stack *declared = thread->declared_signal_stack;
    return declared && stack_spec(declared)->moved_from &&
           stack_spec(declared)->top - sp < stack_spec(declared)->enlarged_size;
}

bool signal_stack_holds(const Thread *thread, GuestAddr sp)
{
    const SignalStack *stack = &thread->signal_stack;
    return !(stack->flags & GUEST_SS_AUTODISARM) &&
           ((sp > stack->base && sp - stack->base <= stack->size) ||
            (stack->size && is_on_moved_stack(thread, sp)));
}

SignalStack signal_stack_state(const Thread *thread)
{
    SignalStack state = thread->signal_stack;
    if (!state.size)
        state.flags |= SS_DISABLE;
    else if (signal_stack_holds(thread, thread->regs->sp))
        state.flags |= SS_ONSTACK;
    /* A handler may check that it is where it is told, as Go's does. */
    if ((state.flags & SS_ONSTACK) && is_on_moved_stack(thread, thread->regs->sp)) {
        state.size = stack_spec(thread->declared_signal_stack)->enlarged_size;
        state.base = stack_spec(thread->declared_signal_stack)->top - state.size;
    }
    return state;
}

/* If it was moved, its new mapping stays: a jmp_buf may still lead there. */
void signal_stack_retire(Thread *thread)
{
    if (!thread->declared_signal_stack)
        return;
    stacks_retire(thread->process->machine->stacks, thread->declared_signal_stack);
    thread->declared_signal_stack = NULL;
}

static bool is_declared(const Thread *thread, const SignalStack *stack)
{
    const Stack *declared = thread->declared_signal_stack;
    const StackSpec *spec = declared ? stack_spec(declared) : NULL;
    return spec && (spec->moved_from ? spec->moved_from : spec->top) == stack->base + stack->size &&
           spec->size == stack->size;
}

int signal_stack_set(Thread *thread, const SignalStack *stack)
{
    const uint32_t mode = stack->flags & ~GUEST_SS_AUTODISARM;
    if (signal_stack_holds(thread, thread->regs->sp))
        return -EPERM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
        return -EINVAL;
    if (mode != SS_DISABLE && stack->size < minimum_size[thread->process->arch])
        return -ENOMEM;
    thread->signal_stack = mode == SS_DISABLE ? (SignalStack){0} : *stack;
    thread->signal_stack.flags &= GUEST_SS_AUTODISARM;
    if (!is_declared(thread, &thread->signal_stack))
        signal_stack_retire(thread);
    return 0;
}

/* It is declared on first use: runtimes give every thread one that most never touch. */
GuestAddr signal_stack_enter(Thread *thread, const SignalAction *action)
{
    const SignalStack *stack = &thread->signal_stack;
    if (!(action->flags & SA_ONSTACK) || !stack->size ||
        signal_stack_holds(thread, thread->regs->sp))
        return thread->regs->sp;
    StackSpec spec = {
        .kind = STACK_SIGNAL,
        .thread = thread->task->thread->id,
        .top = stack->base + stack->size,
        .size = stack->size,
        .least = minimum_size[thread->process->arch],
        .origin = thread->signal_stack_origin,
        .setting = "sigaltstack",
    };
    if (!thread->declared_signal_stack && spec.top > stack->base)
        thread->declared_signal_stack = stacks_declare(thread->process->machine->stacks, &spec);
    return thread->declared_signal_stack ? stack_spec(thread->declared_signal_stack)->top
                                         : spec.top;
}

int64_t sys_sigaltstack(Call *call)
{
    Thread *thread = call->thread;
    if (call->data[1])
        *(SignalStack *)call->data[1] = signal_stack_state(thread);
    if (!call->data[0])
        return 0;
    thread->signal_stack_origin =
        machine_stack_origin(call->process->machine, thread->task->thread, 1);
    return signal_stack_set(thread, call->data[0]);
}
