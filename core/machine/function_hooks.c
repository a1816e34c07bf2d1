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
    if (hmgeti(execution->hook_sites, pc) < 0)
        hmputs(execution->hook_sites, ((HookSite){.key = pc}));
    return hmgetp(execution->hook_sites, pc);
}

static HookSite *cache_entry(Execution *execution, GuestAddr pc)
{
    return &execution->recent_sites[(pc >> 1 ^ pc >> 10) % COUNT_OF(execution->recent_sites)];
}

static inline const HookSite *recent_site(Execution *execution, GuestAddr pc)
{
    HookSite *cached = cache_entry(execution, pc);
    if (cached->key != pc)
        *cached = *site_at(execution, pc);
    return cached;
}

bool function_hooks_want(Machine *machine, GuestAddr pc)
{
    Execution *execution = machine->execution;
    ToolSet wanting = 0;
    ToolSet left = LISTENERS(machine, wants_function);
    for (Tool *tool; (tool = next_tool(machine, &left));)
        wanting |= (ToolSet)tool->type->events.wants_function(tool, pc) << tool->slot;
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

static void finish_calls(Machine *machine, GuestThread *thread)
{
    ThreadTracking *tracking = thread->tracking;
    for (size_t i = arrlenu(tracking->awaited); i-- > 0;) {
        const AwaitedCall *open = &tracking->awaited[i];
        if (open->stack == tracking->stack && open->call.sp > thread->regs.sp)
            return;
        if (has_returned(&open->call, &thread->regs)) {
            const AwaitedCall awaited = *open;
            if (open == &arrlast(tracking->awaited))
                (void)arrpop(tracking->awaited);
            else
                arrdel(tracking->awaited, i);
            NOTIFY_AMONG(awaited.tools, machine, function_returned, thread, &awaited.call);
        }
    }
}

/* A longjmp or an exception leaves calls behind that will never return. */
static void drop_abandoned_calls(ThreadTracking *tracking, const FunctionCall *entered)
{
    while (arrlenu(tracking->awaited)) {
        const AwaitedCall *last = &arrlast(tracking->awaited);
        bool is_tail_caller = last->call.sp == entered->sp &&
                              last->call.return_address == entered->return_address &&
                              last->call.function != entered->function;
        if (last->stack != tracking->stack || last->call.sp > entered->sp || is_tail_caller)
            return;
        (void)arrpop(tracking->awaited);
    }
}

/* Word by word, since the host stalls on a wider read of what has just been written. */
static inline FunctionCall call_from(const Registers *regs, unsigned link)
{
    return (FunctionCall){
        regs->pc, regs->r[link], regs->sp, {regs->r[0], regs->r[1], regs->r[2], regs->r[3]}};
}

static void begin_call(Machine *machine, GuestThread *thread, ToolSet tools)
{
    const Registers *regs = &thread->regs;
    unsigned link = machine->target.arch == ARCH_ARM ? ARM_LR : A64_LR;
    const FunctionCall call = call_from(regs, link);
    if (tools & LISTENERS(machine, function_returned)) {
        drop_abandoned_calls(thread->tracking, &call);
        AwaitedCall *awaited = arraddnptr(thread->tracking->awaited, 1);
        awaited->call = call_from(regs, link);
        awaited->tools = tools;
        awaited->stack = thread->tracking->stack;
        const GuestAddr back = call.return_address & ~(GuestAddr)1;
        if (!recent_site(machine->execution, back)->is_return_address) {
            site_at(machine->execution, back)->is_return_address = true;
            cache_entry(machine->execution, back)->is_return_address = true;
            machine_retranslate(machine, back);
        }
    }
    NOTIFY_AMONG(tools, machine, function_entered, thread, &call);
}

void function_hooks_visit(Machine *machine, GuestThread *thread)
{
    HookSite site = *recent_site(machine->execution, thread->regs.pc);
    if (site.is_return_address)
        finish_calls(machine, thread);
    if (site.entry_of)
        begin_call(machine, thread, site.entry_of);
}
