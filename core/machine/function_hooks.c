/*
 * Tells tools when a chosen function is entered and when it returns. The entry and each return
 * address get a probe, so other calls cost nothing. A return is the arrival at the return address
 * with SP as it was at the entry, which also holds after a tail call.
 */
#include "core/machine/execution.h"

#include "core/base/containers.h"

#include <string.h>

static HookSite *site_at(Execution *execution, GuestAddr pc)
{
    address_filter_add(&execution->hooked, pc);
    if (hmgeti(execution->hook_sites, pc) < 0)
        hmputs(execution->hook_sites, ((HookSite){.key = pc}));
    return hmgetp(execution->hook_sites, pc);
}

static HookSite *cache_entry(Execution *execution, GuestAddr pc)
{
    return &execution->recent_sites[(pc >> 1 ^ pc >> 10) % COUNT_OF(execution->recent_sites)];
}

static __attribute__((noinline)) void load_site(Execution *execution, GuestAddr pc)
{
    *cache_entry(execution, pc) = *site_at(execution, pc);
}

static inline const HookSite *recent_site(Execution *execution, GuestAddr pc)
{
    const HookSite *cached = cache_entry(execution, pc);
    if (cached->key != pc)
        load_site(execution, pc);
    return cached;
}

bool function_hooks_want(Machine *machine, GuestAddr pc)
{
    Execution *execution = machine->execution;
    ToolSet wanting = 0;
    ToolSet left = LISTENERS(machine, wants_function);
    for (Tool *tool; (tool = next_tool(machine, &left));)
        wanting |= (ToolSet)tool->type->events.wants_function(tool, pc) << tool->slot;
    if (!wanting && !address_filter_may_have(&execution->hooked, pc))
        return false;
    HookSite *site = wanting ? site_at(execution, pc) : hmgetp_null(execution->hook_sites, pc);
    if (site) {
        site->entry_of = wanting;
        *cache_entry(execution, pc) = *site;
    }
    return site && (wanting || site->is_return_address);
}

static bool has_returned(const FunctionCall *call, const Registers *regs)
{
    return (call->return_address & ~(GuestAddr)1) == regs->pc && call->sp == regs->sp;
}

static __attribute__((noinline)) void move_to_end(AwaitedCall *all, size_t index)
{
    const AwaitedCall moved = all[index];
    memmove(all + index, all + index + 1, (arrlenu(all) - index - 1) * sizeof *all);
    arrlast(all) = moved;
}

static void finish_calls(Machine *machine, GuestThread *thread)
{
    const ThreadTracking *tracking = thread->tracking;
    AwaitedCall *all = tracking->awaited;
    for (size_t i = arrlenu(all); i-- > 0;) {
        if (has_returned(&all[i].call, &thread->regs)) {
            if (i + 1 < arrlenu(all))
                move_to_end(all, i);
            /* It stays where it is until the thread next enters a function. */
            const AwaitedCall *done = &arrlast(all);
            (void)arrpop(all);
            NOTIFY_AMONG(done->tools, machine, function_returned, thread, &done->call);
        } else if (all[i].stack == tracking->stack && all[i].call.sp > thread->regs.sp) {
            return;
        }
    }
}

/* A longjmp or an exception leaves calls behind that will never return. */
static void drop_abandoned_calls(ThreadTracking *tracking, const Registers *regs,
                                 GuestAddr return_address)
{
    while (arrlenu(tracking->awaited)) {
        const AwaitedCall *last = &arrlast(tracking->awaited);
        bool is_tail_caller = last->call.sp == regs->sp &&
                              last->call.return_address == return_address &&
                              last->call.function != regs->pc;
        if (last->stack != tracking->stack || last->call.sp > regs->sp || is_tail_caller)
            return;
        (void)arrpop(tracking->awaited);
    }
}

static __attribute__((noinline)) void add_return_address(Machine *machine, GuestAddr address)
{
    site_at(machine->execution, address)->is_return_address = true;
    load_site(machine->execution, address);
    machine_retranslate(machine, address);
}

static void begin_call(Machine *machine, GuestThread *thread, ToolSet tools)
{
    const Registers *regs = &thread->regs;
    ThreadTracking *tracking = thread->tracking;
    const GuestAddr return_address = regs->r[machine->target.arch == ARCH_ARM ? ARM_LR : A64_LR];
    FunctionCall unawaited;
    FunctionCall *call = &unawaited;
    if (tools & LISTENERS(machine, function_returned)) {
        drop_abandoned_calls(tracking, regs, return_address);
        AwaitedCall *awaited = arraddnptr(tracking->awaited, 1);
        awaited->tools = tools;
        awaited->stack = tracking->stack;
        call = &awaited->call;
        const GuestAddr back = return_address & ~(GuestAddr)1;
        if (!recent_site(machine->execution, back)->is_return_address)
            add_return_address(machine, back);
    }
    /* Word by word, since the host stalls on a wider read of what has just been written. */
    *call = (FunctionCall){
        regs->pc, return_address, regs->sp, {regs->r[0], regs->r[1], regs->r[2], regs->r[3]}};
    NOTIFY_AMONG(tools, machine, function_entered, thread, call);
}

void function_hooks_visit(Machine *machine, GuestThread *thread)
{
    const HookSite site = *recent_site(machine->execution, thread->regs.pc);
    if (site.is_return_address)
        finish_calls(machine, thread);
    if (site.entry_of)
        begin_call(machine, thread, site.entry_of);
}
