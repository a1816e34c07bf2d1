/* What the files of core/memory share. */
#pragma once

#include "core/memory/direct.h"
#include "core/memory/observer.h"
#include "core/memory/page_list.h"
#include "core/memory/page_pool.h"

#include <bsd/sys/tree.h>
#include <sys/mman.h>

/* A host mapping outside the reserved range, used by one or more areas. */
typedef struct Backing {
    uint8_t *host;
    uint64_t size;
    size_t users;
    bool is_parked; /* so it is still within that range; see backing_evict */
} Backing;

/* A region, and where its bytes are. */
typedef struct Area {
    Region region;
    /* NULL in the reserved range, and for a large reservation that nothing has touched yet. */
    Backing *backing;
    uint64_t backing_offset;
    uint64_t origin;  /* the same in all pieces of one mapping, which may join again */
    uint64_t born;    /* the serial of the latest snapshot when it was mapped */
    bool file_backed; /* an access may raise SIGBUS */
    bool read_only;   /* a shared view of a file that is not open for writing */

    RB_ENTRY(Area) link;
    GuestAddr subtree_start, subtree_end;
    uint64_t subtree_gap; /* the widest one between two of its areas */
} Area;

typedef enum PageFlag {
    PAGE_HAS_CODE = 1,
    PAGE_IS_SAVED = 2, /* the latest snapshot holds it */
    PAGE_IS_STALE = 4, /* its contents are still in its copy; see page_copies.c */
} PageFlag;

enum {
    AREA_CACHE_SIZE = 128,
    PAGES_PER_LEAF = 1 << 14,
    MAX_ADDRESS_SEGMENTS = 1 << (ADDRESS_BITS_AARCH64 - SEGMENT_BITS),
    EMPTY_MAPPING = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

/* No area lies in more than one. */
typedef struct AddressSegment {
    bool is_placed;   /* until then, it holds only inaccessible zeroes */
    uintptr_t offset; /* from a guest address to the host's */
    uint8_t **flags;  /* a set of PageFlag for each page, in leaves; all made on demand */
} AddressSegment;

struct GuestMemory {
    GuestAddr floor, limit; /* what can be mapped */
    GuestAddr address_mask; /* see mem_ignore_tags */
    bool direct;
    bool has_shared; /* a writable shared area, at any time */
    AddressSegment segments[MAX_ADDRESS_SEGMENTS];
    GuestAddr upper_window;
    struct iovec *reservations; /* an stb_ds array */
    Backing **parked;           /* likewise */

    RB_HEAD(AreaTree, Area) areas;
    Area *recent[AREA_CACHE_SIZE]; /* by page number */
    uint64_t origins;
    struct InternedName *names;
    PageListener listener;
    MemoryObserver observer;
    UseObserver *use_observer;
    void *use_context;
    RefusalHandler refusal;

    struct MemorySnapshot *snapshot; /* the latest, or NULL */
    uint64_t serial, serials;        /* its number, or 0; and the highest so far */
    PagePool pool;                   /* for the pages that snapshots save */
    uint64_t pages_ever_saved, pages_ever_moved;
    PageList copies;       /* see page_copies.c */
    uint64_t expected_run; /* see mem_expect_run; 0 if it is not known */
    size_t stale_faults;   /* in that run */
    bool is_unsettled;     /* so the host's protection against writing may be out of date */

    bool keeps_dormant_code;
    bool layout_has_changed;          /* since that code was reviewed */
    struct DormantPage *dormant_code; /* an stb_ds map */
};

static inline void observe(const GuestMemory *memory, MemoryChange change)
{
    if (memory->observer.changed)
        memory->observer.changed(memory->observer.context, &change);
}

/* Whether the latest snapshot knows the area, and so must hear of changes to it. */
static inline bool area_is_tracked(const GuestMemory *memory, const Area *area)
{
    return area->born < memory->serial;
}

static inline uint64_t area_size(const Area *area)
{
    return area->region.end - area->region.start;
}

static inline bool segment_is_placed(const GuestMemory *memory, GuestAddr address)
{
    return memory->segments[address / SEGMENT_SIZE].is_placed;
}

/* Where the part of [start, end) that lies in the segment of `start` ends. */
static inline GuestAddr end_in_segment(GuestAddr start, GuestAddr end)
{
    return min_u64(end, align_down(start, SEGMENT_SIZE) + SEGMENT_SIZE);
}

static inline uint8_t *direct_host(const GuestMemory *memory, GuestAddr address)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (uint8_t *)(memory->segments[address / SEGMENT_SIZE].offset + address);
}

