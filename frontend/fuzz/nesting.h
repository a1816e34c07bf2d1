/*
 * An input cut into five parts, so that it can be nested to any depth and stay well formed:
 *
 *     start   opening x N   leaf   closing x N   rest
 *     x =     {"a":[        1      ]}            ;
 *
 * Numbers in the start and the opening may be fields, which are written anew for each copy.
 */
#pragma once

#include "core/base/base.h"

enum {
    MAX_FIELDS = 12
};

typedef enum Part {
    PART_START,
    PART_OPENING,
    PART_LEAF,
    PART_CLOSING,
    PART_REST,
    PART_COUNT,
} Part;

typedef enum NumberFormat {
    FORMAT_BYTE,
    FORMAT_LITTLE_16,
    FORMAT_BIG_16,
    FORMAT_LITTLE_32,
    FORMAT_BIG_32,
    FORMAT_LEB128, /* as in Protocol Buffers and WebAssembly */
    FORMAT_DER,    /* as in ASN.1 */
    FORMAT_DECIMAL,
    FORMAT_COUNT,
} NumberFormat;

/* A length, which grows with what it encloses; or a counter, which is one more in each copy. */
typedef struct Field {
    NumberFormat format;
    size_t at, size;
    uint64_t value;
    size_t end; /* of what a length encloses; 0 for a counter */
} Field;

typedef struct Nesting {
    uint8_t *text;                 /* with one copy; an stb_ds array */
    size_t starts[PART_COUNT + 1]; /* of each part, and then the end */
    Field fields[MAX_FIELDS];      /* in the order of the text */
    size_t field_count;
} Nesting;

/* False if no number of that format starts at `at`. */
bool field_read(Bytes text, size_t at, NumberFormat format, Field *field);

/* `cuts` are where the opening, the leaf, the closing and the rest start. It gets no fields. */
void nesting_cut(Nesting *nesting, Bytes text, const size_t cuts[PART_COUNT - 1]);
void nesting_assign(Nesting *to, const Nesting *from);
/* It is left out if it overlaps the field before it, or there are too many. */
void nesting_add_field(Nesting *nesting, const Field *field);

Bytes nesting_part(const Nesting *nesting, Part part);
/* Of the opening and the closing together. */
size_t nesting_level_size(const Nesting *nesting);
/*
 * Replaces `size` bytes from `offset` within a part, and corrects the lengths that enclose them.
 * Fields among them are dropped, but it does nothing if it would split one. `bytes` must not lie in
 * the nesting itself.
 */
void nesting_replace(Nesting *nesting, Part part, size_t offset, size_t size, Bytes bytes);
/*
 * Cuts the same repeating text afresh, so that the opening starts `offset` bytes later. It does
 * nothing if there are lengths, or that would split a counter.
 */
void nesting_rotate(Nesting *nesting, size_t offset);

/* Replaces an stb_ds array's contents by the input with that many copies, which is at least one. */
void nesting_write(const Nesting *nesting, size_t copies, uint8_t **input);
/* The most copies that fit in `length` bytes; 0 if not even one does. */
size_t nesting_most_copies(const Nesting *nesting, size_t length);
