/*
 * A very large array of bytes, all zero at first, that costs memory only where it is written. It
 * never moves, and its snapshots share the pages that have not changed between them.
 */
#pragma once

#include "core/base/base.h"

#include <string.h>

enum {
    SPARSE_PAGE_SIZE = 4096,
    SPARSE_CHUNK_SIZE = 1 << 18,
};

typedef struct SparseArray {
    uint8_t *bytes;
    uint64_t size;
    uint8_t *is_changed;     /* for each page, since the latest save or restore */
    uint32_t *positions;     /* for each page, its index in `used` plus one, or 0 */
    struct SparsePage *used; /* every page that was ever written; an stb_ds array */
    uint8_t *backgrounds;    /* for each chunk, the byte that fills its pages that have no memory */
    bool changes_unseen;     /* set it if used pages are also written directly */
} SparseArray;

typedef struct SparseSnapshot SparseSnapshot;

/* Running out of address space is fatal. The message says that `purpose` needed it. */
void sparse_create(SparseArray *array, uint64_t size, const char *purpose);
void sparse_destroy(SparseArray *array);

void sparse_note_change(SparseArray *array, uint64_t page);

/* Anyone may read `bytes`, but all writes go through this. `size` must not be 0. */
static inline void *sparse_for_writing(SparseArray *array, uint64_t offset, uint64_t size)
{
    const uint64_t last = (offset + size - 1) / SPARSE_PAGE_SIZE;
    for (uint64_t page = offset / SPARSE_PAGE_SIZE; page <= last; page++) {
        if (__builtin_expect(!array->is_changed[page], 0))
            sparse_note_change(array, page);
    }
    return array->bytes + offset;
}

/* False means that the whole page around `offset` is zero. */
static inline bool sparse_was_written(const SparseArray *array, uint64_t offset)
{
    return array->positions[offset / SPARSE_PAGE_SIZE] != 0;
}

/* `size` must not be 0. */
static inline bool holds_only(const uint8_t *bytes, size_t size, uint8_t byte)
{
    return bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* As memset, but zeroes cost no memory where nothing has been written. */
void sparse_fill(SparseArray *array, uint64_t offset, uint8_t byte, uint64_t size);

/* Fills whole chunks with any byte, at no cost in memory. False if the host refuses. */
bool sparse_map_chunks(SparseArray *array, uint64_t offset, uint8_t byte, uint64_t size);

/* Whether nothing will read these bytes before it has written them. */
typedef bool SparseIsUnwanted(uint64_t offset, uint64_t size);

/*
 * Gives the host back those pages around a range that need no memory, and also those that are
 * unwanted, if that function is given. Returns its cost in bytes looked at. A page that is
 * given back counts as several, since it may have to be got again.
 */
uint64_t sparse_trim(SparseArray *array, uint64_t offset, uint64_t size,
                     SparseIsUnwanted *is_unwanted);

/* Snapshots can be restored in any order, and may outlive the array. */
SparseSnapshot *sparse_save(SparseArray *array);
/* How many pages that would have to copy or compare now. */
size_t sparse_pages_to_save(const SparseArray *array);
void sparse_restore(SparseArray *array, const SparseSnapshot *snapshot);
void sparse_drop_snapshot(SparseSnapshot *snapshot);
