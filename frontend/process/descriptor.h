/* Reading and writing descriptors in a process whose signals and streams a guest shares. */
#pragma once

#include "core/base/base.h"

/* Returns 0 or an errno. A closed pipe or a size limit raises no signal. */
int write_whole(int fd, const void *data, size_t size);

/* Appends up to `limit` bytes to an stb_ds array. Returns 0 or an errno. */
int read_bytes(int fd, size_t limit, uint8_t **bytes);

/* A duplicate that the guest cannot see, or -1. */
int hidden_copy(int fd);

/*
 * A guest that leaks descriptors would leave none for reading symbols or writing its report. The
 * second frees the one that the first keeps back, and lifts the soft limit, if none is left.
 */
void keep_spare_descriptor(void);
void ensure_free_descriptor(void);
