/* Random changes and accesses, compared with a table of pages. */
#include "core/base/containers.h"
#include "core/base/random.h"
#include "core/memory/direct.h"
#include "core/memory/redo.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    PAGE = GUEST_PAGE_SIZE,
    BASE = 0x100000,
    PAGES = 48,
    FRAMES = 8 * PAGES,
    STEPS = 4000,
    SNAPSHOTS = 4,
};

typedef struct Page {
    unsigned frame; /* 0 if it is unmapped */
    Permissions permissions;
    bool shared;
    uint32_t tag;
} Page;

typedef struct Model {
    Page pages[PAGES];
    uint8_t frames[FRAMES][PAGE];
} Model;

static Model model;
static struct {
    MemorySnapshot *snapshot;
    Model model;
} saved[SNAPSHOTS];
static unsigned saved_count;
static GuestMemory *memory;
static uint64_t random_state;
static int probe[2];

static unsigned pick(unsigned bound)
{
    return random_below(&random_state, bound);
}

static GuestAddr address_of(unsigned page)
{
    return BASE + (GuestAddr)page * PAGE;
}

static Permissions pick_permissions(void)
{
    static const Permissions choices[] = {PERM_NONE, PERM_R, PERM_RX, PERM_RW, PERM_RW, PERM_RWX};
    return choices[pick(COUNT_OF(choices))];
}

static unsigned new_frame(void)
{
    bool used[FRAMES] = {true};
    for (unsigned i = 0; i < PAGES; i++)
        used[model.pages[i].frame] = true;
    unsigned frame = 0;
    while (used[frame])
        frame++;
    memset(model.frames[frame], 0, PAGE);
    return frame;
}

static unsigned mapped_among(unsigned first, unsigned count)
{
    unsigned mapped = 0;
    for (unsigned i = first; i < first + count; i++)
        mapped += model.pages[i].frame != 0;
    return mapped;
}

static void do_map(unsigned first, unsigned count)
{
    Region region = {address_of(first), address_of(first + count),
                     .permissions = pick_permissions(), .shared = pick(5) == 0};
    cr_assert_eq(mem_map(memory, &region, -1), 0);
    for (unsigned i = first; i < first + count; i++)
        model.pages[i] = (Page){new_frame(), region.permissions, region.shared, 0};
}

static void do_unmap(unsigned first, unsigned count)
{
    cr_assert_eq(mem_unmap(memory, address_of(first), count * PAGE), 0);
    memset(&model.pages[first], 0, count * sizeof(Page));
}

static void do_protect(unsigned first, unsigned count)
{
    Permissions permissions = pick_permissions();
    bool whole = mapped_among(first, count) == count;
    cr_assert_eq(mem_protect(memory, address_of(first), count * PAGE, permissions),
                 whole ? 0 : -ENOMEM);
    for (unsigned i = first; whole && i < first + count; i++)
        model.pages[i].permissions = permissions;
}

static void do_change_tag(unsigned first, unsigned count)
{
    uint32_t cleared = pick(4), set = pick(4);
    bool whole = mapped_among(first, count) == count;
    cr_assert_eq(mem_change_tag(memory, address_of(first), count * PAGE, cleared, set),
                 whole ? 0 : -ENOMEM);
    for (unsigned i = first; whole && i < first + count; i++)
        model.pages[i].tag = (model.pages[i].tag & ~cleared) | set;
}

static void do_discard(unsigned first, unsigned count)
{
    cr_assert_eq(mem_discard(memory, address_of(first), count * PAGE),
                 mapped_among(first, count) == count ? 0 : -ENOMEM);
    for (unsigned i = first; i < first + count; i++)
        if (!model.pages[i].shared)
            memset(model.frames[model.pages[i].frame], 0, PAGE);
}

static void do_remap(unsigned first, unsigned count)
{
    Page last = model.pages[first + count - 1];
    unsigned new_count = 1 + pick(last.shared ? count : 8);
    unsigned to = pick(2) && first + new_count <= PAGES ? first : pick(PAGES - new_count + 1);
    int expected = 0;
    if (mapped_among(first, count) < count)
        expected = -EFAULT;
    else if (to != first && to < first + count && first < to + new_count)
        expected = -EINVAL;
    else if (to == first && new_count > count && mapped_among(first + count, new_count - count))
        expected = -ENOMEM;
    cr_assert_eq(
        mem_remap(memory, address_of(first), count * PAGE, address_of(to), new_count * PAGE),
        expected);
    if (expected)
        return;
    Page old[PAGES];
    memcpy(old, &model.pages[first], count * sizeof(Page));
    memset(&model.pages[first], 0, count * sizeof(Page));
    for (unsigned i = 0; i < new_count; i++)
        model.pages[to + i] =
            i < count ? old[i] : (Page){new_frame(), last.permissions, false, last.tag};
}

