/* brk, mmap and the calls that change mappings. */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/limits.h"
#include "hle/linux/memory/memory.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>

enum {
    LOWEST_MAPPING = 0x10000,
    STACK_GUARD_PAGES = 256,
    MMAP2_UNIT = 4096, /* whatever the page size */
    GUEST_MAP_SHARED_VALIDATE = 3,
    GUEST_PROT_SEM = 8,
    /* MAP_SYNC is not among them, as only persistent memory has it. */
    KNOWN_MAP_FLAGS = MAP_TYPE | MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_GROWSDOWN | MAP_DENYWRITE |
                      MAP_EXECUTABLE | MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK |
                      MAP_STACK,
};

static bool is_user_range(const Process *process, GuestAddr start, uint64_t size)
{
    return start <= process->space.end && size <= process->space.end - start;
}

static bool is_free(const Process *process, GuestAddr start, uint64_t size)
{
    const Region *next = mem_region_at_or_after(process->memory, start);
    return !next || next->start >= start + size;
}

static bool is_mapped(const Process *process, GuestAddr start, uint64_t size)
{
    return mem_accessible(process->memory, start, size, 0) == size;
}

int mapping_check_pages(Call *call, GuestAddr start, uint64_t size)
{
    const Process *process = call->process;
    if (!is_page_aligned(call, start, REFUSED_ADDRESS))
        return -EINVAL;
    return is_user_range(process, start, size) && is_mapped(process, start, size) ? 0 : -ENOMEM;
}

bool mapping_next_part(const Process *process, GuestAddr from, GuestAddr end, Region *part)
{
    const Region *region = mem_region_at_or_after(process->memory, from);
    while (region && region->kind == REGION_GUARD)
        region = mem_region_at_or_after(process->memory, region->end);
    if (!region || max_u64(from, region->start) >= end)
        return false;
    *part = *region;
    part->start = max_u64(from, region->start);
    part->end = min_u64(end, region->end);
    part->file_offset += part->start - region->start;
    return true;
}

GuestAddr mapping_find_free(const Process *process, uint64_t size)
{
    const GuestAddr ceiling = process->space.mapping_ceiling;
    const GuestAddr start = mem_find_free(process->memory, size, LOWEST_MAPPING, ceiling);
    const uint64_t page = page_size(process);
    if (start % page == 0)
        return start;
    /* An enlarged stack lies above it, and those are made of the smallest pages. */
    return align_up(mem_find_free(process->memory, size + page, LOWEST_MAPPING, ceiling), page);
}

static bool is_data(const Region *region)
{
    return (region->permissions & ACCESS_WRITE) && !region->shared && region->kind != REGION_STACK;
}

static bool within_limits(Process *process, uint64_t more, bool more_data)
{
    const Limits *limits = &process->limits;
    if (!(limits->changed & (1U << RLIMIT_AS | 1U << RLIMIT_DATA)))
        return true;
    uint64_t all = more, data = more;
    for (const Region *region = mem_region_at_or_after(process->memory, 0); region;
         region = mem_region_at_or_after(process->memory, region->end)) {
        if (region->kind != REGION_GUARD && region->kind != REGION_STACK)
            all += region->end - region->start;
        if (is_data(region))
            data += region->end - region->start;
    }
    return all <= limit_get(process, RLIMIT_AS).soft &&
           (!more_data || data <= limit_get(process, RLIMIT_DATA).soft);
}

