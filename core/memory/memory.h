/*
 * The guest's address space: named regions with permissions, and checked access to them.
 *
 * Where the host allows, guest memory lies in a few reserved ranges (direct.h) whose host
 * protection follows the guest's, so generated code needs no check of permissions.
 * Otherwise each region has host memory of its own, and the engine goes through its TLB.
 *
 * Addresses and lengths are untrusted: any value is safe to pass.
 */
#pragma once

#include "core/arch/fault.h"

#include <sys/types.h>
#include <sys/uio.h>

enum {
    GUEST_PAGE_SIZE = 4096, /* the smallest; Target.page_size is what the guest sees */
    ADDRESS_BITS_ARM = 32,
    ADDRESS_BITS_AARCH64 = 48, /* the most */
    FEWEST_ADDRESS_BITS_AARCH64 = 39,
    LARGEST_PAGE_SIZE = 1 << 16,
    /*
     * Shadow memory is indexed by these low bits of an AArch64 address, as the host has no room for
     * more. They keep apart all the places where Linux puts things of its own accord.
     */
    SHADOW_ADDRESS_BITS = 42,
};

/* A set of Access bits. As on ARM hardware, any permission implies reading. */
typedef unsigned Permissions;
enum {
    PERM_NONE = 0,
    PERM_R = ACCESS_READ,
    PERM_RW = ACCESS_READ | ACCESS_WRITE,
    PERM_RX = ACCESS_READ | ACCESS_FETCH,
    PERM_RWX = PERM_RW | ACCESS_FETCH,
    /* Only with ACCESS_FETCH: indirect branches must reach landing pads (AArch64's BTI). */
    PERM_GUARDED = 0x10,
};

typedef enum RegionKind {
    REGION_ANONYMOUS,
    REGION_IMAGE, /* a segment of the program or a library */
    REGION_FILE,
    REGION_HEAP,
    REGION_STACK,
    REGION_GUARD,  /* keeps its addresses free; an access counts as unmapped */
    REGION_SYSTEM, /* belongs to the emulated kernel or a device */
} RegionKind;

typedef struct Region {
    GuestAddr start, end; /* whole pages; `end` is exclusive */
    Permissions permissions;
    RegionKind kind;
    const char *name; /* "heap", or a file's path */
    uint64_t file_offset;
    bool shared;  /* also visible at another address, or to another process */
    uint32_t tag; /* the guest system's own, but for TAG_NOT_DUMPED */
} Region;

#define TAG_NOT_DUMPED (1U << 31) /* core files leave it out */

typedef struct GuestMemory GuestMemory;

typedef struct MemoryOptions {
    unsigned address_bits;
    bool allows_direct;
    GuestAddr lowest; /* where the program is linked, which may be below vm.mmap_min_addr; or 0 */
    bool maps_first_page; /* which is otherwise refused, so that null pointers fault */
} MemoryOptions;

GuestMemory *mem_create(MemoryOptions options);
void mem_destroy(GuestMemory *memory);

/*
 * Layout. These take whole pages and return 0 or a negative errno, as Linux would. Page 0 cannot
 * be mapped. Names are copied. Separate mappings stay separate regions, even side by side.
 */

/* Replaces what was there. Zero-filled if `fd` is -1, else that host file from `file_offset`. */
MUST_CHECK int mem_map(GuestMemory *memory, const Region *region, int fd);
MUST_CHECK int mem_unmap(GuestMemory *memory, GuestAddr start, uint64_t size);
MUST_CHECK int mem_protect(GuestMemory *memory, GuestAddr start, uint64_t size,
                           Permissions permissions);
/* Whether the host has a mapping to spare. mem_map asks; so should a guest's own mem_protect. */
bool mem_can_add_mapping(const GuestMemory *memory);
/* Clears some bits of the tag, and then sets some. */
MUST_CHECK int mem_change_tag(GuestMemory *memory, GuestAddr start, uint64_t size, uint32_t cleared,
                              uint32_t set);
/* Moves or resizes a range, keeping its contents. A move replaces what was there. */
MUST_CHECK int mem_remap(GuestMemory *memory, GuestAddr start, uint64_t size, GuestAddr new_start,
                         uint64_t new_size);
