/*
 * What the frontend does when a guest forks or replaces its program, so that one trace and one
 * report cover a guest and all of its child processes.
 */
#pragma once

#include "core/machine/machine.h"

typedef struct GuestCommand {
    const char *program; /* a host path */
    char *const *argv;   /* with argv[0]; ends with NULL */
    char *const *environment;
    const char *state; /* any text; the new run gets it as RunOptions.inherited_state */
} GuestCommand;

typedef struct ProcessHooks {
    void (*before_fork)(Machine *machine);
    void (*in_child)(Machine *machine);
    /* Replaces this host process by a faultline with the same options; or a negative errno. */
    int (*exec_guest)(Machine *machine, const GuestCommand *command);
    /* Writes out the trace and the findings so far, as a host program will take over. */
    void (*before_host_exec)(Machine *machine);
    /* Keeps hold of the files that faultline will need, as the guest is about to call chroot. */
    void (*before_root_change)(Machine *machine);
} ProcessHooks;
