/* One side of a comparison: a program, an object file or an archive, boiled down to digests. */
#pragma once

#include "core/explain/diff/digest.h"
#include "core/program/code/walk.h"

typedef struct Variable {
    const char *name;
    Digest location;
} Variable;

/* The arrays here are stb_ds arrays. */
typedef struct FunctionDigest {
    const char *name; /* the linker's */
    uint64_t size;
    Digest bytes; /* with its relocations */
    Digest shape; /* the same without the addresses of other things */
    bool has_frame;
    Frame frame;

    bool has_debug_info;
    Digest lines;
    Digest entries; /* all that its DIEs say, other than of variables' order and locations */
    Variable *variables;

    size_t unit;
    Function range;
} FunctionDigest;

typedef struct Unit {
    Listing *listing;
    Span *relocations; /* of an object file's code and data; the value is a Digest */
    Span *functions;   /* the value is an index into the build's functions */
} Unit;

typedef struct SectionDigest {
    char *key; /* its name */
    Digest value;
} SectionDigest;

typedef struct Build {
    Elf *archive;
    Unit *units;
    FunctionDigest *functions;
    Digest code, data;
    SectionDigest *debug_sections; /* a string map */
} Build;

MUST_CHECK bool build_open(Build *build, const char *path, Failure *failure);

/* The costlier parts, for when the sections' digests have turned out to differ. */
void build_read_shape(const Build *build, FunctionDigest *function, Walk *walk);
void build_read_debug_info(Build *build);
