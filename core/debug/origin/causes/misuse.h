/*
 * Finds the access on a slice that broke the rules: one outside its object, to memory that had been
 * freed, or to memory that had never been written. Each function describes the whole explanation if
 * it finds one, and otherwise describes nothing and gives false.
 */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/*
 * Looks at each load and store. `use` says what the value was, such as "return address"; or NULL.
 */
bool describe_misuse_on_slice(Explanation *explanation, const Slice *slice, const char *use);

/* For a slice that showed no misuse: its steps, and the loop that repeats one of its reads. */
void describe_slice_and_loop(Explanation *explanation, const Slice *slice);
/* Describes the slice's misuse if it has one, and otherwise the above. */
void describe_value(Explanation *explanation, const Slice *slice);

/* Looks at the faulting access itself, whose address came by `slice`. */
bool describe_faulting_misuse(Explanation *explanation, const Slice *slice,
                              const SliceStep *access);

/* Looks at the length that was given to the library function that has faulted at `site`. */
bool describe_negative_length(Explanation *explanation, const Site *site);

/* Looks at one store, whose bytes the load has read. `victim` says what they were. */
bool describe_if_bad_store(Explanation *explanation, const SliceStep *store, const SliceStep *load,
                           const char *victim);

/* uninitialised.c: looks at one load. `store` is the last to have written its bytes, or NULL. */
bool describe_unwritten_read(Explanation *explanation, const Slice *slice, const SliceStep *load,
                             const SliceStep *store);

/* The same for a slice that ends in END_UNSET. It describes only that end. */
void describe_unset_variable(Explanation *explanation, const Slice *slice);

/*
 * unmapping.c: looks for the call that unmapped, moved or protected the faulting address. An access
 * of no size is a jump.
 */
bool describe_unmapping(Explanation *explanation, const Slice *slice, const SliceStep *access);

/* For a second value that took part, such as an index or a limit. It may itself have been bad. */
bool describe_if_misused(Explanation *explanation, const Slice *slice);
