/* A variable or a part of one, with its name, for the files that say what lies at an address. */
#pragma once

#include "core/base/containers.h"
#include "core/debug/origin/slice/objects.h"
#include "core/explain/inspect/names.h"

enum {
    MOST_FRAMES = 256
};

typedef struct Named {
    const char *name;
    Value value;
    bool may_be_punned; /* it lies in a union, or in an array of numbers */
} Named;

static inline bool value_holds(const Value *value, GuestAddr address)
{
    return value->in_memory && address - value->address < value->type->size;
}

static inline bool site_has_lines(const Site *site)
{
    return site->row < arrlenu(site->backtrace.frames) &&
           site->backtrace.frames[site->row].place.line;
}

/* `->` and `[]` bind more tightly than `*`. */
const char *name_as_operand(Scope *scope, const char *name);

/* Goes down from a structure or an array to its part at the address. `line` may be NULL. */
Named named_part_at(Scope *scope, Named whole, bool is_pointer, GuestAddr address, unsigned size,
                    bool stops_at_array, const char *line);

const GuestThread *thread_with_stack_at(Machine *machine, GuestAddr address);

/* Without debug info it is an array of bytes. A function's static has a suffix, as in "count.1". */
bool named_global_at(Scope *scope, GuestAddr address, Named *global);

bool global_is_typed(const Value *global);

TypedPlace typed_place_of(Scope *scope, const Named *whole, const Named *part);

Phrase declaration_of(Dwarf_Die *die);

Object object_of_named(Scope *scope, ObjectKind kind, Named named);
