/* Whether faultline runs a set-user-ID program for a user who lacks that program's rights. */
#pragma once

#include <stdbool.h>
#include <sys/auxv.h>

/*
 * The user then chooses the environment, the folder and the program's path. So faultline must open
 * no file because of those, and must show nothing of the program's memory.
 */
static inline bool has_raised_rights(void)
{
    return getauxval(AT_SECURE) != 0;
}
