/* What lies at an address, in the program's own terms: a variable, a member or a heap block. */
#pragma once

#include "core/debug/origin/history/heap_log.h"
#include "core/debug/origin/slice/slice.h"

typedef enum ObjectKind {
    OBJECT_NONE,
    OBJECT_GLOBAL,
    OBJECT_LOCAL,
    OBJECT_FRAME, /* of a call, where no variable is known at the address */
    OBJECT_BLOCK,
    OBJECT_MEMBER, /* an array within a structure */
    OBJECT_CUT,    /* a piece that was cut in line, from the cursor that `name` gives */
} ObjectKind;

/* The scalar at an address, by the debug info of a variable or of a pointer's target. */
typedef struct TypedPlace {
    bool is_known; /* never within a union or an array of numbers, which may hold anything */
    Phrase name;   /* "node->next" */
    Phrase type;
    bool is_pointer, is_void; /* the second for a `void *` */
    /* Of the whole: */
    Phrase whole_type;
    GuestAddr start;
    uint64_t size;
} TypedPlace;

typedef struct Object {
    ObjectKind kind;
    GuestAddr start;
    uint64_t size;
    Phrase name;     /* "table", or for a frame its function. Empty for a block */
    Phrase declared; /* "level.c:3", or empty */
    Phrase
        last_array; /* of a structure: "`title` (12 bytes), is declared at track.h:7"; or empty */
    uint64_t element_size; /* of an array, or 0 */
    bool is_scalar, is_pointer;
    bool is_first_member; /* so a pointer to it may as well be one to its structure */
    TypedPlace place;     /* of a variable, at the address that was asked about */
    BlockLifetime block;
    /* On a stack: */
    uint32_t thread;
    size_t outward; /* how far out its call is from the innermost */
    CallFrame call; /* as the caller's frame shows it; zero if there is none */
} Object;

Object object_at(Past *past, GuestAddr address, uint64_t moment);
/* The same, but never a heap block, which is slow to look for. */
Object variable_at(Past *past, GuestAddr address, uint64_t moment);

/* The local variable, other than a parameter, that the register at this offset holds at a site. */
Object variable_in_register(Past *past, const Site *site, uint64_t place);

/* Of the function that runs at the machine's moment, in any of its blocks. It has no start. */
Object largest_local(Past *past);

/* "`table` (64 bytes)", "a block of 16 bytes", "the frame of main". */
Phrase phrase_object(const Object *object);

/* access_names.c */

/* The array at `address` that is a member of something that a step's site can name. */
Object member_array_at(Past *past, const SliceStep *step, GuestAddr address);

/* Fills in the step's name, such as "current->data". The machine is at its site. */
void name_access(Past *past, SliceStep *step, const DataNode *address);

/* The same from anywhere. */
Phrase name_of_access(Past *past, SliceStep access);

/* What a load or a store in the program's own code took its address for, by its pointer's type. */
TypedPlace place_through_pointer(Past *past, const SliceStep *access);

/* The frame that the program's own code is in at a site, where the machine must be. */
Scope scope_of_site(Past *past, const Site *site);
