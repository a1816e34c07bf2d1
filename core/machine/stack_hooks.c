/* Keeps each thread on the right stack, and turns what happens there into events and findings. */
#include "core/machine/execution.h"

#include "core/arch/instruction.h"
#include "core/base/containers.h"
#include "core/machine/findings/call_sites.h"
#include "core/memory/fetch.h"

enum {
    /* A return this soon after SP jumped is the end of a longjmp or a change of context. */
    JUMP_TO_RETURN_INSTRUCTIONS = 64,
    MAX_STRAY_CHAIN = 1024,
    LARGEST_THUMB_SWITCH = 1 << 17,
};

static void move_to_stack(Machine *machine, GuestThread *thread, Stack *stack)
{
    thread->tracking->stack = stack;
    if (machine->execution->running)
        machine->execution->engine_thread.shadow_stack = stack_shadow(stack);
}

/* A profile must hear before a hook changes the frames, and of what runs on them afterwards. */
static void charge_profile(const Machine *machine, bool with_this_instruction)
{
    if (machine->execution->counts_by_stack)
        profile_counters_charge(with_this_instruction);
}

static void resume_profile(const Machine *machine, GuestAddr target)
{
    if (machine->execution->counts_by_stack)
        profile_counters_transfer(machine->execution->engine_thread.shadow_stack, target,
                                  TRANSFER_JUMP);
}

/* The handler, whichever it turns out to be, counts as called by the code that it interrupted. */
static void profile_handler(Stack *interrupted, Stack *stack)
{
    const ShadowStack *from = stack_shadow(interrupted);
    const ShadowStack *shadow_stack = stack_shadow(stack);
    *counter_slot(shadow_stack, shadow_stack->innermost) = *counter_slot(from, from->innermost);
    profile_counters_transfer(shadow_stack, 0, TRANSFER_CALL);
    *counter_slot(shadow_stack, shadow_stack->innermost + 1) =
        *counter_slot(shadow_stack, shadow_stack->innermost);
}

/* False, with `overflow` filled in, if SP may not go there. */
static bool grow(Machine *machine, GuestThread *thread, int64_t sp, GuestAddr pc, Fault *overflow)
{
    Growth growth = stack_grow(thread->tracking->stack, sp, pc);
    move_to_stack(machine, thread, growth.stack);
    GuestAddr address = machine->target.arch == ARCH_ARM ? (uint32_t)sp : (uint64_t)sp;
    if (growth.new_peak) {
        machine_emit(
            machine, thread,
            (Event){EVENT_STACK, .pc = pc, .address = address, .value = stack_peak(growth.stack)});
    }
    if (!growth.overflows)
        return true;
    *overflow = (Fault){FAULT_STACK_OVERFLOW, pc, address, .access = ACCESS_WRITE};
    if (!machine->options.continue_on_fault)
        return false;
    NOTIFY(machine, fault_survived, thread, overflow, SURVIVES_BY_OPTION);
    stack_tolerate(growth.stack, sp);
    return true;
}

bool on_sp_falls(void *context, int64_t sp)
{
    Machine *machine = context;
    Fault overflow;
    GuestAddr pc = engine_pc();
    charge_profile(machine, false);
    bool fits = grow(machine, machine->execution->thread, sp, pc, &overflow);
    resume_profile(machine, pc);
    return fits;
}

static bool sp_is_derived(void *context)
{
    Execution *execution = context;
    GuestAddr pc = engine_pc();
    ptrdiff_t known = hmgeti(execution->derives_sp, pc);
    if (known >= 0)
        return execution->derives_sp[known].value;
    bool derived = engine_sp_is_derived();
    hmput(execution->derives_sp, pc, derived);
    return derived;
}

bool on_sp_moves(void *context, GuestAddr from, GuestAddr to)
{
    Machine *machine = context;
    GuestThread *thread = machine->execution->thread;
    ThreadTracking *tracking = thread->tracking;
    unsigned alignment = machine->target.arch == ARCH_AARCH64 ? 16 : 4;
    if (to % alignment != 0 && from % alignment == 0)
        tracking->sp_misaligned_at = engine_pc();

    charge_profile(machine, false);
    SpMove move = {from, to, thread->id, sp_is_derived, machine->execution, false};
    move_to_stack(machine, thread, stacks_move(machine->stacks, tracking->stack, &move));
    if (move.jumped) {
        tracking->jumped_after = machine_thread_instructions(machine, thread) + 1;
        move_to_stack(machine, thread, coroutine_stack(machine, tracking->stack, to));
    }

    int64_t sp = (int64_t)to;
    if (machine->target.arch == ARCH_ARM && !move.jumped)
        sp = (int64_t)from + (int32_t)(to - from);
    Fault overflow;
    bool fits = sp >= (int64_t)machine->execution->engine_thread.shadow_stack->low ||
                grow(machine, thread, sp, engine_pc(), &overflow);
    if (machine->execution->counts_by_stack)
        resume_profile(machine, engine_pc());
    return fits;
}

void on_call(void *context, GuestAddr return_address, GuestAddr sp)
{
    const Machine *machine = context;
    stack_call(machine->execution->thread->tracking->stack, return_address, sp);
}

/* Before Thumb-2, a `switch` calls a helper that returns past the table that follows the call. */
static bool is_thumb_switch(Machine *machine, GuestAddr target, GuestAddr expected)
{
    const uint32_t bx_lr = 0x4770;
    const uint32_t mov_pc_lr = 0x46f7;
    Instruction instruction;
    return machine->target.arch == ARCH_ARM && (expected & 1) &&
           target - expected + LARGEST_THUMB_SWITCH < (GuestAddr)2 * LARGEST_THUMB_SWITCH &&
           instruction_fetch(machine->memory, ISA_THUMB, engine_pc(), &instruction) &&
           (instruction.encoding == bx_lr || instruction.encoding == mov_pc_lr);
}

