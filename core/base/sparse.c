/* Reserves a sparse array, and keeps a counted copy of each page for the snapshots that have it. */
#include "core/base/sparse.h"

#include "core/base/containers.h"
#include "core/base/failure.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

typedef struct PageCopy {
    size_t references;
    uint8_t bytes[SPARSE_PAGE_SIZE];
} PageCopy;

typedef struct SparsePage {
    uint64_t number;
    PageCopy *copy; /* what it held at the latest save or restore; NULL for zeroes */
} SparsePage;

struct SparseSnapshot {
    size_t count;
    PageCopy *copies[]; /* in step with the array's `used` */
};

static uint64_t reserved_size(uint64_t size)
{
    return size + size / SPARSE_PAGE_SIZE * (sizeof(uint32_t) + 1) + size / SPARSE_CHUNK_SIZE;
}

void sparse_create(SparseArray *array, uint64_t size, const char *purpose)
{
    size = align_up(size, SPARSE_CHUNK_SIZE);
    uint8_t *bytes = mmap(NULL, reserved_size(size), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        fatal("cannot reserve address space for %s: %s", purpose, strerror(errno));
    (void)madvise(bytes, reserved_size(size), MADV_DONTDUMP);
    (void)madvise(bytes, reserved_size(size), MADV_NOHUGEPAGE);
    uint32_t *positions = (uint32_t *)(bytes + size);
    uint8_t *is_changed = (uint8_t *)(positions + size / SPARSE_PAGE_SIZE);
    *array = (SparseArray){bytes, size, is_changed, positions,
                           .backgrounds = is_changed + size / SPARSE_PAGE_SIZE};
}

static void release(PageCopy *copy)
{
    if (copy && --copy->references == 0)
        free(copy);
}

static PageCopy *share(PageCopy *copy)
{
    if (copy)
        copy->references++;
    return copy;
}

void sparse_destroy(SparseArray *array)
{
    for (size_t i = 0; i < arrlenu(array->used); i++)
        release(array->used[i].copy);
    arrfree(array->used);
    munmap(array->bytes, reserved_size(array->size));
}

void sparse_note_change(SparseArray *array, uint64_t page)
{
    array->is_changed[page] = true;
    if (array->positions[page])
        return;
    arrput(array->used, ((SparsePage){page, NULL}));
    array->positions[page] = (uint32_t)arrlenu(array->used);
}

void sparse_fill(SparseArray *array, uint64_t offset, uint8_t byte, uint64_t size)
{
    for (uint64_t step; size; offset += step, size -= step) {
        step = min_u64(size, SPARSE_PAGE_SIZE - offset % SPARSE_PAGE_SIZE);
        if (byte || sparse_was_written(array, offset))
            memset(sparse_for_writing(array, offset, step), byte, step);
    }
}

static bool has_changed(const SparseArray *array, const SparsePage *page)
{
    const uint8_t *bytes = array->bytes + page->number * SPARSE_PAGE_SIZE;
    if (array->is_changed[page->number] || !array->changes_unseen)
        return array->is_changed[page->number];
    return page->copy ? memcmp(bytes, page->copy->bytes, SPARSE_PAGE_SIZE) != 0
                      : !holds_only(bytes, SPARSE_PAGE_SIZE, 0);
}

/* Most pages of a shadow hold one byte throughout. Such a page shares `*uniform` if it can. */
static PageCopy *copy_of(const uint8_t *bytes, PageCopy **uniform)
{
    const bool is_uniform = holds_only(bytes, SPARSE_PAGE_SIZE, bytes[0]);
    if (is_uniform && !bytes[0])
        return NULL;
    if (is_uniform && *uniform && (*uniform)->bytes[0] == bytes[0])
        return share(*uniform);
    PageCopy *copy = alloc_resize(NULL, sizeof(PageCopy));
    copy->references = 1;
    memcpy(copy->bytes, bytes, SPARSE_PAGE_SIZE);
    if (is_uniform)
        *uniform = copy;
    return copy;
}

SparseSnapshot *sparse_save(SparseArray *array)
{
    const size_t count = arrlenu(array->used);
    SparseSnapshot *snapshot = alloc_resize(NULL, sizeof *snapshot + count * sizeof(PageCopy *));
    snapshot->count = count;
    PageCopy *uniform = NULL;
    for (size_t i = 0; i < count; i++) {
        SparsePage *page = &array->used[i];
        if (has_changed(array, page)) {
            release(page->copy);
            page->copy = copy_of(array->bytes + page->number * SPARSE_PAGE_SIZE, &uniform);
            array->is_changed[page->number] = false;
        }
        snapshot->copies[i] = share(page->copy);
        /* The host counts each page of a background as ours once it has been read. */
        const uint64_t end = (page->number + 1) * SPARSE_PAGE_SIZE;
        if (end % SPARSE_CHUNK_SIZE == 0 && array->backgrounds[end / SPARSE_CHUNK_SIZE - 1])
            sparse_trim(array, end - SPARSE_CHUNK_SIZE, SPARSE_CHUNK_SIZE, NULL);
    }
    return snapshot;
}

size_t sparse_pages_to_save(const SparseArray *array)
{
    size_t pages = 0;
    for (size_t i = 0; i < arrlenu(array->used); i++)
        pages += array->changes_unseen || array->is_changed[array->used[i].number];
    return pages;
}

void sparse_restore(SparseArray *array, const SparseSnapshot *snapshot)
{
    for (size_t i = 0; i < arrlenu(array->used); i++) {
        SparsePage *page = &array->used[i];
        PageCopy *wanted = i < snapshot->count ? snapshot->copies[i] : NULL;
        if (page->copy == wanted && !has_changed(array, page))
            continue;
        uint8_t *bytes = array->bytes + page->number * SPARSE_PAGE_SIZE;
        if (wanted)
            memcpy(bytes, wanted->bytes, SPARSE_PAGE_SIZE);
        else
            memset(bytes, 0, SPARSE_PAGE_SIZE);
        share(wanted);
        release(page->copy);
        page->copy = wanted;
        array->is_changed[page->number] = false;
    }
}

void sparse_drop_snapshot(SparseSnapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->count; i++)
        release(snapshot->copies[i]);
    free(snapshot);
}