/* Makes `region` a second view of the memory at `source`. Both become `shared`. */
MUST_CHECK int mem_alias(GuestMemory *memory, const Region *region, GuestAddr source);
/* As MADV_DONTNEED. */
MUST_CHECK int mem_discard(GuestMemory *memory, GuestAddr start, uint64_t size);
/* As msync, with the host's MS_ flags. */
MUST_CHECK int mem_sync(GuestMemory *memory, GuestAddr start, uint64_t size, int flags);

/* The result is good until the layout next changes. NULL if there is none. */
const Region *mem_region_at(const GuestMemory *memory, GuestAddr address);
const Region *mem_region_at_or_after(const GuestMemory *memory, GuestAddr address);

/* The start of the highest free `size` bytes within [low, high), or 0. */
GuestAddr mem_find_free(const GuestMemory *memory, uint64_t size, GuestAddr low, GuestAddr high);

/* Whether the functions from here on ignore the top byte of an address. At first they do not. */
void mem_ignore_tags(GuestMemory *memory, bool ignore);

/* Access with the guest's permissions. */

MUST_CHECK bool mem_read(GuestMemory *memory, GuestAddr address, void *out, size_t size);
/* The same, for a read that the guest has not asked for, of which tools need not hear. */
MUST_CHECK bool mem_read_quietly(GuestMemory *memory, GuestAddr address, void *out, size_t size);
/* The same, but it copies to `spare` only if it has to. Returns where the bytes are, or NULL. */
const uint8_t *mem_view(GuestMemory *memory, GuestAddr address, uint8_t *spare, size_t size);
MUST_CHECK bool mem_write(GuestMemory *memory, GuestAddr address, const void *data, size_t size);
MUST_CHECK bool mem_fill(GuestMemory *memory, GuestAddr address, uint8_t byte, size_t size);
/* The string's length, -EFAULT, or -ENAMETOOLONG if it and its terminator do not fit. */
MUST_CHECK ssize_t mem_read_string(GuestMemory *memory, GuestAddr address, char *out,
                                   size_t capacity);
/* How many bytes from `address` on allow `access`, up to `size`. */
uint64_t mem_accessible(const GuestMemory *memory, GuestAddr address, uint64_t size, Access access);

/*
 * Lends host memory for a host call or a bulk copy: fills `spans` with the accessible start of
 * the range and returns how many it used. Whoever writes through them then calls mem_wrote.
 * A file's pages may have vanished: a host call then gives EFAULT, but our own code would crash,
 * so it copies those with mem_read and mem_write.
 */
size_t mem_spans(GuestMemory *memory, GuestAddr address, uint64_t size, Access access,
                 struct iovec *spans, size_t capacity);
/* The same for a range in one page that needs nothing done to it first, and else NULL. */
void *mem_plain_span(GuestMemory *memory, GuestAddr address, uint64_t size, Access access);
void mem_wrote(GuestMemory *memory, GuestAddr address, uint64_t size);
/* The same, for all that one read of the host's `fd` gave. An `offset` of -1 is its position. */
void mem_wrote_from_file(GuestMemory *memory, GuestAddr address, uint64_t size, int fd,
                         int64_t offset);

/* Tells tools that the guest has asked for an access that goes through spans, or a device. */
void mem_note_use(const GuestMemory *memory, Access access, GuestAddr address, uint64_t size);

/* For a host futex: where a readable byte of a `shared` region is. NULL for any other. */
void *mem_shared_address(GuestMemory *memory, GuestAddr address);

/* How many of these bytes, from the first on, are surely zeros that nothing has used. It may say 0.
 */
uint64_t mem_untouched(GuestMemory *memory, GuestAddr address, uint64_t size);

/* Access to anything mapped, whatever its permissions: for loaders, devices and reports. */

MUST_CHECK bool mem_peek(GuestMemory *memory, GuestAddr address, void *out, size_t size);
MUST_CHECK bool mem_poke(GuestMemory *memory, GuestAddr address, const void *data, size_t size);
