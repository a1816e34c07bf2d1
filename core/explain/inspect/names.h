/* What a name means in a scope. */
#pragma once

#include "core/explain/inspect/value.h"

typedef enum NameKind {
    NAME_OBJECT = 'o', /* a variable or an enumerator */
    NAME_TYPEDEF = 't',
    NAME_TAG = 's', /* of a structure, union, class or enumeration */
} NameKind;

/* Prefers the frame's own source file. Takes a name with or without its namespaces. */
bool names_find_global(Scope *scope, NameKind kind, const char *name, Entry *entry);

/* The variable that starts at a fixed address, even if it belongs to a function. */
bool names_find_static_at(Scope *scope, GuestAddr address, Entry *entry);

/* A local, a member of `this`, a global, or else a symbol without debug info. */
bool names_find_value(Scope *scope, const char *name, Value *value);

/* The frame's parameters, or its other variables from the innermost block out. */
void names_visit_locals(Scope *scope, bool parameters, MemberVisitor *visit, void *context);

/* Calls `offer` with each variable and function that the scope can see. */
void names_list(Scope *scope, void (*offer)(void *context, const char *name), void *context);
