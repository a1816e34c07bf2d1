/* Finds or makes the code for a key, and patches jumps to go straight there. */
#pragma once

#include "core/engine/x86/runtime.h"

void links_start(void);

/* The code for a key if it was linked lately, or NULL. */
const uint8_t *link_cached(CodeKey key);

/* Each is NULL, with the run's stop set, if the code cannot be fetched. */
const Block *link_key(CodeKey key);
const Block *link_exit(Exit *exit);
/* Never a trace. */
Block *link_plain(CodeKey key);

/* The exit to `key` that ends the hot code, so that its target can start in its place; or NULL. */
Exit *last_exit_to(CodeKey key);
/* Emits `ir` as a trace that replaces its first block. `from` is such an exit, not yet linked. */
bool link_trace(Block *block, Exit *from);