static void do_alias(unsigned first, unsigned count)
{
    unsigned to = pick(PAGES - count + 1);
    Region view = {address_of(to), address_of(to + count), .permissions = pick_permissions()};
    int expected = to < first + count && first < to + count ? -EINVAL : 0;
    if (mapped_among(first, count) < count)
        expected = -EFAULT;
    cr_assert_eq(mem_alias(memory, &view, address_of(first)), expected);
    for (unsigned i = 0; !expected && i < count; i++) {
        model.pages[first + i].shared = true;
        model.pages[to + i] = (Page){model.pages[first + i].frame, view.permissions, true, 0};
    }
}

static void do_write(unsigned first, unsigned count)
{
    uint8_t data[2 * PAGE];
    unsigned offset = first * PAGE + pick(PAGE);
    unsigned size = 1 + pick(pick(2) ? 16 : sizeof data);
    size = min_u64(size, (first + count) * PAGE - offset);
    /* Zeroes are frequent, so that a page often gets back what it held before. */
    memset(data, pick(2) ? 0 : (int)pick(256), size);
    bool forced = pick(3) == 0;
    bool allowed = true;
    for (unsigned i = first; i <= (offset + size - 1) / PAGE; i++)
        allowed &= model.pages[i].frame && (forced || model.pages[i].permissions & ACCESS_WRITE);
    cr_assert_eq((forced ? mem_poke : mem_write)(memory, BASE + offset, data, size), allowed);
    for (unsigned i = offset; allowed && i < offset + size; i++)
        model.frames[model.pages[i / PAGE].frame][i % PAGE] = data[0];
}

static void do_mark_code(unsigned first, unsigned count)
{
    (void)count;
    mem_mark_code(memory, address_of(first));
    cr_assert_null(mem_plain_page(memory, address_of(first), ACCESS_WRITE));
}

static void do_find_free(unsigned first, unsigned count)
{
    unsigned high = first + pick(PAGES - first + 1);
    GuestAddr expected = 0;
    for (unsigned i = first; i + count <= high; i++)
        if (!mapped_among(i, count))
            expected = address_of(i);
    cr_assert_eq(mem_find_free(memory, count * PAGE, address_of(first), address_of(high)),
                 expected);
}

static void do_snapshot(unsigned first, unsigned count)
{
    (void)first;
    (void)count;
    unsigned index = pick(SNAPSHOTS);
    if (index >= saved_count) {
        saved[saved_count].snapshot = mem_snapshot(memory);
        saved[saved_count++].model = model;
    } else if (pick(2)) {
        /* Sometimes often enough that idle pages are let go. */
        for (unsigned times = pick(8) ? 1 : 600; times > 0; times--)
            mem_restore(memory, saved[index].snapshot);
        model = saved[index].model;
        saved_count = index + 1;
    } else {
        mem_drop_snapshot(memory, saved[index].snapshot);
        memmove(&saved[index], &saved[index + 1], (--saved_count - index) * sizeof saved[0]);
    }
}

/* The kernel tells what the host's protection allows without raising a signal. */
static bool host_protection_is(uint8_t *host, bool readable, bool writable)
{
    uint8_t byte;
    if (write(probe[1], host, 1) != 1)
        return !readable;
    if (read(probe[0], host, 1) == 1)
        return readable && writable;
    return read(probe[0], &byte, 1) == 1 && readable && !writable;
}

static bool page_agrees(unsigned index)
{
    const Page *page = &model.pages[index];
    GuestAddr address = address_of(index);
    const Region *region = mem_region_at(memory, address);
    uint8_t bytes[PAGE];
    uintptr_t base;
    if (mem_peek(memory, address, bytes, 1) != (page->frame != 0))
        return false;
    bool plain = mem_plain_page(memory, address, ACCESS_WRITE);
    if (plain && !(page->permissions & ACCESS_WRITE))
        return false;
    if (mem_direct_offset(memory, 0, &base) &&
        !host_protection_is((uint8_t *)(base + address), page->permissions, plain))
        return false;
    if (!page->frame)
        return !region;
    return region && region->permissions == page->permissions && region->shared == page->shared &&
           region->tag == page->tag &&
           mem_read(memory, address, bytes, PAGE) == (page->permissions != PERM_NONE) &&
           mem_peek(memory, address, bytes, PAGE) &&
           memcmp(bytes, model.frames[page->frame], PAGE) == 0;
}

static void assert_agreement(unsigned step)
{
    for (unsigned i = 0; i < PAGES; i++)
        if (!page_agrees(i))
            cr_assert_fail("page %u differs at step %u", i, step);
}

