/*
 * Recognises the harmless stores of C++ destructors. A C++ destructor begins by storing its class's
 * virtual table in the object. For the most derived class that changes nothing, and programs rely
 * on it: such a destructor may wait for the threads that are still calling the object's methods.
 */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"

#include <string.h>

static bool is_destructor_of(const BacktraceFrame *frame, const char *class)
{
    const char *name = frame->place.function ?: "";
    return strncmp(name, class, strlen(class)) == 0 &&
           strncmp(name + strlen(class), "::~", strlen("::~")) == 0;
}

bool store_keeps_virtual_table(const Races *races, SiteId store, GuestAddr address)
{
    static const char prefix[] = "vtable for ";
    Symbol table;
    if (op_at(races, store)->size != races->word_size || address >= KERNEL_OBJECTS ||
        !symbols_at(races->machine->symbols, machine_word_at(races->machine, address), &table) ||
        strncmp(table.name, prefix, strlen(prefix)) != 0)
        return false;
    Backtrace backtrace = sites_backtrace(races, store);
    const size_t count = arrlenu(backtrace.frames);
    size_t own = 0;
    while (own < count && is_destructor_of(&backtrace.frames[own], table.name + strlen(prefix)))
        own++;
    /* If another destructor has called it, this may be a base class. */
    const bool keeps =
        own && own < count && !strstr(backtrace.frames[own].place.function ?: "", "::~");
    backtrace_free(&backtrace);
    return keeps;
}
