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

static void on_entry(void *context, const void *function, const FunctionEntry *entry)
{
    (void)function;
    stack_enter_function(machine_running_stack(context), entry->sp);
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    const GuestAddr pc = instruction->address;
    Symbol symbol;
    if (symbols_at(tool->machine->symbols, pc, &symbol) && symbol.address == pc &&
        (name_is_function(symbol.name, tool->argument) || is_alias(tool, pc)))
        probes_on_entry(probes, (EntryProbe){on_entry, tool->machine, NULL});
}

/* Its argument is the function's name. */
const ToolType function_stack_tool = {
    "function-stack",
    .data_size = sizeof(Alias),
    .events = {.start = start, .translating = translating},
};
