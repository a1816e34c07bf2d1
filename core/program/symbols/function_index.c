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

FunctionRows *function_index_of_file(FunctionIndex *index, Symbols *symbols, GuestAddr address,
                                     GuestAddr *bias)
{
    Module *module = symbols_module_at(symbols, address, bias);
    if (!module)
        return NULL;
    if (index->latest < hmlenu(index->modules) && index->modules[index->latest].key == module)
        return index->modules[index->latest].value;
    ptrdiff_t known = hmgeti(index->modules, module);
    if (known < 0) {
        known = hmlen(index->modules);
        FunctionRows *found = index->search(module, is_program(symbols, module));
        hmput(index->modules, module, found);
        for (size_t i = 0; i < hmlenu(found); i++)
            address_filter_add(&index->starts, found[i].key);
    }
    index->latest = (size_t)known;
    return index->modules[known].value;
}

static FunctionRows *recent_entry(FunctionIndex *index, GuestAddr pc)
{
    return &index->recent[(pc >> 2 ^ pc >> 9) % COUNT_OF(index->recent)];
}

const void *function_index_at(FunctionIndex *index, Symbols *symbols, GuestAddr pc)
{
    GuestAddr bias;
    FunctionRows *rows = function_index_of_file(index, symbols, pc, &bias);
    const void *row =
        rows && address_filter_may_have(&index->starts, pc - bias) ? hmget(rows, pc - bias) : NULL;
    FunctionRows *recent = recent_entry(index, pc);
    if (row || recent->key == pc)
        *recent = (FunctionRows){pc, row};
    return row;
}

const void *function_index_recall(FunctionIndex *index, Symbols *symbols, GuestAddr pc)
{
    const FunctionRows *recent = recent_entry(index, pc);
    return recent->key == pc ? recent->value : function_index_at(index, symbols, pc);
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
