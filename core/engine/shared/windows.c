/* Remembers which window each access uses, and keeps the table of offsets for all the others. */
#include "core/engine/shared/windows.h"

#include "core/base/containers.h"
#include "core/engine/shared/blocks.h"

#include <sys/mman.h>

enum {
    EXPECTATIONS = 1 << 24,
    TABLE_ENTRIES = 2 * TABLE_HALF,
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

void windows_start(void)
{
    windows = (Windows){.upper_bits = mem_upper_window(engine.config.memory),
                        .of_sp = engine_is_64_bit() ? WINDOW_UNKNOWN : WINDOW_ANY};
    mem_direct_offset(engine.config.memory, windows.upper_bits, &windows.upper_offset);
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

Window window_expected_at(GuestAddr pc)
{
    return expected ? (Window)expected[pc / 4 % EXPECTATIONS] : WINDOW_UNKNOWN;
}

void window_expect(GuestAddr pc, Window window)
{
    expected = expected ?: map_zeroes(EXPECTATIONS);
    expected[pc / 4 % EXPECTATIONS] = (uint8_t)window;
    if (engine.saves_code)
        arrput(windows.history, (uint32_t)(pc / 4 % EXPECTATIONS * 4) | window);
}

void windows_repeat(const uint32_t *history, size_t count)
{
    for (size_t i = 0; i < count; i++)
        window_expect(history[i], (Window)(history[i] % 4));
    if (count)
        windows_table();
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
    const uintptr_t entry = offset - (address - untagged) + 1;
    windows.table[address >> SEGMENT_BITS] = entry;
    windows.table[TABLE_HALF + __builtin_bswap64(address) % TABLE_HALF] = entry;
    windows.has_tags |= address != untagged;
}

void windows_follow_sp(GuestAddr sp)
{
    if (windows.of_sp == WINDOW_UNKNOWN) {
        windows.of_sp = window_of(sp);
    } else if (windows.of_sp != WINDOW_ANY && windows.of_sp != window_of(sp)) {
        windows.of_sp = WINDOW_ANY;
        blocks_invalidate_all();
    }
}
