/* Follows one value backwards, through registers and memory, to the step that made it. */
#pragma once

#include "core/debug/origin/history/sites.h"
#include "core/debug/origin/history/writes.h"
#include "core/debug/origin/slice/unassigned.h"

typedef enum SliceStepKind {
    STEP_LOAD,     /* it was read from memory */
    STEP_STORE,    /* it was written there */
    STEP_ARGUMENT, /* it was in a register of the caller's; the site is within the callee */
    STEP_RETURN,   /* it was in a register of a call that has returned; the site is within that */
    STEP_INDEX, /* it was added to the valid pointer in `address`; see SlicePurpose for what follows
                 */
    STEP_INDUCTION, /* it was computed from its own earlier value, perhaps many times */
    /* It was computed from two variables, and one of them is followed. For a distance between
     * pointers, that is `address`. */
    STEP_COMPUTE,
} SliceStepKind;

typedef struct SliceStep {
    SliceStepKind kind;
    Site site;
    GuestAddr address;
    unsigned size;
    uint64_t value;
    bool is_slot;      /* the access is at a fixed offset from SP or the frame pointer */
    bool is_wide;      /* its instruction accesses other bytes too */
    bool is_partial;   /* the store wrote only some of the bytes that were read */
    bool is_parameter; /* `name` is one */
    size_t calls;      /* so many of the site's calls were entered or left with it */
    size_t node;       /* an index is this one of the instruction's data flow */
    int32_t stride;    /* of an induction variable if it is constant; what an index's constant part
                          took off */
    Phrase name;       /* of the memory or the callee; may be empty */
} SliceStep;

typedef enum SliceEnd {
    END_UNKNOWN,   /* `limit` says why, unless the value passed through something opaque */
    END_CONSTANT,  /* the code or its read-only data holds it */
    END_STACK,     /* it was computed from SP */
    END_MAIN,      /* it is an argument of main */
    END_ALLOCATOR, /* an allocator returned it, or wrote it */
    END_LIBRARY,   /* it was computed deep within a library call */
    END_SYSTEM,    /* the system wrote it, as a call's result or into memory */
    END_UNWRITTEN, /* nothing had written the memory or the register */
    END_UNSET,     /* a variable that lives in a register had not been assigned in its call */
    END_TRUNCATED, /* `whole` lost its upper half */
    END_STORE,     /* as FOLLOW_ONE_STORE asks */
} SliceEnd;

/* A number that did not fit the `size` bytes of it that were kept. */
typedef struct Narrowing {
    Site site;
    int64_t whole;
    unsigned size;
} Narrowing;

typedef struct Slice {
    SliceStep *steps;      /* from the use backwards; an stb_ds array */
    uint64_t first_moment; /* of the use */
    uint64_t first_value;
    SliceEnd end;
    SearchLimit limit;
    Site site;           /* of the end */
    uint64_t value;      /* there */
    Location read;       /* where the value that the end made was next read */
    Site taken;          /* for END_STACK, where it was computed from SP or the frame pointer */
    UnassignedUse unset; /* for END_UNSET */
    Site unset_site;
    uint64_t whole;
    /* The pointer before any index was added, and before it was advanced in a loop. */
    GuestAddr base;
    GuestAddr latest_base; /* the same, but only back to where it was last passed or stored */
    bool is_passed_base;   /* `base` went through a call or through memory just as it is */
    bool has_index;
    bool is_pieced; /* the program wrote only some of its bytes at once, and only those are followed
                     */
    bool is_folded; /* no line was found to give the constant, so the compiler worked it out */
    bool is_computed;  /* so `value` is only one of the numbers that went into it */
    Site comparison;   /* the nearest whose outcome the value is, if it has a thread */
    GuestAddr minuend; /* if the value is the distance between two pointers, the first; or 0 */
    uint64_t addend;   /* the last constant that the program added to it, or 0 */
    Site addition;
    Narrowing narrowing; /* the last on the program's own lines, if it has a size */
} Slice;

typedef enum SlicePurpose {
    FOLLOW_BAD_VALUE, /* at a sum, the operand that makes it bad. Steps are described in full */
    FOLLOW_NUMBER,    /* the same for a size or a length, which no null pointer has gone into */
    FOLLOW_POINTER,   /* at a sum, the operand that is a pointer */
    FOLLOW_ONE_STORE, /* only to the store that wrote a place in memory */
} SlicePurpose;

/* `node` belongs to the flow of the instruction at the machine's moment. */
Slice slice_from_node(Past *past, const DataNode *node, SlicePurpose purpose);
Slice slice_from_location(Past *past, Location location, SlicePurpose purpose);

/* Keeps its first `count` steps. A slice with no steps has NULL for them. */
void slice_shorten(Slice *slice, size_t count);

/* A copy with only its first `count` steps, whose value was a constant at that site. */
Slice slice_ended_in_constant(const Slice *slice, size_t count, const Site *site);

/*
 * The address of the access that touches `address`, in the flow at the machine's moment; or NULL.
 */
const DataNode *address_node(Past *past, GuestAddr address, bool is_store);

/* With its line checked, which FOLLOW_POINTER leaves undone. `name` is that of its place, or empty.
 */
Site site_of_store(Past *past, SliceStep store, Phrase name);
Site site_of_load(Past *past, SliceStep load, Phrase name);
/* False if the site's line has no `&`, no local array or structure and no `alloca`. */
bool site_may_take_address(const Site *site);
