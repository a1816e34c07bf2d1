/*
 * The guest code behind blocks that one process saves and another loads.
 *
 * Saved blocks come in groups, one for each region of guest memory that held their code. No saved
 * block has code from two groups or a link from another, so the only way into a group is to look
 * one of its addresses up. The first look-up compares each of the group's pages with its copy, byte
 * for byte, and invalidates the blocks of any page that differs. From then on the blocks are as if
 * they had just been translated. So stale code is never run.
 */
#pragma once

#include "core/engine/shared/blocks.h"

typedef struct SavedPage {
    GuestAddr start;
    GuestAddr group; /* where its region started */
    PageEntry *entries;
    Permissions permissions;
    bool checks_landing_pads;
    uint8_t window_of_sp;
} SavedPage;

/* Whether code without probes now depends only on its page and on the engine's settings. */
bool translation_is_plain(void);
bool client_has_probes(void);
/* Clears every byte of `probes`, and has the client fill them in. True if it wants any. */
bool ask_for_probes(const Instruction *instruction, Probes *probes);

/*
 * Invalidates each block that cannot be saved, and returns the pages of the rest in address order,
 * as an stb_ds array. `block_count` is about how many blocks they have.
 */
SavedPage *saved_pages_select(size_t *block_count);

/* Takes a mapping that has a copy of each page. The array must last until saved_pages_forget. */
void saved_pages_load(const SavedPage *pages, size_t count, uint8_t *copies);
/* Call before any use of the blocks or the page at this address. */
void saved_pages_check(GuestAddr address);
void saved_pages_forget(void);
