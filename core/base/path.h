/* Paths on the host. */
#pragma once

/* Taken from the working directory of this moment, with no link followed. To be freed. */
char *absolute_path(const char *path) __attribute__((returns_nonnull));
