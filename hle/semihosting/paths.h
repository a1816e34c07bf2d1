/* Keeps a program's files below the current folder, or below one that --allow-folder names. */
#pragma once

#include "hle/semihosting/request.h"

/*
 * False, with a warning and EACCES, if the path leads anywhere else. A call that removes or renames
 * a link does not follow it.
 */
MUST_CHECK bool semihost_may_use(Semihost *semihost, const char *path, bool follows_last_link);
