/* madvise, msync and mincore. */
#include "core/base/failure.h"
#include "hle/linux/memory/memory.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    UNLOCKED = 1,
    ANONYMOUS = 2, /* and private */
};

/* Without `apply` or a change of tag, it is a hint that no program can see the effect of. */
typedef struct Advice {
    int number;
    unsigned needs;
    uint32_t cleared, set;
    int (*apply)(Process *process, const Region *part);
} Advice;

static int discard(Process *process, const Region *part)
{
    return mem_discard(process->memory, part->start, part->end - part->start);
}

static int punch_hole(Process *process, const Region *part)
{
    if (!part->shared)
        return part->kind == REGION_FILE ? -EACCES : -EINVAL;
    return mem_fill(process->memory, part->start, 0, part->end - part->start) ? 0 : -EACCES;
}

/* Those who ask for any other, such as MADV_POPULATE_READ, expect kernels without it. */
static const Advice advices[] = {
    {MADV_DONTNEED, UNLOCKED, .apply = discard},
    {MADV_FREE, UNLOCKED | ANONYMOUS, .apply = NULL},
    {MADV_REMOVE, UNLOCKED, .apply = punch_hole},
    {MADV_DONTFORK, .set = TAG_NOT_FORKED},
    {MADV_DOFORK, .cleared = TAG_NOT_FORKED},
    {MADV_WIPEONFORK, ANONYMOUS, .set = TAG_WIPED_ON_FORK},
    {MADV_KEEPONFORK, .cleared = TAG_WIPED_ON_FORK},
    {MADV_DONTDUMP, .set = TAG_NOT_DUMPED},
    {MADV_DODUMP, .cleared = TAG_NOT_DUMPED},
    {MADV_COLD, .needs = UNLOCKED},
    {MADV_PAGEOUT, .needs = UNLOCKED},
    {.number = MADV_NORMAL},
    {.number = MADV_RANDOM},
    {.number = MADV_SEQUENTIAL},
    {.number = MADV_WILLNEED},
    {.number = MADV_MERGEABLE},
    {.number = MADV_UNMERGEABLE},
    {.number = MADV_HUGEPAGE},
    {.number = MADV_NOHUGEPAGE},
};

static int advise(Process *process, const Advice *advice, const Region *part)
{
    const uint64_t size = part->end - part->start;
    if (((advice->needs & ANONYMOUS) && (part->shared || part->kind == REGION_FILE)) ||
        ((advice->needs & UNLOCKED) && is_locked(process, part->start, size)))
        return -EINVAL;
    if (advice->cleared || advice->set)
        return mem_change_tag(process->memory, part->start, size, advice->cleared, advice->set);
    return advice->apply ? advice->apply(process, part) : 0;
}

/* A hole in the range is an error, but the advice still applies to the rest. */
int64_t sys_madvise(Call *call)
{
    Process *process = call->process;
    const GuestAddr start = without_tag(call->arg[0]),
                    end = start + whole_pages(process, call->arg[1]);
    const Advice *advice = advices;
    while (advice < advices + COUNT_OF(advices) && advice->number != call->arg[2])
        advice++;
    if (advice == advices + COUNT_OF(advices) || !is_page_aligned(call, start, REFUSED_ADDRESS) ||
        end < start || end != truncate_to_word(process, end))
        return -EINVAL;
    for (Region part = {.end = start}; mapping_next_part(process, part.end, end, &part);) {
        const int error = advise(process, advice, &part);
        if (error)
            return error;
    }
    return mapping_check_pages(call, start, end - start);
}

void advice_apply_in_child(Process *process)
{
    for (Region part = {0}; mapping_next_part(process, part.end, UINT64_MAX, &part);) {
        int error = 0;
        if (part.tag & TAG_NOT_FORKED)
            error = mem_unmap(process->memory, part.start, part.end - part.start);
        else if (part.tag & TAG_WIPED_ON_FORK)
            error = mem_map(process->memory, &part, -1);
        if (error)
            fatal("cannot keep memory from a child process: %s", strerror(-error));
    }
}

int64_t sys_msync(Call *call)
{
    Process *process = call->process;
    const GuestAddr start = without_tag(call->arg[0]);
    const uint64_t size = whole_pages(process, call->arg[1]);
    const int way = call->arg[2] & ~MS_INVALIDATE;
    if (way && way != MS_SYNC && way != MS_ASYNC)
        return -EINVAL;
    const int error = mapping_check_pages(call, start, size);
    if (error || !size)
        return error;
    if ((call->arg[2] & MS_INVALIDATE) && is_locked(process, start, size))
        return -EBUSY;
    return mem_sync(process->memory, start, size, call->arg[2]);
}

/* Where the host cannot be asked, or must not show, a page that can be read counts as resident. */
static void find_residents(Process *process, const Region *part, uint8_t *residents)
{
    const uint64_t size = part->end - part->start;
    struct iovec span;
    const bool readable = mem_spans(process->memory, part->start, size, ACCESS_READ, &span, 1);
    if (!readable || host_is_seeded(process->host) || getpagesize() != GUEST_PAGE_SIZE ||
        HOST_CALL(process->host, SYS_mincore, span.iov_base, size, residents) != 0)
        memset(residents, readable, size / GUEST_PAGE_SIZE);
}

/* A large page is resident if any of the small ones in it is. */
int64_t sys_mincore(Call *call)
{
    Process *process = call->process;
    const GuestAddr start = without_tag(call->arg[0]),
                    end = start + whole_pages(process, call->arg[1]);
    const uint64_t page = page_size(process), small_pages = page / GUEST_PAGE_SIZE;
    uint8_t residents[GUEST_PAGE_SIZE];
    const uint64_t batch = sizeof residents * GUEST_PAGE_SIZE;
    int error = mapping_check_pages(call, start, call->arg[1]);
    for (GuestAddr first = start; !error && first < end; first += batch) {
        const GuestAddr last = min_u64(end, first + batch);
        for (Region part = {.end = first}; mapping_next_part(process, part.end, last, &part);)
            find_residents(process, &part, residents + (part.start - first) / GUEST_PAGE_SIZE);
        for (size_t i = 0; i < (last - first) / page; i++)
            residents[i] = memchr(residents + i * small_pages, 1, small_pages) != NULL;
        error = copy_out(process, call->arg[2] + (first - start) / page, residents,
                         (last - first) / page);
    }
    return error;
}