static void do_any(bool takes_snapshots)
{
    static void (*const operations[])(unsigned first, unsigned count) = {
        do_map,     do_map,   do_unmap,     do_protect,   do_change_tag,
        do_discard, do_remap, do_remap,     do_alias,     do_write,
        do_write,   do_write, do_mark_code, do_find_free, do_snapshot,
    };
    unsigned count = 1 + pick(pick(2) ? 2 : 8);
    operations[pick(COUNT_OF(operations) - !takes_snapshots)](pick(PAGES - count + 1), count);
}

static void start(unsigned address_bits, bool direct)
{
    cr_assert_eq(pipe(probe), 0);
    random_state = address_bits + direct;
    memory = mem_create((MemoryOptions){address_bits, .allows_direct = direct});
}

static void run_steps(unsigned address_bits, bool direct)
{
    start(address_bits, direct);
    for (unsigned step = 0; step < STEPS; step++) {
        do_any(true);
        assert_agreement(step);
    }
    mem_destroy(memory);
}

/* A place in one fixed series of changes, which is run, undone and redone in any order. */
typedef struct Stop {
    unsigned position;
    MemorySnapshot *snapshot; /* in the past */
    MemoryRedo *redo;         /* in the future */
    Model *model;
} Stop;

static Stop *past, *future;
static unsigned position, undone, redone;

static void drop_next_stop(void)
{
    const Stop stop = arrpop(future);
    mem_drop_redo(memory, stop.redo);
    free(stop.model);
}

static void take_stop(void)
{
    if (arrlenu(future) && arrlast(future).position == position)
        drop_next_stop();
    MemorySnapshot *snapshot = (pick(2) ? mem_snapshot : mem_snapshot_for_short_run)(memory);
    arrput(past, ((Stop){position, snapshot, .model = memcpy(NEW(Model), &model, sizeof model)}));
}

static void run_one_change(void)
{
    const uint64_t outer_state = random_state;
    random_state = ++position;
    mem_expect_run(memory, position % 4 ? 1 : UINT32_MAX);
    if (pick(3))
        do_write(pick(PAGES - 1), 2);
    else
        do_any(false);
    random_state = outer_state;
    if (pick(6) == 0 || (arrlenu(future) && arrlast(future).position == position))
        take_stop();
}

static void arrive_at_latest_stop(void)
{
    mem_settle(memory);
    model = *arrlast(past).model;
    position = arrlast(past).position;
}

static void go_back(size_t index)
{
    const bool can_undo =
        index + 1 < arrlenu(past) && mem_can_undo_to(memory, past[index].snapshot);
    if (index + 1 == arrlenu(past) && pick(2))
        mem_rewind(memory);
    else if (!can_undo)
        mem_restore(memory, past[index].snapshot);
    while (arrlenu(past) > index + 1) {
        Stop stop = arrpop(past);
        if (can_undo) {
            stop.redo = mem_undo(memory);
            arrput(future, stop);
            undone++;
            continue;
        }
        free(stop.model);
        while (arrlenu(future))
            drop_next_stop();
    }
    arrive_at_latest_stop();
}

static void go_forward(size_t stops)
{
    for (; stops; stops--, redone++) {
        Stop stop = arrpop(future);
        stop.snapshot = mem_redo(memory, stop.redo);
        arrput(past, stop);
    }
    arrive_at_latest_stop();
}

static void travel(unsigned address_bits, bool direct)
{
    start(address_bits, direct);
    take_stop();
    for (unsigned step = 0; step < 3 * STEPS; step++) {
        const unsigned choice = pick(24);
        if (choice == 0)
            go_back(arrlenu(past) - 1 - pick(4) % max_u64(arrlenu(past), 1));
        else if (choice < 3 && arrlenu(future))
            go_forward(1 + pick(arrlenu(future)));
        else
            run_one_change();
        if (arrlenu(past) > 8) {
            const size_t index = pick(arrlenu(past) - 1);
            mem_drop_snapshot(memory, past[index].snapshot);
            free(past[index].model);
            arrdel(past, index);
        }
        /* Looking at a page fills it, and stale pages must last through several steps too. */
        if (pick(4) == 0)
            assert_agreement(step);
    }
    cr_assert_gt(redone, 100, "of %u that were undone", undone);
    while (arrlenu(future))
        drop_next_stop();
    mem_destroy(memory);
}

Test(memory_model, undo_and_redo_direct)
{
    travel(ADDRESS_BITS_AARCH64, true);
}

Test(memory_model, undo_and_redo_per_region)
{
    travel(ADDRESS_BITS_ARM, false);
}

Test(memory_model, direct_arm)
{
    run_steps(ADDRESS_BITS_ARM, true);
}

Test(memory_model, direct_aarch64)
{
    run_steps(ADDRESS_BITS_AARCH64, true);
}

Test(memory_model, per_region)
{
    run_steps(ADDRESS_BITS_ARM, false);
}