int mapping_place(Call *call, Region *region, GuestAddr hint, uint64_t size, int flags)
{
    Process *process = call->process;
    const bool fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);
    GuestAddr start = align_down(hint, page_size(process));
    if (fixed && !is_page_aligned(call, hint, REFUSED_ADDRESS))
        return -EINVAL;
    if (start)
        refusals_note_range(call, start, size, fixed ? REFUSED_HIGH_ADDRESS : REFUSED_HIGH_HINT);
    if (fixed && !is_user_range(process, start, size))
        return -ENOMEM;
    if (fixed && start == 0)
        return -EPERM;
    if ((flags & MAP_FIXED_NOREPLACE) && !is_free(process, start, size))
        return -EEXIST;
    if (!fixed && (start < LOWEST_MAPPING || !is_user_range(process, start, size) ||
                   !is_free(process, start, size)))
        start = mapping_find_free(process, size);
    if (!start)
        refusals_note_range(call, 0, size, REFUSED_SIZE);
    /* A data limit of 0 is the old way to switch off brk alone. */
    const bool counts = is_data(region) && process->limits.guest[RLIMIT_DATA].soft != 0;
    if (!start || (is_free(process, start, size) && !within_limits(process, size, counts)))
        return -ENOMEM;
    region->start = start;
    region->end = start + size;
    return 0;
}

/* PROT_BTI, where the kernel knows it. */
static int bti_protection(const Process *process)
{
    return is_aarch64(process) && cpu_model_has(process->machine->target.cpu, FEATURE_BTI) ? 0x10
                                                                                           : 0;
}

Permissions mapping_permissions(const Process *process, int64_t protection)
{
    if ((protection & PROT_READ) && (process->personality & READ_IMPLIES_EXEC))
        protection |= PROT_EXEC;
    if (!(protection & (PROT_READ | PROT_WRITE | PROT_EXEC)))
        return PERM_NONE;
    return ACCESS_READ | (protection & PROT_WRITE ? ACCESS_WRITE : 0) |
           (protection & PROT_EXEC ? ACCESS_FETCH : 0) |
           (protection & bti_protection(process) ? PERM_GUARDED : 0);
}

static uint32_t readability_tag(int64_t protection)
{
    return (protection & (PROT_WRITE | PROT_EXEC)) && !(protection & PROT_READ) ? TAG_NOT_READABLE
                                                                                : 0;
}

/* Code, and the private data that a library has, so that reports can name its objects too. */
static void add_symbols(Process *process, const Region *region)
{
    Permissions named = ACCESS_FETCH | (region->shared ? 0 : ACCESS_WRITE);
    if (region->kind == REGION_FILE && (region->permissions & named))
        symbols_add_mapping(process->machine->symbols, region->name, region->start, region->end,
                            region->file_offset);
}

static int64_t map(Call *call, uint64_t offset)
{
    Process *process = call->process;
    const uint64_t size = whole_pages(process, call->arg[1]);
    const int flags = call->arg[3], type = flags & MAP_TYPE;
    const int fd = flags & MAP_ANONYMOUS ? -1 : call->host[4];
    char path[PATH_MAX];
    if (!is_page_aligned(call, offset, REFUSED_OFFSET))
        return -EINVAL;
    if (!(flags & MAP_ANONYMOUS) && !descriptor_path(process, fd, path))
        return -EBADF;
    if (!size || type < MAP_SHARED || type > GUEST_MAP_SHARED_VALIDATE)
        return -EINVAL;
    if ((flags & MAP_GROWSDOWN) && (fd >= 0 || type != MAP_PRIVATE))
        return -EINVAL;
    if (flags & MAP_HUGETLB)
        return fd < 0 ? -ENOMEM : -EINVAL;
    if (type == GUEST_MAP_SHARED_VALIDATE && (flags & ~KNOWN_MAP_FLAGS))
        return fd < 0 ? -EINVAL : -EOPNOTSUPP;

    Region region = {
        .permissions = mapping_permissions(process, call->arg[2]),
        .kind = fd < 0 ? REGION_ANONYMOUS : REGION_FILE,
        .name = fd < 0 ? "anonymous memory" : path,
        .file_offset = fd < 0 ? 0 : offset,
        .shared = type != MAP_PRIVATE,
        .tag = readability_tag(call->arg[2]) | (flags & MAP_GROWSDOWN ? TAG_GROWS_DOWN : 0),
    };
    int error = mapping_place(call, &region, call->arg[0], size, flags);
    const int mapped = host_descriptor_to_map(process->host, fd, region.shared);
    if (error || (error = mem_map(process->memory, &region, mapped)) ||
        (error = lock_new_pages(process, region.start, size, flags & MAP_LOCKED)))
        return error;
    add_symbols(process, &region);
    return region.start;
}