/* For one that is in the tree; see backing_install_lazily. */
static inline bool area_has_arrived(const GuestMemory *memory, const Area *area)
{
    return !memory->direct || !area->backing;
}

/* False for an inaccessible area that has not needed any yet, and so holds zeroes. */
static inline bool area_has_memory(const GuestMemory *memory, const Area *area)
{
    return area->backing || segment_is_placed(memory, area->region.start);
}

static inline uint8_t *area_host(const GuestMemory *memory, const Area *area, GuestAddr address)
{
    if (area->backing)
        return area->backing->host + area->backing_offset + (address - area->region.start);
    return direct_host(memory, address);
}

/* areas.c: the tree. */

Area *area_at_or_after(const GuestMemory *memory, GuestAddr address);
Area *area_search(GuestMemory *memory, GuestAddr address);
/* The area after `area`, if it starts below `end`. */
Area *area_next(Area *area, GuestAddr end);
/* The first area that overlaps the range. */
Area *area_first(const GuestMemory *memory, GuestAddr start, GuestAddr end);
/* Puts a copy of `area` into the tree, where there must be room. */
Area *area_insert(GuestMemory *memory, const Area *area);
/* Takes it out of the tree. The result keeps its use of the backing. */
Area area_extract(GuestMemory *memory, Area *area);
/* Splits areas so that none straddles `start` or `end`, and returns the first between them. */
Area *areas_isolate(GuestMemory *memory, GuestAddr start, GuestAddr end);
/* Joins the pieces in and next to the range that no longer differ. */
void areas_join(GuestMemory *memory, GuestAddr start, GuestAddr end);

static inline Area *area_at(GuestMemory *memory, GuestAddr address)
{
    Area *area = memory->recent[address / GUEST_PAGE_SIZE % AREA_CACHE_SIZE];
    if (area && address - area->region.start < area_size(area))
        return area;
    return area_search(memory, address);
}

/* backing.c: host memory. Results are 0 or a negative errno. */

_Noreturn void out_of_host_mappings(void);
/* Gives the area host memory outside the reserved range. */
int backing_create(Area *area, int fd);
/* Whether backing_create has ever made a mapping through which others could see our writes. */
bool backing_was_ever_shared(void);
void backing_release(GuestMemory *memory, Area *area);
/* Gives host memory to an area that was left without. */
int backing_ensure(GuestMemory *memory, Area *area);
/* Direct mode: moves the area's backing, or else fresh zeroes, to its place in the range. */
int backing_install(GuestMemory *memory, Area *area);
/*
 * The same, but while memory is unsettled the area keeps a backing that it has, since it may well
 * leave again. Until backing_arrive, its bytes cannot be used.
 */
int backing_install_lazily(GuestMemory *memory, Area *area);
void backing_arrive(GuestMemory *memory, Area *area);
/*
 * Direct mode: the reverse. The area has a backing afterwards. While memory is unsettled it will
 * probably come back, so it is parked: it is only made inaccessible, until its place is needed.
 */
int backing_evict(GuestMemory *memory, Area *area);
/* Direct mode: makes part of the range inaccessible and empty. */
int backing_clear(GuestMemory *memory, GuestAddr start, GuestAddr end);
/* Gives `view` the memory that the shared area `source` has at `address`. */
int backing_share(GuestMemory *memory, const Area *source, GuestAddr address, Area *view);
/* Gives `tail` what follows `area` in its file or shared object. */
int backing_extend(GuestMemory *memory, const Area *area, Area *tail);
size_t backing_resident_pages(const Area *area);
int backing_discard(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end);
int backing_sync(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end, int flags);

/* host_limits.c */

bool can_reserve_addresses(uint64_t size);

/* segments.c */

/* Turns direct mode on, if the host allows it. */
void segments_reserve(GuestMemory *memory, GuestAddr lowest);
void segments_release(GuestMemory *memory);
/* Direct mode: gives the segment of an address a place, unless it has one. 0 or -ENOMEM. */
int segment_place(GuestMemory *memory, GuestAddr address);

/* page_flags.c: what is known of single pages, and the host protection that follows. */

