/* Asks the host which pages of private memory have been used. The others hold zeroes. */
#pragma once

#include "core/base/base.h"

enum {
    PAGE_MAP_LENGTH = 4096
};

/*
 * For up to PAGE_MAP_LENGTH of the host's pages, from the one that holds `start`. If the host does
 * not say, they count as used.
 */
void page_map_read(const void *start, size_t pages, bool *is_used);
