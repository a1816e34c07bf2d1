/*
 * How native code gets from an AArch64 address to the host's. Each access is translated for one
 * window, which it tests its base register against. An access that fails the test is translated
 * again for WINDOW_ANY.
 */
#pragma once

#include "core/engine/shared/state.h"
#include "core/memory/direct.h"

typedef enum Window {
    WINDOW_UNKNOWN,
    WINDOW_LOWER, /* the first segment, where the address is used as it is */
    WINDOW_UPPER, /* see mem_upper_window; a fixed offset is added */
    WINDOW_ANY,   /* any segment and any tag; the offset is looked up */
} Window;

enum {
    TABLE_HALF = 1 << (64 - SEGMENT_BITS) /* entries; see windows_table */
};

typedef struct Windows {
    GuestAddr upper_bits;
    uintptr_t upper_offset;
    uintptr_t *table;  /* see windows_table */
    uint32_t *history; /* each call of window_expect, packed; an stb_ds array */
    Window of_sp;      /* that native code takes SP to be in, or WINDOW_ANY for none */
    bool has_tags;     /* windows_learn has seen one */
    /* By guest register: the entry of windows_table that was last looked up for it. */
    uintptr_t looked_up[32];
} Windows;

extern Windows windows;

void windows_start(void);
void windows_end(void);

static inline Window window_of(uint64_t address)
{
    if (address >> SEGMENT_BITS == 0)
        return WINDOW_LOWER;
    const bool is_upper = windows.upper_bits && !(~address & windows.upper_bits);
    return is_upper && address <= GUEST_RANGE ? WINDOW_UPPER : WINDOW_ANY;
}

/* What is known of the access at `pc`. Code that lies far apart may share an answer. */
Window window_expected_at(GuestAddr pc);
void window_expect(GuestAddr pc, Window window);
/* Repeats the `history` of another process. */
void windows_repeat(const uint32_t *history, size_t count);

/*
 * Indexed by an address's tag and segment. An entry is one more than what to add to the address, or
 * 0 until windows_learn has seen such an address.
 *
 * The second half has the same entries, indexed with the bytes swapped. That takes one more
 * operation, but puts a segment's tags side by side, where they do not compete for one cache set.
 */
const uintptr_t *windows_table(void);
void windows_learn(uint64_t address);

/* Before native code runs with this SP. */
void windows_follow_sp(GuestAddr sp);
