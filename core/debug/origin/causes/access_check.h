/* Checks one load or store in the past against the bounds and the lifetime of its object. */
#pragma once

#include "core/debug/origin/history/calls.h"
#include "core/debug/origin/slice/pieces.h"

#include <string.h>

enum {
    READ_AHEAD = 64, /* bytes, by which a library function may read more than it was asked to */
};

typedef enum Violation {
    VIOLATION_NONE,
    VIOLATION_OUTSIDE,
    VIOLATION_FREED,
    VIOLATION_RETURNED, /* a local variable of a call that has returned */
    VIOLATION_LEAVES_FRAME,
    VIOLATION_GIVEN_BACK, /* a piece of the program's own pool */
} Violation;

typedef struct AccessCheck {
    Violation violation;
    Object object;
    Piece piece; /* if the object is one */
    Slice pointer;
    PastCall call; /* of the library function that made the access, if it is a well-known one */
    bool has_index;
    Slice index;
} AccessCheck;

AccessCheck check_access(Past *past, const SliceStep *access);

/*
 * For a store whose bytes `load` has read, which also shows an overrun from one member to the next.
 * `is_private` says that the bytes were the compiler's own, such as a return address.
 */
AccessCheck check_store(Past *past, const SliceStep *store, const SliceStep *load, bool is_private);

/* The step that last advanced the access's index or pointer from its own earlier value, or NULL. */
const SliceStep *address_update(Past *past, const SliceStep *access);

/* The slice of the largest index that went into the access's address. It may have no steps. */
Slice index_of_access(Past *past, const SliceStep *access);

/* Whether the system itself writes the buffer that this library function is given. */
static inline bool library_reads_input(const char *name)
{
    return strcmp(name, "read") == 0 || strcmp(name, "recv") == 0 || strcmp(name, "fread") == 0;
}

/* If the slice ends where the system filled a buffer for such a function, that write; or no site.
 */
static inline SliceStep store_by_system(const Slice *slice, GuestAddr address)
{
    const bool is_input =
        slice->end == END_SYSTEM && library_reads_input(site_library_function(&slice->site).text);
    return (SliceStep){STEP_STORE, is_input ? slice->site : (Site){0}, address, .size = 1};
}

static inline bool object_holds(const Object *object, GuestAddr address, uint64_t size)
{
    return object->kind != OBJECT_NONE && address - object->start < object->size &&
           size <= object->start + object->size - address;
}