static inline unsigned page_flags(const GuestMemory *memory, GuestAddr address)
{
    uint64_t page = address % SEGMENT_SIZE / GUEST_PAGE_SIZE;
    uint8_t *const *leaves = memory->segments[address / SEGMENT_SIZE % MAX_ADDRESS_SEGMENTS].flags;
    const uint8_t *leaf = leaves ? leaves[page / PAGES_PER_LEAF] : NULL;
    return leaf ? leaf[page % PAGES_PER_LEAF] : 0;
}

/* The first page in [start, end) with any of `flags`, or `end`. */
GuestAddr page_next_flagged(const GuestMemory *memory, GuestAddr start, GuestAddr end,
                            unsigned flags);
/* The first page from `page` on that the latest snapshot lacks, or one at or past `end`. */
GuestAddr page_next_unsaved(const GuestMemory *memory, GuestAddr page, GuestAddr end);
void page_flags_free(GuestMemory *memory);
void page_set_flags(GuestMemory *memory, GuestAddr page, unsigned flags);
/* What may be done to a page of `area` with nobody hearing of it: PROT_READ and PROT_WRITE. */
static inline int page_protection(const GuestMemory *memory, const Area *area, unsigned flags)
{
    if (area->region.permissions == PERM_NONE || flags & PAGE_IS_STALE)
        return PROT_NONE;
    if (!(area->region.permissions & ACCESS_WRITE) || flags & PAGE_HAS_CODE ||
        (area_is_tracked(memory, area) && !(flags & PAGE_IS_SAVED)))
        return PROT_READ;
    return PROT_READ | PROT_WRITE;
}

/* Sets the flags, and the host's protection with them. */
void page_change_flags(GuestMemory *memory, GuestAddr page, unsigned flags);
/* Brings the host's protection of part of an area, and the listener, up to date. */
int pages_protect(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end);
/* Has the listener forget the code in a range. `written` tells a write from a change of mapping. */
void pages_clear_code(GuestMemory *memory, GuestAddr start, GuestAddr end, bool written);
/* Call before the contents of part of an area change. */
void pages_before_write(GuestMemory *memory, Area *area, GuestAddr start, GuestAddr end);
/* Call before the mapping of a range changes. */
void pages_before_remap(GuestMemory *memory, GuestAddr start, GuestAddr end);

/* layout.c */

/* Puts `area` in place of whatever is there, and takes over its backing. */
int layout_place(GuestMemory *memory, Area *area);
int layout_unmap(GuestMemory *memory, GuestAddr start, GuestAddr end);

/* snapshot.c: each does nothing unless a snapshot needs it. */

void snapshot_save_pages(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end);
void snapshot_note_new(GuestMemory *memory, Area *area);
void snapshot_before_protect(GuestMemory *memory, const Area *area);
void snapshot_before_discard(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end);
void snapshot_before_alias(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end);
void snapshot_before_move(GuestMemory *memory, const Area *area);
/* Takes the areas that it knows out of a range that is about to be emptied. */
void snapshot_take_areas(GuestMemory *memory, GuestAddr start, GuestAddr end);

/* page_copies.c */

/* For pages that may change unheard. It does nothing while memory is unsettled. */
void page_copies_drop(GuestMemory *memory, GuestAddr start, GuestAddr end);
/* Gives the stale ones among some whole pages their contents. */
void pages_fill(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end);
/* The same, but if there were any, it gives true and leaves pages_protect to the caller. */
bool pages_fill_openly(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end);
/* The size of cluster to fill at the next fault. */
uint64_t pages_next_fill_unit(GuestMemory *memory);
void pages_fill_around(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end);

/* Where some bytes of an area are, for the host to read. */
static inline uint8_t *area_bytes(GuestMemory *memory, const Area *area, GuestAddr address,
                                  uint64_t size)
{
    if (memory->copies.all)
        pages_fill_around(memory, area, address, address + size);
    return area_host(memory, area, address);
}

/* dormant_code.c */

/* For a page of code whose mapping is about to change. False if the listener must hear of that. */
bool dormant_code_keep(GuestMemory *memory, GuestAddr page);
void dormant_code_free(GuestMemory *memory);

/* untouched.c: as mem_untouched, for an area of any size. */

uint64_t area_untouched(GuestMemory *memory, const Area *area, GuestAddr address, uint64_t size);

/* mapped_file.c: for a SIGBUS that nothing else explains. It returns if no file is there. */

void fail_if_in_mapped_file(const void *address);

/* host_fault.c */

/* False if the host faulted. A NULL `from` fills with `byte`. */
bool host_fault_checked_copy(void *to, const void *from, uint8_t byte, size_t size);
