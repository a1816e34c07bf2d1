/* --dictionary: the user's keywords, made ready for AFL++. */
#pragma once

#include "core/base/failure.h"

/* In the output folder. */
#define DICTIONARY_NAME "afl/.dictionary"

/*
 * Sets `*keywords` to the file's text as AFL++ wants it, to be freed. It stays as it is if `path`
 * is NULL or a folder, which AFL++ reads as one keyword to a file.
 */
bool dictionary_load(const char *path, char **keywords, Failure *failure);
