/* Tells the stacks of each entry of one function, in whichever module and copy. */
#include "core/tools/function_stack/function_stack.h"

#include "core/machine/findings/backtrace.h"
#include "core/machine/stack/tracking.h"

typedef struct Alias {
    size_t modules; /* that have been searched for the name */
    GuestAddr address;
} Alias;

/* An address has one name, so an alias is found only by asking for it. */
static bool is_alias(Tool *tool, GuestAddr pc)
{
    Symbols *symbols = tool->machine->symbols;
    Alias *alias = tool->data;
    size_t known = alias->modules;
    GuestAddr address;
    while (symbols_module_address(symbols, alias->modules, &address))
        alias->modules++;
    Symbol symbol;
    if (known != alias->modules && !alias->address &&
        symbols_find(symbols, tool->argument, &symbol))
        alias->address = symbol.address;
    return pc == alias->address;
}

static void start(Tool *tool)
{
    stacks_measure_below_function(tool->machine->stacks);
}

static bool wants_function(Tool *tool, GuestAddr pc)
{
    Symbol symbol;
    return symbols_at(tool->machine->symbols, pc, &symbol) && symbol.address == pc &&
           (name_is_function(symbol.name, tool->argument) || is_alias(tool, pc));
}

static void function_entered(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    stack_enter_function(machine_thread_stack(tool->machine, thread), call->sp);
}

/* Its argument is the function's name. */
const ToolType function_stack_tool = {
    "function-stack",
    .data_size = sizeof(Alias),
    .events = {.start = start,
               .wants_function = wants_function,
               .function_entered = function_entered},
};
