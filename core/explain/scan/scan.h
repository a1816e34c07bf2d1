/* What can be told about a program without running it. */
#pragma once

#include "core/arch/models.h"
#include "core/machine/findings/finding.h"
#include "core/program/code/walk.h"

/* Whether an instruction will run on a core that lacks it. All but the first are notes. */
typedef enum Guard {
    GUARD_NONE,
    GUARD_UNSURE, /* something suggests a check, or that these bytes are no code */
    GUARD_SEEN,   /* a run-time check, to all appearances */
    GUARD_COUNT,
} Guard;

/* What follows a mention of such instructions. */
extern const char *const guard_phrases[GUARD_COUNT];

/* The instructions of one function that need one feature that the core lacks. */
typedef struct MissingFeature {
    const Function *function;
    Feature feature;
    Instruction first;
    uint64_t count;
    Guard guard;
} MissingFeature;

/* Addresses are the file's own. The arrays are stb_ds arrays. */
typedef struct ScannedFile {
    Symbols *symbols;
    Listing *listing;
    uint64_t instructions;
    MissingFeature *missing;
    Frame *frames; /* in step with the listing's functions */
} ScannedFile;

MUST_CHECK bool scan_open(ScannedFile *file, const char *path, const char *sysroot,
                          Failure *failure);
void scan_close(ScannedFile *file);

/* Fills in the instructions, missing features and frames. */
void scan_instructions(ScannedFile *file, const CpuModel *cpu);

/* An error, or a note if it is guarded. */
Finding *scan_missing_feature_finding(const ScannedFile *file, const MissingFeature *missing,
                                      const CpuModel *cpu);

/* A finding whose place is `pc`. */
Finding *scan_finding_at(const ScannedFile *file, FindingKind kind, GuestAddr pc);

/* tables.c: an stb_ds array of what is wrong with the unwind tables. Adds to `*entries`. */
Finding **scan_unwind_tables(const ScannedFile *file, uint64_t *entries);

/* segments.c: an error if Linux could not load the file with pages of this size, or else NULL. */
Finding *scan_segments(const char *path, unsigned page_size);

/*
 * guards.c: marks the missing features of code that runs only after a look at the core's features.
 */
void scan_find_guards(ScannedFile *file);

typedef struct Library {
    char *name;
    char *path; /* NULL if it was not found */
} Library;

/* libraries.c: all that a program needs, directly or not, as an stb_ds array. */
Library *scan_libraries(const char *program, const char *sysroot);
void scan_libraries_free(Library *libraries);