static void follow_return(Machine *machine, GuestAddr target, GuestAddr sp, bool certain)
{
    GuestThread *thread = machine->execution->thread;
    ThreadTracking *tracking = thread->tracking;
    Stack *stack = tracking->stack;
    bool matched = stack_return(&stack, target, sp, certain);
    move_to_stack(machine, thread, stack);
    if (matched || !certain)
        return;

    uint64_t now = machine_thread_instructions(machine, thread);
    bool explained =
        tracking->jumped_after && now < tracking->jumped_after + JUMP_TO_RETURN_INSTRUCTIONS;
    tracking->jumped_after = 0;
    const ShadowFrame *expected = stack_expected_return(stack, sp);
    if (expected && !explained && !is_thumb_switch(machine, target, expected->return_address)) {
        free(tracking->mismatch.chain.frames);
        tracking->mismatch =
            (MismatchedReturn){engine_pc(), target, expected->return_address, now,
                               stack_chain(stack, engine_pc(), sp, MAX_STRAY_CHAIN)};
        tracking->has_mismatch = true;
    }
    stack_return_mismatched(stack, sp, explained);
}

void on_return(void *context, GuestAddr target, GuestAddr sp, bool certain)
{
    charge_profile(context, true);
    follow_return(context, target, sp, certain);
    resume_profile(context, target);
}

void follow_system_changes(Machine *machine, GuestThread *thread)
{
    ThreadTracking *tracking = thread->tracking;
    const Registers *regs = &thread->regs;
    uint64_t generation = stacks_generation(machine->stacks);
    if (!tracking->stack || regs->sp != tracking->sp || generation != tracking->generation) {
        bool sp_was_set = !tracking->stack || regs->sp != tracking->sp;
        tracking->stack =
            stacks_find_current(machine->stacks, tracking->stack, thread->id, regs->sp, sp_was_set);
        tracking->generation = stacks_generation(machine->stacks);
        if (regs->sp < stack_shadow(tracking->stack)->low)
            tracking->stack = stack_grow(tracking->stack, (int64_t)regs->sp, regs->pc).stack;
    }
    /* A system that does a function's work itself returns by setting PC, as does GDB's `return`. */
    GuestAddr thumb = registers_isa(regs, machine->target.arch) == ISA_THUMB;
    if (regs->pc != tracking->pc)
        stack_return(&tracking->stack, regs->pc | thumb, regs->sp, false);
    tracking->sp = regs->sp;
    tracking->pc = regs->pc;
}

bool machine_enter_handler(Machine *machine, GuestThread *thread, GuestAddr handler_sp,
                           GuestAddr restorer, Fault *overflow)
{
    ThreadTracking *tracking = thread->tracking;
    const Registers *regs = &thread->regs;
    NOTIFY(machine, entering_handler, thread, handler_sp, restorer);
    follow_system_changes(machine, thread);
    machine->execution->monitor.address = MONITOR_CLEAR;
    Stack *interrupted = tracking->stack;
    tracking->stack =
        stacks_handler_stack(machine->stacks, interrupted, thread->id, handler_sp, regs->sp);
    stack_interrupt(interrupted, tracking->stack, regs->pc, regs->sp);
    if (!grow(machine, thread, (int64_t)handler_sp, regs->pc, overflow)) {
        stack_shadow(interrupted)->innermost++;
        tracking->stack = interrupted;
        return false;
    }
    stack_call(tracking->stack, restorer, handler_sp);
    if (machine->execution->counts_by_stack)
        profile_handler(interrupted, tracking->stack);
    tracking->sp = handler_sp;
    return true;
}

Stack *machine_thread_stack(Machine *machine, const GuestThread *thread)
{
    const Execution *execution = machine->execution;
    /* Catching up changes nothing that the caller can see of the thread. */
    if (!execution->running && !(execution->serves_call && thread == execution->thread))
        follow_system_changes(machine, (GuestThread *)thread);
    return thread->tracking->stack;
}

CallChain machine_call_chain(Machine *machine, const GuestThread *thread)
{
    return machine_innermost_calls(machine, thread, SIZE_MAX);
}

CallChain machine_innermost_calls(Machine *machine, const GuestThread *thread, size_t most)
{
    const Stack *stack = machine_thread_stack(machine, thread);
    CallChain chain =
        stack ? stack_chain(stack, thread->regs.pc, thread->regs.sp, most) : (CallChain){0};
    chain_merge_far_jumps(machine->symbols, &chain);
    return chain;
}

StackOrigin machine_stack_origin(Machine *machine, const GuestThread *creator, unsigned wrappers)
{
    StackOrigin origin = {.wrappers = wrappers};
    const Stack *stack = machine_thread_stack(machine, creator);
    CallChain chain =
        stack_chain(stack, creator->regs.pc, creator->regs.sp, COUNT_OF(origin.calls));
    for (size_t i = 0; i < chain.count; i++)
        origin.calls[i] = chain.frames[i].pc;
    free(chain.frames);
    return origin;
}

const MismatchedReturn *machine_mismatched_return(const GuestThread *thread)
{
    return thread->tracking->has_mismatch ? &thread->tracking->mismatch : NULL;
}

GuestAddr machine_sp_misaligned_at(const GuestThread *thread)
{
    return thread->tracking->sp_misaligned_at;
}
