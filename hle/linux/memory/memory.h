/* A Linux guest's address space. */
#pragma once

#include "hle/linux/base/state.h"

static inline uint64_t whole_pages(const Process *process, uint64_t size)
{
    return align_up(min_u64(size, UINT64_MAX / 2), page_size(process));
}

/* mappings.c */

/* A free range, or 0. */
GuestAddr mapping_find_free(const Process *process, uint64_t size);
/* Gives `region` its start and end, as mmap does for these flags. 0 or a negative errno. */
int mapping_place(Call *call, Region *region, GuestAddr hint, uint64_t size, int flags);
Permissions mapping_permissions(const Process *process, int64_t protection);
/* Extends a MAP_GROWSDOWN mapping to an unmapped address below it. False if none may grow there. */
bool mapping_grow_down(Process *process, GuestAddr address);
/*
 * For a fault past the end of a mapped file. The host's pages end sooner than large ones do, so
 * this maps the zeroes that fill the file's last page. False if the address lies beyond that page.
 */
bool mapping_pad_file(Process *process, GuestAddr address);
/* What the calls that work on mapped pages check first: 0, -EINVAL or -ENOMEM. */
int mapping_check_pages(Call *call, GuestAddr start, uint64_t size);
/* What the first mapping in the range has of it. False if there is none. */
bool mapping_next_part(const Process *process, GuestAddr from, GuestAddr end, Region *part);

/* refusals.c */

typedef enum RefusalReason {
    REFUSED_ADDRESS, /* these two are not multiples of the page size */
    REFUSED_OFFSET,
    REFUSED_HIGH_ADDRESS, /* these need more address bits */
    REFUSED_HIGH_HINT,
    REFUSED_SIZE,
} RefusalReason;

/* If it is not, and it would be with the smallest pages, that is remembered. */
bool is_page_aligned(Call *call, uint64_t value, RefusalReason reason);
/* Remembers a range that is not granted, if only the kernel's address bits rule it out. */
void refusals_note_range(Call *call, GuestAddr start, uint64_t size, RefusalReason reason);
/* As the process ends: if it has failed, says what its kernel may have had to do with that. */
void refusals_report(Process *process);

/* advice.c */

/* In the child of a fork: drops and wipes what was marked for that. */
void advice_apply_in_child(Process *process);

/* locks.c */

/*
 * Locks a new mapping if `asked`, or after MCL_FUTURE. If it cannot, unmaps it and gives -EAGAIN.
 */
MUST_CHECK int lock_new_pages(Process *process, GuestAddr start, uint64_t size, bool asked);
/* After MCL_FUTURE, locks what has become accessible. */
MUST_CHECK int lock_if_all_are(Process *process, GuestAddr start, uint64_t size);
/* For what a mapping has grown by. */
MUST_CHECK int lock_as_page_before(Process *process, GuestAddr start, uint64_t size);
bool is_locked(Process *process, GuestAddr start, uint64_t size);

/* System calls */

Handler sys_madvise, sys_msync, sys_mincore;
Handler sys_mlock, sys_munlock, sys_mlockall, sys_munlockall;
Handler sys_mmap, sys_mmap2, sys_munmap, sys_brk, sys_mprotect, sys_mremap, sys_cacheflush;
