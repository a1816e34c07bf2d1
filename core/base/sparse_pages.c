/* Keeps those pages of a sparse array that hold one byte throughout from costing memory. */
#include "core/base/sparse.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    CHUNK = SPARSE_CHUNK_SIZE,
    /* One call asks the host about this much. */
    BATCH = 64 * CHUNK,
    COST_OF_RELEASE = 3,
};

/* `file` is -1 for zeroes. */
static bool map(SparseArray *array, uint64_t offset, uint64_t size, uint8_t byte, int file)
{
    const int flags = MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED | (file < 0 ? MAP_ANONYMOUS : 0);
    if (mmap(array->bytes + offset, size, PROT_READ | PROT_WRITE, flags, file, 0) == MAP_FAILED)
        return false;
    if (file < 0)
        (void)madvise(array->bytes + offset, size, MADV_NOHUGEPAGE);
    for (uint64_t chunk = offset / CHUNK; chunk < (offset + size) / CHUNK; chunk++) {
        if (array->backgrounds[chunk] != byte)
            array->backgrounds[chunk] = byte;
    }
    return true;
}

/* The file is made anew each time, because a descriptor that stayed open could meet the guest. */
bool sparse_map_chunks(SparseArray *array, uint64_t offset, uint8_t byte, uint64_t size)
{
    if (!byte)
        return map(array, offset, size, 0, -1);
    sparse_for_writing(array, offset, size);
    const int file = memfd_create("background", MFD_CLOEXEC);
    if (file < 0)
        return false;
    uint8_t bytes[SPARSE_PAGE_SIZE];
    memset(bytes, byte, sizeof bytes);
    struct iovec pages[CHUNK / sizeof bytes];
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        pages[i] = (struct iovec){bytes, sizeof bytes};
    bool done = writev(file, pages, COUNT_OF(pages)) == CHUNK;
    for (uint64_t at = 0; done && at < size; at += CHUNK)
        done = map(array, offset + at, CHUNK, byte, file);
    close(file);
    return done;
}

/* For one of the host's pages. If it is unwanted, it counts as changed from here on. */
static bool can_release(SparseArray *array, uint64_t offset, uint64_t size,
                        SparseIsUnwanted *is_unwanted)
{
    if (holds_only(array->bytes + offset, size, array->backgrounds[offset / CHUNK]))
        return true;
    return is_unwanted && is_unwanted(offset, size) && sparse_for_writing(array, offset, size);
}

/* `residence` is what mincore says of its pages. */
static uint64_t trim_chunk(SparseArray *array, uint64_t start, const uint8_t *residence,
                           SparseIsUnwanted *is_unwanted)
{
    if (array->backgrounds[start / CHUNK] && holds_only(array->bytes + start, CHUNK, 0) &&
        map(array, start, CHUNK, 0, -1))
        return (uint64_t)CHUNK * (1 + COST_OF_RELEASE);
    const uint64_t page = (uint64_t)getpagesize();
    uint64_t cost = 0;
    uint64_t first = start; /* of a run of pages that can be released */
    for (uint64_t at = start; at <= start + CHUNK; at += page) {
        const bool is_resident = at < start + CHUNK && *residence++ & 1;
        cost += is_resident ? page : 1;
        if (is_resident && can_release(array, at, page, is_unwanted))
            continue;
        cost += (at - first) * COST_OF_RELEASE;
        if (first < at)
            (void)madvise(array->bytes + first, at - first, MADV_DONTNEED);
        first = at + page;
    }
    return cost;
}

uint64_t sparse_trim(SparseArray *array, uint64_t offset, uint64_t size,
                     SparseIsUnwanted *is_unwanted)
{
    const uint64_t end = align_up(offset + size, CHUNK);
    uint64_t cost = 0;
    for (uint64_t start = align_down(offset, CHUNK); start < end; start += BATCH) {
        const uint64_t batch = min_u64(BATCH, end - start);
        uint8_t residence[BATCH / SPARSE_PAGE_SIZE];
        if (mincore(array->bytes + start, batch, residence) != 0)
            break;
        for (uint64_t at = 0; at < batch; at += CHUNK) {
            cost += trim_chunk(array, start + at, residence + at / (uint64_t)getpagesize(),
                               is_unwanted);
        }
    }
    return cost;
}
