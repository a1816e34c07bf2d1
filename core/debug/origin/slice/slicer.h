/* The state of one slice while it is computed, for the files that compute it. */
#pragma once

#include "core/debug/origin/slice/operands.h"
#include "core/debug/origin/slice/slice.h"

enum {
    LONGEST_UPDATE = 24 /* instructions from loading a variable to storing its new value */
};

/* One location that the slice has passed, and the instruction that wrote it. */
typedef struct Definition {
    Location location;
    GuestAddr pc;
    CallDepth depth;
    uint64_t offset;
    size_t steps;
    Site site;
    bool only_adds, adds;
} Definition;

typedef struct Slicer {
    Past *past;
    SlicePurpose purpose;
    Slice slice;
    Location location;
    uint64_t expected;
    bool is_exact;       /* `expected` is what the last writer must have made */
    CallDepth depth;     /* of the instruction that read the location */
    Location used_place; /* if the slice began with one */
    Site start;          /* of the use */
    Site site;           /* of the current instruction */
    uint64_t offset;     /* what constants have added since the base */
    uint64_t
        joined_constant; /* that `movt` or `movk` has made, if the rest is constant too; or 0 */
    Definition *definitions;
    GuestAddr *ignored; /* instructions that only advance the location */
    /* The same for the last such place in memory, while the slice is in the registers between. */
    GuestAddr advanced;
    GuestAddr *advancers;
    unsigned definitions_in_library;
    bool has_seen_program;
    bool is_distance;
    /* So many steps lead to a `return 0;`, or 0. Its result was read at `zero_read`. */
    size_t returned_zero;
    Location zero_read;
} Slicer;

/* Ends the slice at the current site. It gives false, for "does not continue". */
bool slicer_finish(Slicer *slicer, SliceEnd end);

/* definitions.c */

/* Sets `part` to the bytes of the location that the instruction at the machine's moment writes. */
const DataWrite *write_to(Past *past, Location location, NodeBytes *part, uint64_t *first);
bool wrote_expected_value(const Slicer *slicer, NodeBytes part, uint64_t first);
Writer find_writer_before_loops(Slicer *slicer);

/* optimised.c. `use` is the site that read the current location. */

bool is_borrowed_zero(const Slicer *slicer, const OperandPath *path);
bool is_unset_register(Slicer *slicer, const Site *use);
void check_for_unset_zero(Slicer *slicer, const Site *use);
bool follow_return(Slicer *slicer, SliceStep *step);
void end_at_returned_zero(Slicer *slicer);

/* step_lines.c and constant_lines.c. They correct the sites of a finished slice. */

void check_lines(Slicer *slicer);
void check_line_of_constant(Slicer *slicer);
void end_at_zero_argument(Slicer *slicer);
