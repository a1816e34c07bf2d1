/* Checked copies into and out of guest memory. */
#include "core/memory/internal.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* An `access` of 0 asks only that the address be mapped. */
static bool allows(const Area *area, Access access)
{
    return area && area->region.kind != REGION_GUARD &&
           (area->region.permissions & access) == access;
}

void mem_ignore_tags(GuestMemory *memory, bool ignore)
{
    memory->address_mask = ignore ? UINT64_MAX >> 8 : UINT64_MAX;
}

uint64_t mem_accessible(const GuestMemory *memory, GuestAddr address, uint64_t size, Access access)
{
    address &= memory->address_mask;
    uint64_t done = 0;
    while (done < size) {
        /* A look-up changes nothing but the cache. */
        const Area *area = area_at((GuestMemory *)memory, address + done);
        if (allows(area, access))
            done = area->region.end - address;
        else if (!memory->refusal.reconsider ||
                 !memory->refusal.reconsider(memory->refusal.context, address + done, size - done,
                                             access))
            return done;
    }
    return size;
}

void mem_set_refusal_handler(GuestMemory *memory, RefusalHandler handler)
{
    memory->refusal = handler;
}

/* One of `out` and `in` is set, or neither in order to fill with `byte`. */
typedef struct Transfer {
    uint8_t *out;
    const uint8_t *in;
    uint8_t byte;
} Transfer;

static bool copy(const Area *area, uint8_t *host, const Transfer *transfer, size_t size)
{
    uint8_t *to = transfer->out ? transfer->out : host;
    const uint8_t *from = transfer->out ? host : transfer->in;
    if (area->file_backed)
        return host_fault_checked_copy(to, from, transfer->byte, size);
    if (from)
        memmove(to, from, size);
    else
        memset(to, transfer->byte, size); // NOLINT(*NonNullParamChecker): an area has an address
    return true;
}

/* Copies although the host's protection forbids it. */
static bool force_copy(GuestMemory *memory, const Area *area, GuestAddr address,
                       const Transfer *transfer, size_t size)
{
    GuestAddr start = align_down(address, GUEST_PAGE_SIZE);
    GuestAddr end = align_up(address + size, GUEST_PAGE_SIZE);
    int protection = PROT_READ | (transfer->out ? 0 : PROT_WRITE);
    bool done = mprotect(area_host(memory, area, start), end - start, protection) == 0 &&
                copy(area, area_host(memory, area, address), transfer, size);
    return pages_protect(memory, area, start, end) == 0 && done;
}

static bool transfer_in_area(GuestMemory *memory, Area *area, GuestAddr address,
                             const Transfer *transfer, size_t size)
{
    if (!transfer->out) {
        if (area->read_only || backing_ensure(memory, area))
            return false;
        pages_before_write(memory, area, address, address + size);
    } else if (!area_has_memory(memory, area)) {
        memset(transfer->out, 0, size);
        return true;
    }
    uint8_t *host = area_bytes(memory, area, address, size);
    if (memory->direct && !allows(area, transfer->out ? ACCESS_READ : ACCESS_WRITE))
        return force_copy(memory, area, address, transfer, size);
    return copy(area, host, transfer, size);
}

static void observe_write(const GuestMemory *memory, GuestAddr address, uint64_t size)
{
    if (memory->observer.changed)
        observe(memory, (MemoryChange){CHANGE_WRITE, .region = {address, .end = address + size}});
}

/* Changes nothing unless the whole range allows `access`. */
static bool transfer_range(GuestMemory *memory, GuestAddr address, size_t size, Access access,
                           Transfer transfer)
{
    if (mem_accessible(memory, address, size, access) < size)
        return false;
    while (size) {
        Area *area = area_at(memory, address);
        size_t step = min_u64(size, area->region.end - address);
        if (!transfer_in_area(memory, area, address, &transfer, step))
            return false;
        if (transfer.out)
            transfer.out += step;
        else
            observe_write(memory, address, step);
        if (transfer.in)
            transfer.in += step;
        address += step;
        size -= step;
    }
    return true;
}

/* The usual case: within one page that is not a file's, and of which nobody needs to hear. */
static inline uint8_t *plain_bytes(GuestMemory *memory, GuestAddr address, size_t size,
                                   Access access)
{
    const Area *area = area_at(memory, address);
    if (!area || !(area->region.permissions & access) || area->file_backed ||
        size > GUEST_PAGE_SIZE - address % GUEST_PAGE_SIZE ||
        (access == ACCESS_WRITE &&
         !(page_protection(memory, area, page_flags(memory, address)) & PROT_WRITE)))
        return NULL;
    return area_bytes(memory, area, address, size);
}

void mem_set_use_observer(GuestMemory *memory, UseObserver *observer, void *context)
{
    memory->use_observer = observer;
    memory->use_context = context;
}

void mem_note_use(const GuestMemory *memory, Access access, GuestAddr address, uint64_t size)
{
    address &= memory->address_mask;
    if (memory->use_observer && size)
        memory->use_observer(memory->use_context, access, address, size);
}

bool mem_read_quietly(GuestMemory *memory, GuestAddr address, void *out, size_t size)
{
    address &= memory->address_mask;
    const uint8_t *host = plain_bytes(memory, address, size, ACCESS_READ);
    if (!host || !size)
        return transfer_range(memory, address, size, ACCESS_READ, (Transfer){.out = out});
    memmove(out, host, size);
    return true;
}

