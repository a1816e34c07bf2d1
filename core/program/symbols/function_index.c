/* Keeps the result of a search for functions, file by file. */
#include "core/program/symbols/function_index.h"

#include "core/base/containers.h"

#include <fnmatch.h>

static bool is_program(Symbols *symbols, const Module *module)
{
    GuestAddr address;
    GuestAddr bias;
    return symbols_module_address(symbols, 0, &address) &&
           symbols_module_at(symbols, address, &bias) == module;
}

const void *function_index_at(FunctionIndex *index, Symbols *symbols, GuestAddr pc)
{
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, pc, &bias);
    if (!module)
        return NULL;
    ptrdiff_t known = hmgeti(index->modules, module);
    if (known < 0) {
        known = hmlen(index->modules);
        FunctionRows *found = index->search(module, is_program(symbols, module));
        hmput(index->modules, module, found);
    }
    FunctionRows *rows = index->modules[known].value;
    return rows ? hmget(rows, pc - bias) : NULL;
}

void function_index_free(FunctionIndex *index)
{
    for (size_t i = 0; i < hmlenu(index->modules); i++)
        hmfree(index->modules[i].value);
    hmfree(index->modules);
}

bool symbol_matches(const char *pattern, const char *symbol)
{
    /* Comparing the plain start first keeps a large symbol table cheap. */
    size_t plain = 0;
    while (pattern[plain] && pattern[plain] == symbol[plain])
        plain++;
    if (pattern[plain] == '*' || pattern[plain] == '[')
        return fnmatch(pattern + plain, symbol + plain, 0) == 0;
    return pattern[plain] == symbol[plain];
}
