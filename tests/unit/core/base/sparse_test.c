#include "core/base/sparse.h"

#include <criterion/criterion.h>
#include <sys/mman.h>

#define CHUNK ((uint64_t)SPARSE_CHUNK_SIZE)

static SparseArray array;

static void create(void)
{
    sparse_create(&array, 8 * CHUNK, "a test");
    array.changes_unseen = true;
}

static void destroy(void)
{
    sparse_destroy(&array);
}

TestSuite(sparse, .init = create, .fini = destroy);

static bool has_memory(uint64_t offset)
{
    uint8_t residence = 0;
    cr_assert_eq(mincore(array.bytes + offset, 1, &residence), 0);
    return residence & 1;
}

static bool is_in_first_chunk(uint64_t offset, uint64_t size)
{
    return offset + size <= CHUNK;
}

Test(sparse, trimming_releases_zeroes_and_keeps_the_rest)
{
    sparse_fill(&array, 0, 1, 2 * CHUNK);
    sparse_fill(&array, 0, 0, 2 * CHUNK);
    array.bytes[CHUNK - 1] = 7;
    sparse_trim(&array, 0, 2 * CHUNK, NULL);
    cr_assert(!has_memory(0) && !has_memory(CHUNK));
    cr_assert(holds_only(array.bytes, CHUNK - 1, 0));
    cr_assert_eq(array.bytes[CHUNK - 1], 7);
}

Test(sparse, trimming_tells_zeroes_from_a_background)
{
    cr_assert(sparse_map_chunks(&array, 0, 9, 3 * CHUNK));
    memset(array.bytes + CHUNK / 2, 0, 3 * CHUNK / 2);
    sparse_trim(&array, 0, 3 * CHUNK, NULL);
    cr_assert(!has_memory(CHUNK));
    cr_assert(holds_only(array.bytes, CHUNK / 2, 9));
    cr_assert(holds_only(array.bytes + CHUNK / 2, 3 * CHUNK / 2, 0));
    cr_assert(holds_only(array.bytes + 2 * CHUNK, CHUNK, 9));
}

Test(sparse, a_snapshot_brings_back_what_was_trimmed)
{
    sparse_fill(&array, 0, 5, 2 * CHUNK);
    cr_assert(sparse_map_chunks(&array, 2 * CHUNK, 9, CHUNK));
    array.bytes[2 * CHUNK] = 3;
    SparseSnapshot *snapshot = sparse_save(&array);
    memset(array.bytes + 2 * CHUNK, 0, CHUNK);
    sparse_trim(&array, 0, 3 * CHUNK, is_in_first_chunk);
    cr_assert(holds_only(array.bytes, CHUNK, 0));

    sparse_restore(&array, snapshot);
    cr_assert(holds_only(array.bytes, 2 * CHUNK, 5));
    cr_assert_eq(array.bytes[2 * CHUNK], 3);
    cr_assert(holds_only(array.bytes + 2 * CHUNK + 1, CHUNK - 1, 9));
    sparse_drop_snapshot(snapshot);
}
