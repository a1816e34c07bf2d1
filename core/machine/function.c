/* --function: watches for the entries of one function, in whichever module and copy. */
#include "core/machine/execution.h"

#include "core/machine/findings/backtrace.h"

/* An address has one name, so an alias is found only by asking for it. */
static bool is_alias(Machine *machine, GuestAddr pc)
{
    FunctionWatch *watch = &machine->execution->function;
    size_t known = watch->modules;
    GuestAddr address;
    while (symbols_module_address(machine->symbols, watch->modules, &address))
        watch->modules++;
    Symbol symbol;
    if (known != watch->modules && !watch->address &&
        symbols_find(machine->symbols, machine->options.function, &symbol))
        watch->address = symbol.address;
    return pc == watch->address;
}

static bool wants(void *context, GuestAddr pc, InstructionSet isa, uint32_t encoding)
{
    (void)isa, (void)encoding;
    Machine *machine = context;
    Symbol symbol;
    return symbols_at(machine->symbols, pc, &symbol) && symbol.address == pc &&
           (name_is_function(symbol.name, machine->options.function) || is_alias(machine, pc));
}

static bool visit(void *context, Machine *machine, GuestThread *thread)
{
    (void)context, (void)machine;
    stack_enter_function(thread->tracking->stack, thread->regs.sp);
    return false;
}

void function_watch_start(Machine *machine)
{
    if (!machine->options.function)
        return;
    stacks_measure_below_function(machine->stacks);
    machine->execution->function.observer = (Observer){machine, wants, visit};
    machine_observe(machine, &machine->execution->function.observer);
}