bool mapping_grow_down(Process *process, GuestAddr address)
{
    const uint64_t gap = STACK_GUARD_PAGES * page_size(process);
    const GuestAddr start = align_down(address, page_size(process));
    const Region *above = mem_region_at_or_after(process->memory, start);
    if (!above || !(above->tag & TAG_GROWS_DOWN) || above->start <= start ||
        start < LOWEST_MAPPING + gap)
        return false;
    Region added = *above;
    added.start = start;
    added.end = above->start;
    GuestAddr top = added.end;
    for (; above && (above->tag & TAG_GROWS_DOWN); above = mem_region_at(process->memory, top))
        top = above->end;
    /* It may come right up to a mapping that is inaccessible, but not to any other. */
    for (Region part = {.end = start - gap}; mapping_next_part(process, part.end, start, &part);) {
        if (part.permissions && !(part.tag & TAG_GROWS_DOWN))
            return false;
    }
    return top - start <= limit_get(process, RLIMIT_STACK).soft &&
           within_limits(process, added.end - start, false) &&
           mem_map(process->memory, &added, -1) == 0;
}

bool mapping_pad_file(Process *process, GuestAddr address)
{
    const GuestAddr page = align_down(address, page_size(process));
    const Region *region = mem_region_at(process->memory, address);
    uint8_t byte;
    if (!region || address - page < GUEST_PAGE_SIZE || !mem_peek(process->memory, page, &byte, 1))
        return false;
    Region zeroes = *region;
    zeroes.start = align_down(address, GUEST_PAGE_SIZE);
    zeroes.end = zeroes.start + GUEST_PAGE_SIZE;
    zeroes.file_offset += zeroes.start - region->start;
    return mem_map(process->memory, &zeroes, -1) == 0;
}

int64_t sys_mmap(Call *call)
{
    return map(call, call->arg[5]);
}

int64_t sys_mmap2(Call *call)
{
    return map(call, call->arg[5] * MMAP2_UNIT);
}

int64_t sys_munmap(Call *call)
{
    Process *process = call->process;
    const GuestAddr start = without_tag(call->arg[0]);
    const uint64_t size = whole_pages(process, call->arg[1]);
    if (!is_page_aligned(call, start, REFUSED_ADDRESS) || !size ||
        !is_user_range(process, start, size))
        return -EINVAL;
    symbols_remove_range(process->machine->symbols, start, start + size);
    return mem_unmap(process->memory, start, size);
}

int64_t sys_brk(Call *call)
{
    Process *process = call->process;
    AddressSpace *space = &process->space;
    const GuestAddr wanted = call->arg[0];
    if (wanted < space->heap_start || wanted > space->mapping_ceiling)
        return space->heap_end;
    const GuestAddr old_end = whole_pages(process, space->heap_end),
                    new_end = whole_pages(process, wanted);
    const Region *last = mem_region_at(process->memory, old_end - 1);
    int error = 0;
    if (new_end < old_end) {
        error = mem_unmap(process->memory, new_end, old_end - new_end);
    } else if (new_end > old_end) {
        const uint64_t more = new_end - old_end;
        const Region heap = {.start = old_end,
                             .end = new_end,
                             .permissions = mapping_permissions(process, PROT_READ | PROT_WRITE),
                             .kind = REGION_HEAP,
                             .name = "heap"};
        if (!is_free(process, old_end, more + page_size(process)) ||
            !within_limits(process, more, true))
            error = -ENOMEM;
        else if (last && last->kind == REGION_HEAP && last->permissions == heap.permissions &&
                 !last->tag)
            error = mem_remap(process->memory, last->start, old_end - last->start, last->start,
                              new_end - last->start);
        else
            error = mem_map(process->memory, &heap, -1);
        if (!error)
            error = lock_new_pages(process, old_end, more, false);
    }
    if (!error)
        space->heap_end = wanted;
    return space->heap_end;
}

