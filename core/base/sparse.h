/*
 * A very large array of bytes, all zero at first, that costs memory only where it is written. It
 * never moves, and its snapshots share the pages that have not changed between them.
 */
#pragma once

#include "core/base/base.h"

enum {
    SPARSE_PAGE_SIZE = 4096
};

typedef struct SparseArray {
    uint8_t *bytes;
    uint64_t size;
    uint8_t *is_changed;     /* for each page, since the latest save or restore */
    uint32_t *positions;     /* for each page, its index in `used` plus one, or 0 */
    struct SparsePage *used; /* every page that was ever written; an stb_ds array */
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

/* As memset, but zeroes cost no memory where nothing has been written. */
void sparse_fill(SparseArray *array, uint64_t offset, uint8_t byte, uint64_t size);

/* Before a save or a restore: finds the used pages that were changed directly, after all. */
void sparse_find_changes(SparseArray *array);

/* Snapshots can be restored in any order, and may outlive the array. */
SparseSnapshot *sparse_save(SparseArray *array);
void sparse_restore(SparseArray *array, const SparseSnapshot *snapshot);
void sparse_drop_snapshot(SparseSnapshot *snapshot);
