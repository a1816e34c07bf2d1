/* What the user can set for a Linux guest. */
#pragma once

typedef struct LinuxOptions {
    char *const *environment;         /* ends with NULL */
    const char *argv0;                /* or NULL for the program's path */
    const char *sysroot;              /* or NULL */
    const char *release;              /* of the kernel, or NULL for the host's */
    unsigned page_size, address_bits; /* each 0 for the board's own, or else the default */
} LinuxOptions;
