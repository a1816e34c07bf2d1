/*
 * How native code gets from an AArch64 address to the host's. Each access is translated for one
 * window, which it tests its base register against. An access that fails the test is translated
 * again for a wider one.
 */
#pragma once

#include "core/engine/shared/state.h"
#include "core/memory/direct.h"

typedef enum Window {
    WINDOW_UNKNOWN,
    WINDOW_LOWER,  /* the first segment, where the address is used as it is */
    WINDOW_UPPER,  /* see mem_upper_window; a fixed offset is added */
    WINDOW_MASKED, /* the usual parts of both, with any tag; a mask clears the tag and the offset */
    WINDOW_ANY,    /* any segment and any tag; the offset is looked up */
} Window;

enum {
    SEGMENT_COUNT = 1 << (ADDRESS_BITS_AARCH64 - SEGMENT_BITS)
};

typedef struct Windows {
    GuestAddr upper_bits;
    /* Those of them that need a test. Without any of the others, the host refuses the address. */
    GuestAddr tested_bits;
    uintptr_t upper_offset;
    uint64_t mask;
    bool is_masked[SEGMENT_COUNT]; /* the mask gives the segment's host addresses */
    uintptr_t *table;              /* see windows_table */
    uint32_t *history;             /* each call of window_expect, packed; an stb_ds array */
    Window of_sp;                  /* that native code takes SP to be in, or WINDOW_ANY for none */
    /* By guest register: the entry of windows_table that was last looked up for it. */
    uintptr_t looked_up[32];
} Windows;

extern Windows windows;

void windows_start(void);
void windows_end(void);

/* The first that has the address. */
Window window_of(uint64_t address);

/* What is known of the access at `pc`. Code that lies far apart may share an answer. */
Window window_expected_at(GuestAddr pc);
void window_expect(GuestAddr pc, Window window);
/* After the access has failed its test. False if it has the widest window already. */
bool window_widen(GuestAddr pc);
/* Repeats the `history` of another process. */
void windows_repeat(const uint32_t *history, size_t count);

/*
 * Indexed by an address's tag and segment. An entry is one more than what to add to the address, or
 * 0 until windows_learn has seen such an address.
 */
const uintptr_t *windows_table(void);
void windows_learn(uint64_t address);

/* Before native code runs with this SP. */
void windows_follow_sp(GuestAddr sp);
