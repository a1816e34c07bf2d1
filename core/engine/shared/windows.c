/* Remembers which window each access uses, and keeps the table of offsets for all the others. */
#include "core/engine/shared/windows.h"

#include "core/base/containers.h"
#include "core/engine/shared/blocks.h"

#include <sys/mman.h>

enum {
    EXPECTATIONS = 1 << 24,
    TABLE_ENTRIES = 1 << (64 - SEGMENT_BITS),
    WINDOW_BITS = 3, /* in an entry of the history */
};

Windows windows;

/* This and the table are mapped on first use, and cost memory only where they are written. */
static uint8_t *expected;

static void *map_zeroes(size_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        fatal("out of address space");
    return bytes;
}

/* The offset is usually minus some bits that the program, the stack and the libraries all have. */
static void choose_mask(void)
{
    const uint64_t lowered_by = -windows.upper_offset;
    windows.mask = UINT64_MAX >> 8 & ~(lowered_by <= GUEST_RANGE ? lowered_by : 0);
    for (size_t i = 0; i < SEGMENT_COUNT; i++) {
        const GuestAddr start = i * SEGMENT_SIZE;
        uintptr_t offset = 0;
        windows.is_masked[i] = mem_direct_offset(engine.config.memory, start, &offset) &&
                               start + offset == (start & windows.mask);
    }
}

void windows_start(void)
{
    const GuestAddr bits = mem_upper_window(engine.config.memory);
    const GuestAddr highest_bit = (GUEST_RANGE + 1) / 2;
    windows = (Windows){bits, bits, .of_sp = engine_is_64_bit() ? WINDOW_UNKNOWN : WINDOW_ANY};
    if (bits)
        mem_direct_offset(engine.config.memory, bits, &windows.upper_offset);
    /* The offset then takes every address in the guest's lower half below the host's first. */
    if ((int64_t)(highest_bit + SEGMENT_SIZE + windows.upper_offset) <= 0)
        windows.tested_bits &= ~highest_bit;
    if (engine_is_64_bit())
        choose_mask();
}

void windows_end(void)
{
    if (expected)
        munmap(expected, EXPECTATIONS);
    if (windows.table)
        munmap(windows.table, TABLE_ENTRIES * sizeof *windows.table);
    arrfree(windows.history);
    expected = NULL;
    windows.table = NULL;
}

Window window_of(uint64_t address)
{
    if (address >> SEGMENT_BITS == 0)
        return WINDOW_LOWER;
    if (windows.upper_bits && !(~address & windows.upper_bits) && address <= GUEST_RANGE)
        return WINDOW_UPPER;
    const uint64_t segment = without_tag(address) >> SEGMENT_BITS;
    return segment < SEGMENT_COUNT && windows.is_masked[segment] ? WINDOW_MASKED : WINDOW_ANY;
}

Window window_expected_at(GuestAddr pc)
{
    return expected ? (Window)expected[pc / 4 % EXPECTATIONS] : WINDOW_UNKNOWN;
}

void window_expect(GuestAddr pc, Window window)
{
    expected = expected ?: map_zeroes(EXPECTATIONS);
    expected[pc / 4 % EXPECTATIONS] = (uint8_t)window;
    if (engine.saves_code)
        arrput(windows.history, (uint32_t)(pc / 4 % EXPECTATIONS) << WINDOW_BITS | window);
}

bool window_widen(GuestAddr pc)
{
    const Window failed = window_expected_at(pc);
    if (failed != WINDOW_ANY)
        window_expect(pc, failed == WINDOW_MASKED ? WINDOW_ANY : WINDOW_MASKED);
    return failed != WINDOW_ANY;
}

void windows_repeat(const uint32_t *history, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const Window window = (Window)(history[i] % (1 << WINDOW_BITS));
        window_expect((GuestAddr)(history[i] >> WINDOW_BITS) * 4, window);
        if (window == WINDOW_ANY)
            windows_table();
    }
}

const uintptr_t *windows_table(void)
{
    if (windows.table)
        return windows.table;
    windows.table = map_zeroes(TABLE_ENTRIES * sizeof *windows.table);
    for (GuestAddr segment = 0; segment <= GUEST_RANGE; segment += SEGMENT_SIZE)
        windows_learn(segment);
    return windows.table;
}

void windows_learn(uint64_t address)
{
    const GuestAddr untagged = without_tag(address);
    uintptr_t offset = 0;
    if (!windows.table || !mem_direct_offset(engine.config.memory, untagged, &offset))
        return;
    windows.table[address >> SEGMENT_BITS] = offset - (address - untagged) + 1;
}

void windows_follow_sp(GuestAddr sp)
{
    if (windows.of_sp == WINDOW_UNKNOWN) {
        windows.of_sp = window_of(sp) < WINDOW_MASKED ? window_of(sp) : WINDOW_ANY;
    } else if (windows.of_sp != WINDOW_ANY && windows.of_sp != window_of(sp)) {
        windows.of_sp = WINDOW_ANY;
        blocks_invalidate_all();
    }
}