int64_t sys_mprotect(Call *call)
{
    Process *process = call->process;
    const int64_t protection = call->arg[2];
    GuestAddr start = without_tag(call->arg[0]);
    const GuestAddr end = start + whole_pages(process, call->arg[1]);
    if (protection & ~(PROT_READ | PROT_WRITE | PROT_EXEC | GUEST_PROT_SEM | PROT_GROWSDOWN |
                       bti_protection(process)))
        return -EINVAL;
    int error = mapping_check_pages(call, start, call->arg[1]);
    if (error || start == end)
        return error;
    if (!mem_can_add_mapping(call->process->memory))
        return -ENOMEM;
    if (protection & PROT_GROWSDOWN)
        start = align_down(mem_region_at(process->memory, start)->start, page_size(process));
    const bool was_reserved = !mem_accessible(process->memory, start, 1, ACCESS_READ);
    error =
        mem_protect(process->memory, start, end - start, mapping_permissions(process, protection));
    for (Region part = {.end = start};
         !error && mapping_next_part(process, part.end, end, &part);) {
        if ((part.tag & TAG_NOT_READABLE) != readability_tag(protection))
            error = mem_change_tag(process->memory, part.start, part.end - part.start,
                                   TAG_NOT_READABLE, readability_tag(protection));
    }
    if (!error && was_reserved)
        error = lock_if_all_are(process, start, end - start);
    if (!error && (protection & PROT_EXEC))
        add_symbols(process, mem_region_at(process->memory, start));
    return error;
}

int64_t sys_mremap(Call *call)
{
    Process *process = call->process;
    const GuestAddr start = without_tag(call->arg[0]);
    const uint64_t size = whole_pages(process, call->arg[1]),
                   new_size = whole_pages(process, call->arg[2]);
    const int flags = call->arg[3];
    if (!is_page_aligned(call, start, REFUSED_ADDRESS) || !new_size ||
        (flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED)) || flags == MREMAP_FIXED)
        return -EINVAL;
    if (!is_user_range(process, start, size) ||
        !is_mapped(process, start, max_u64(min_u64(size, new_size), 1)))
        return -EFAULT;
    Region region = *mem_region_at(process->memory, start);
    if (new_size > size && !within_limits(process, new_size - size, is_data(&region)))
        return -ENOMEM;

    GuestAddr target = start;
    if (flags & MREMAP_FIXED) {
        target = call->arg[4];
        refusals_note_range(call, target, new_size, REFUSED_HIGH_ADDRESS);
        if (target == start || !is_page_aligned(call, target, REFUSED_ADDRESS) ||
            !is_user_range(process, target, new_size))
            return -EINVAL;
    } else if (new_size > size && (!is_user_range(process, start, new_size) ||
                                   !is_free(process, start + size, new_size - size))) {
        target = flags & MREMAP_MAYMOVE ? mapping_find_free(process, new_size) : 0;
        if (!target)
            return -ENOMEM;
    }
    int error;
    if (size == 0) {
        region.start = target;
        region.end = target + new_size;
        error = region.shared ? mem_alias(process->memory, &region, start) : -EINVAL;
    } else {
        error = mem_remap(process->memory, start, size, target, new_size);
        if (!error && new_size > size &&
            lock_as_page_before(process, target + size, new_size - size) != 0)
            return mem_remap(process->memory, target, new_size, start, size) ? -ENOMEM : -EAGAIN;
    }
    return error ? error : (int64_t)target;
}

/* The engine notices changed code by itself. */
int64_t sys_cacheflush(Call *call)
{
    const GuestAddr start = call->arg[0], end = call->arg[1];
    if (end < start || call->arg[2])
        return -EINVAL;
    return is_mapped(call->process, start, end - start) ? 0 : -EFAULT;
}
