/* A scope's memory and errors, and helpers for reading DWARF entries. */
#include "core/explain/inspect/scope.h"

#include "core/base/containers.h"
#include "core/program/symbols/module.h"

#include <dwarf.h>
#include <stdio.h>

Scope scope_open(Machine *machine, NameIndex *names, const GuestThread *thread, const Frame *frame)
{
    Scope scope = {.machine = machine, .names = names, .thread = thread};
    if (thread)
        scope.frame = frame ? *frame : frame_of_thread(thread);
    return scope;
}

void scope_close(Scope *scope)
{
    for (size_t i = 0; i < arrlenu(scope->owned); i++)
        free(scope->owned[i]);
    arrfree(scope->owned);
}

void scope_fail(Scope *scope, const char *format, ...)
{
    if (scope->failed)
        return;
    scope->failed = true;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(scope->error, sizeof scope->error, format, arguments);
    va_end(arguments);
}

void *scope_alloc(Scope *scope, size_t size)
{
    void *block = alloc_zeroed(1, max_u64(size, 1));
    arrput(scope->owned, block);
    return block;
}

const char *scope_printf(Scope *scope, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    arrput(scope->owned, text);
    return text;
}

bool scope_enter(Scope *scope)
{
    if (scope->depth == DEEPEST_NESTING)
        scope_fail(scope, "that is nested more than %d deep", DEEPEST_NESTING);
    if (scope->failed)
        return false;
    scope->depth++;
    return true;
}

void scope_leave(Scope *scope)
{
    scope->depth--;
}

void blocks_of_frame(Machine *machine, const Frame *frame, Blocks *blocks)
{
    GuestAddr pc = frame_address(frame);
    blocks->bias = 0;
    Module *module = symbols_module_at(machine->symbols, pc, &blocks->bias);
    SourceMap *sources = module ? module_sources(module) : NULL;
    blocks->count =
        sources ? source_map_scopes(sources, pc - blocks->bias, blocks->dies, DEEPEST_NESTING) : 0;
}