const uint8_t *mem_view(GuestMemory *memory, GuestAddr address, uint8_t *spare, size_t size)
{
    address &= memory->address_mask;
    const Area *area = area_at(memory, address);
    if (!area || !(area->region.permissions & ACCESS_READ) || size > area->region.end - address)
        return mem_read_quietly(memory, address, spare, size) ? spare : NULL;
    const uint8_t *host = area_bytes(memory, area, address, size);
    return !area->file_backed ? host : host_fault_checked_copy(spare, host, 0, size) ? spare : NULL;
}

bool mem_read(GuestMemory *memory, GuestAddr address, void *out, size_t size)
{
    mem_note_use(memory, ACCESS_READ, address, size);
    return mem_read_quietly(memory, address, out, size);
}

bool mem_write(GuestMemory *memory, GuestAddr address, const void *data, size_t size)
{
    address &= memory->address_mask;
    mem_note_use(memory, ACCESS_WRITE, address, size);
    uint8_t *host = plain_bytes(memory, address, size, ACCESS_WRITE);
    if (!host || !size)
        return transfer_range(memory, address, size, ACCESS_WRITE, (Transfer){.in = data});
    memmove(host, data, size);
    observe_write(memory, address, size);
    return true;
}

bool mem_fill(GuestMemory *memory, GuestAddr address, uint8_t byte, size_t size)
{
    address &= memory->address_mask;
    mem_note_use(memory, ACCESS_WRITE, address, size);
    return transfer_range(memory, address, size, ACCESS_WRITE, (Transfer){.byte = byte});
}

bool mem_peek(GuestMemory *memory, GuestAddr address, void *out, size_t size)
{
    address &= memory->address_mask;
    return transfer_range(memory, address, size, 0, (Transfer){.out = out});
}

bool mem_poke(GuestMemory *memory, GuestAddr address, const void *data, size_t size)
{
    address &= memory->address_mask;
    return transfer_range(memory, address, size, 0, (Transfer){.in = data});
}

ssize_t mem_read_string(GuestMemory *memory, GuestAddr address, char *out, size_t capacity)
{
    const size_t chunk = 256; /* divides a page, so no read passes the page of the terminator */
    for (size_t done = 0; done < capacity;) {
        size_t step = min_u64(capacity - done, chunk - (address + done) % chunk);
        if (!mem_read_quietly(memory, address + done, out + done, step))
            return -EFAULT;
        const char *terminator = memchr(out + done, 0, step);
        if (terminator) {
            mem_note_use(memory, ACCESS_READ, address, (uint64_t)(terminator - out) + 1);
            return terminator - out;
        }
        done += step;
    }
    return -ENAMETOOLONG;
}

void *mem_plain_span(GuestMemory *memory, GuestAddr address, uint64_t size, Access access)
{
    return memory->use_observer ? NULL
                                : plain_bytes(memory, address & memory->address_mask, size, access);
}

size_t mem_spans(GuestMemory *memory, GuestAddr address, uint64_t size, Access access,
                 struct iovec *spans, size_t capacity)
{
    address &= memory->address_mask;
    size_t count = 0;
    while (size) {
        Area *area = area_at(memory, address);
        if (!allows(area, access | ACCESS_READ))
            break;
        size_t step = min_u64(size, area->region.end - address);
        uint8_t *host = area_bytes(memory, area, address, step);
        if (!count || (uint8_t *)spans[count - 1].iov_base + spans[count - 1].iov_len != host) {
            if (count == capacity)
                break;
            spans[count++] = (struct iovec){.iov_base = host};
        }
        if (access & ACCESS_WRITE)
            pages_before_write(memory, area, address, address + step);
        spans[count - 1].iov_len += step;
        address += step;
        size -= step;
    }
    return count;
}

static void prepare_written(GuestMemory *memory, Region *range)
{
    range->end = range->start + mem_accessible(memory, range->start, range->end - range->start, 0);
    /* A page may have been translated while a helper thread held its span. */
    for (GuestAddr address = range->start, stop; address < range->end; address = stop) {
        Area *area = area_at(memory, address);
        stop = min_u64(range->end, area->region.end);
        pages_before_write(memory, area, address, stop);
    }
}

static inline void note_host_write(GuestMemory *memory, MemoryChange change)
{
    Region *range = &change.region;
    if (!plain_bytes(memory, range->start, range->end - range->start, ACCESS_WRITE))
        prepare_written(memory, range);
    if (range->start < range->end)
        observe(memory, change);
}

void mem_wrote(GuestMemory *memory, GuestAddr address, uint64_t size)
{
    address &= memory->address_mask;
    note_host_write(memory,
                    (MemoryChange){CHANGE_WRITE, .region = {address, .end = address + size}});
}

void mem_wrote_from_file(GuestMemory *memory, GuestAddr address, uint64_t size, int fd,
                         int64_t offset)
{
    address &= memory->address_mask;
    const Region range = {address, address + size, .file_offset = (uint64_t)offset};
    note_host_write(memory, (MemoryChange){CHANGE_WRITE, range, fd, .from_file = true});
}

void *mem_shared_address(GuestMemory *memory, GuestAddr address)
{
    address &= memory->address_mask;
    const Area *area = area_at(memory, address);
    return allows(area, ACCESS_READ) && area->region.shared ? area_host(memory, area, address)
                                                            : NULL;
}
