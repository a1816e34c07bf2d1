/* Numbers as people type them. Each is false for anything else, or for too large a value. */
#pragma once

#include "core/base/base.h"

/* 32768, 0x8000, 32K, 32KiB or 32KB, which are all the same; M and G likewise. */
bool parse_size(const char *text, uint64_t *bytes);

/* Decimal, or hexadecimal after 0x. */
bool parse_count(const char *text, uint64_t *count);

/* 30, 0.5, 30s, 250ms, 10m or 1h. */
bool parse_seconds(const char *text, uint64_t *nanoseconds);
