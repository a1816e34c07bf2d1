/* Judges from symbols, lines and unwind tables whether a call is bound by the standard. */
#include "core/tools/abi/interfaces.h"

#include "core/program/symbols/language.h"
#include "core/program/symbols/module.h"
#include "core/program/unwind/tables.h"

#include <string.h>

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* Compilers give every function an unwind entry, and keep private jumps inside it. */
static bool leaves_unwind_entry(Symbols *symbols, GuestAddr caller, GuestAddr target)
{
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, caller, &bias);
    if (!module)
        return false;
    const Span *entries = unwind_entries(module_unwind_tables(module), TABLE_EH_FRAME);
    const Span *entry = spans_find(entries, caller - bias);
    return entry && entry != spans_find(entries, target - bias);
}

bool call_is_public(Machine *machine, GuestAddr caller, GuestAddr target)
{
    Symbols *symbols = machine->symbols;
    const Language language = language_at(symbols, caller), callee = language_at(symbols, target);
    if (machine_code_is_generated(machine, caller) || language == LANGUAGE_GO ||
        language == LANGUAGE_OCAML || callee == LANGUAGE_GO)
        return false;
    Symbol function;
    const bool has_name = symbols_at(symbols, target, &function);
    /* Clang moves common runs of instructions into these, whatever registers they set. */
    if (has_name && starts_with(function.name, "OUTLINED_FUNCTION_"))
        return false;
    if (has_name && function.address == target &&
        (function.is_global || strstr(function.name, "@plt")))
        return true;
    if (has_name && caller - function.address < function.size && function.address != target)
        return false;
    return language == LANGUAGE_C || callee == LANGUAGE_C ||
           (language != LANGUAGE_ASSEMBLY && leaves_unwind_entry(symbols, caller, target));
}

bool call_needs_alignment(Machine *machine, GuestAddr caller, GuestAddr target)
{
    static const char *const helpers[] = {"__aeabi_", "__gnu_", "__libc_do_syscall"};
    Symbol function;
    if (symbols_at(machine->symbols, caller, &function) && starts_with(function.name, "__"))
        return false;
    const bool has_name = symbols_at(machine->symbols, target, &function);
    for (size_t i = 0; has_name && i < COUNT_OF(helpers); i++) {
        if (starts_with(function.name, helpers[i]))
            return false;
    }
    return call_is_public(machine, caller, target);
}
