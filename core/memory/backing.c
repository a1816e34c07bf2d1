/* The host memory behind regions: the reserved segments, or a mapping for each. */
#include "core/memory/internal.h"

#include "core/base/containers.h"
#include "core/base/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void out_of_host_mappings(void)
{
    fatal("the host allows no more memory mappings (see vm.max_map_count)");
}

static uint64_t host_page_size(void)
{
    return (uint64_t)getpagesize();
}

static int adopt(Area *area, void *host, uint64_t size, uint64_t offset)
{
    if (host == MAP_FAILED)
        return -errno;
    area->backing = NEW(Backing);
    *area->backing = (Backing){.host = host, .size = size, .users = 1};
    area->backing_offset = offset;
    return 0;
}

static bool was_ever_shared;

bool backing_was_ever_shared(void)
{
    return was_ever_shared;
}

int backing_create(Area *area, int fd)
{
    const Region *region = &area->region;
    int flags = MAP_NORESERVE | (region->shared ? MAP_SHARED : MAP_PRIVATE);
    uint64_t offset = 0;
    if (fd == -1) {
        flags |= MAP_ANONYMOUS;
    } else {
        offset = region->file_offset;
        area->file_backed = true;
        area->read_only = region->shared && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
    }
    was_ever_shared |= region->shared && !area->read_only;
    uint64_t lead = offset % host_page_size();
    uint64_t size = lead + area_size(area);
    if (!can_reserve_addresses(size))
        return -ENOMEM;
    bool writable = region->permissions & ACCESS_WRITE;
    int protection = PROT_READ | (writable || !area->read_only ? PROT_WRITE : 0);
    void *host = mmap(NULL, size, protection, flags, fd, (off_t)(offset - lead));
    if (host == MAP_FAILED && errno == EPERM && !writable) { /* a file sealed against writing */
        area->read_only = true;
        host = mmap(NULL, size, PROT_READ, flags, fd, (off_t)(offset - lead));
    }
    return adopt(area, host, size, lead);
}

int backing_ensure(GuestMemory *memory, Area *area)
{
    if (area_has_memory(memory, area))
        return 0;
    return memory->direct ? segment_place(memory, area->region.start) : backing_create(area, -1);
}

/* Where host pages are larger than the guest's, the ends of a range share theirs with others. */
static size_t whole_host_pages(uint8_t **host, size_t size)
{
    size_t lead = -(uintptr_t)*host % host_page_size();
    if (lead >= size)
        return 0;
    *host += lead;
    return align_down(size - lead, host_page_size());
}

static void unpark(GuestMemory *memory, Backing *backing)
{
    size_t index = arrlenu(memory->parked) - 1;
    while (memory->parked[index] != backing)
        index--;
    arrdel(memory->parked, index);
    backing->is_parked = false;
}

/* A hole in the reserved range would let the guest reach whatever the host puts there next. */
static void fill_hole(uint8_t *host, uint64_t size)
{
    if (mmap(host, size, PROT_NONE, EMPTY_MAPPING | MAP_FIXED, -1, 0) == MAP_FAILED)
        out_of_host_mappings();
}

void backing_release(GuestMemory *memory, Area *area)
{
    Backing *backing = area->backing;
    if (!backing)
        return;
    if (backing->is_parked) {
        unpark(memory, backing);
        fill_hole(backing->host, backing->size);
        free(backing);
    } else if (--backing->users == 0) {
        munmap(backing->host, backing->size);
        free(backing);
    } else if (!area->region.shared) {
        uint8_t *host = backing->host + area->backing_offset;
        size_t size = whole_host_pages(&host, area_size(area));
        madvise(host, size, MADV_DONTNEED);
    }
    area->backing = NULL;
}

size_t backing_resident_pages(const Area *area)
{
    if (!area->backing)
        return 0;
    uint8_t *host = area->backing->host + area->backing_offset;
    uint8_t states[4096];
    size_t resident = 0;
    size_t left = whole_host_pages(&host, area_size(area)) / host_page_size();
    for (size_t step; left; left -= step, host += step * host_page_size()) {
        step = min_u64(left, sizeof states);
        if (mincore(host, step * host_page_size(), states) != 0)
            break;
        for (size_t i = 0; i < step; i++)
            resident += states[i] & 1;
    }
    return resident * (host_page_size() / GUEST_PAGE_SIZE);
}

