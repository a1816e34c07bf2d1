/*
 * --check cache: remembers which bytes the program has written and not flushed from the data cache.
 * The guest system says which memory matters, tells of each flush, and asks before a device reads.
 * It also starts stale_code_tool, which does the same for code.
 */
#pragma once

#include "core/machine/tool.h"

extern const ToolType cache_tool;

/* Only writes to this range are followed. */
void cache_follow(Tool *tool, GuestAddr start, GuestAddr end);
void cache_flush(Tool *tool, GuestAddr address, uint64_t size);

typedef struct Unflushed {
    uint64_t bytes; /* 0 if there are none */
    GuestAddr first;
    GuestAddr writer; /* the instruction that made the first one's line dirty */
} Unflushed;

Unflushed cache_find_unflushed(Tool *tool, GuestAddr address, uint64_t size);