/* mremap takes one host mapping at a time, and page flags may have split ours into several. */
static int move_pages(uint8_t *from, uint8_t *to, uint64_t size)
{
    for (uint64_t step = size; size;) {
        if (mremap(from, step, step, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED) {
            from += step;
            to += step;
            size -= step;
            step = min_u64(2 * step, size);
        } else if (errno == EFAULT && step > GUEST_PAGE_SIZE) {
            step = align_up(step / 2, GUEST_PAGE_SIZE);
        } else {
            return -errno;
        }
    }
    return 0;
}

/* Takes a backing that lies in the reserved range out of it. */
static int move_out(Backing *backing)
{
    uint8_t *to = mmap(NULL, backing->size, PROT_NONE, EMPTY_MAPPING, -1, 0);
    if (to == MAP_FAILED)
        return -errno;
    if (move_pages(backing->host, to, backing->size))
        out_of_host_mappings();
    fill_hole(backing->host, backing->size);
    backing->host = to;
    return 0;
}

/* For a range within one segment, which is about to be replaced. */
static int make_room(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    const int error = segment_place(memory, start);
    const uint8_t *host = direct_host(memory, start);
    for (size_t i = error ? 0 : arrlenu(memory->parked); i-- > 0;) {
        Backing *backing = memory->parked[i];
        if (backing->host >= host + (end - start) || host >= backing->host + backing->size)
            continue;
        if (move_out(backing))
            out_of_host_mappings();
        unpark(memory, backing);
    }
    return error;
}

static int map_empty(GuestMemory *memory, GuestAddr start, GuestAddr end, int protection)
{
    for (GuestAddr stop; start < end; start = stop) {
        stop = end_in_segment(start, end);
        if (protection == PROT_NONE && !segment_is_placed(memory, start))
            continue;
        if (make_room(memory, start, stop) ||
            mmap(direct_host(memory, start), stop - start, protection, EMPTY_MAPPING | MAP_FIXED,
                 -1, 0) == MAP_FAILED)
            return -errno;
    }
    return 0;
}

int backing_clear(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    return map_empty(memory, start, end, PROT_NONE);
}

int backing_install(GuestMemory *memory, Area *area)
{
    const Region *region = &area->region;
    Backing *backing = area->backing;
    if (!backing)
        return map_empty(memory, region->start, region->end, page_protection(memory, area, 0));

    area->backing = NULL;
    int error = 0;
    GuestAddr at = backing->is_parked ? region->end : region->start;
    if (backing->is_parked)
        unpark(memory, backing);
    for (GuestAddr stop; !error && at < region->end; at = stop) {
        stop = end_in_segment(at, region->end);
        error = make_room(memory, at, stop)
                    ?: move_pages(backing->host + area->backing_offset + (at - region->start),
                                  direct_host(memory, at), stop - at);
    }
    if (error) {
        munmap(backing->host, backing->size);
        if (backing_clear(memory, region->start, region->end))
            out_of_host_mappings();
    }
    free(backing);
    for (at = region->start; !error && at < region->end; at = end_in_segment(at, region->end))
        error = pages_protect(memory, area, at, end_in_segment(at, region->end));
    return error;
}

int backing_install_lazily(GuestMemory *memory, Area *area)
{
    return !memory->direct || (memory->is_unsettled && area->backing)
               ? 0
               : backing_install(memory, area);
}

void backing_arrive(GuestMemory *memory, Area *area)
{
    if (!area_has_arrived(memory, area) && backing_install(memory, area))
        out_of_host_mappings();
}

int backing_evict(GuestMemory *memory, Area *area)
{
    if (area->backing || !area_has_memory(memory, area))
        return 0;
    Backing backing = {area_host(memory, area, area->region.start), area_size(area), 1,
                       memory->is_unsettled};
    const int error = !backing.is_parked                                ? move_out(&backing)
                      : mprotect(backing.host, backing.size, PROT_NONE) ? -errno
                                                                        : 0;
    if (error)
        return error;
    area->backing = memcpy(NEW(Backing), &backing, sizeof backing);
    area->backing_offset = 0;
    if (backing.is_parked)
        arrput(memory->parked, area->backing);
    return 0;
}

int backing_share(GuestMemory *memory, const Area *source, GuestAddr address, Area *view)
{
    view->file_backed = source->file_backed;
    view->read_only = source->read_only;
    if (memory->direct) {
        /* With an old size of 0, mremap makes a second mapping of the same pages. */
        void *host = mremap(area_host(memory, source, address), 0, area_size(view), MREMAP_MAYMOVE);
        return adopt(view, host, area_size(view), 0);
    }
    view->backing = source->backing;
    view->backing->users++;
    view->backing_offset = source->backing_offset + (address - source->region.start);
    return 0;
}

/* No descriptor is kept, so the only way to more of the file is to grow a mapping of it. */
int backing_extend(GuestMemory *memory, const Area *area, Area *tail)
{
    uint64_t size = area_size(tail);
    tail->file_backed = true; /* a shared anonymous object has an end too */
    if (memory->direct) {
        uint8_t *last = area_host(memory, area, area->region.end - GUEST_PAGE_SIZE);
        uint8_t *grown = mremap(last, GUEST_PAGE_SIZE, GUEST_PAGE_SIZE + size, MREMAP_MAYMOVE);
        if (grown == MAP_FAILED)
            return -errno;
        if (move_pages(grown, last, GUEST_PAGE_SIZE))
            out_of_host_mappings();
        return adopt(tail, grown + GUEST_PAGE_SIZE, size, 0);
    }

    Backing *backing = area->backing;
    uint64_t offset = area->backing_offset + area_size(area);
    if (offset < backing->size && backing->users > 1 && !area->region.shared)
        return -ENOMEM; /* another piece may hold its own copy of those pages */
    if (offset + size > backing->size) {
        uint8_t *grown = mremap(backing->host, backing->size, offset + size, MREMAP_MAYMOVE);
        if (grown == MAP_FAILED)
            return -errno;
        backing->host = grown;
        backing->size = offset + size;
        if (memory->listener.pages_changed)
            memory->listener.pages_changed(memory->listener.context, 0, memory->limit);
    }
    backing->users++;
    tail->backing = backing;
    tail->backing_offset = offset;
    return 0;
}

int backing_discard(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    if (!area_has_memory(memory, area))
        return 0;
    uint8_t *host = area_host(memory, area, start);
    uint8_t *inner = host;
    size_t inner_size = whole_host_pages(&inner, end - start);
    if (!area->file_backed) {
        memset(host, 0, (size_t)(inner - host));
        memset(inner + inner_size, 0, end - start - inner_size - (size_t)(inner - host));
    }
    return inner_size && madvise(inner, inner_size, MADV_DONTNEED) ? -errno : 0;
}

int backing_sync(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end, int flags)
{
    uint8_t *host = area_host(memory, area, start);
    size_t lead = (uintptr_t)host % host_page_size();
    return msync(host - lead, lead + end - start, flags) ? -errno : 0;
}
