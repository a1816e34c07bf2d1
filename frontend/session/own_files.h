/*
 * Keeps faultline's own executable and its output files within reach when the guest calls chroot.
 */
#pragma once

#include "frontend/cli/settings.h"

bool is_static_build(void);

/* Call at the start, unless the kernel has started faultline as an interpreter. */
void own_files_start(void);
/* A child process writes no output files, so it passes NULL for the settings. */
void own_files_before_root_change(Settings *settings, Machine *machine);

/* Replaces this process by a new faultline, or returns an errno. */
int own_files_exec(const char *const *argv, char *const *environment);

/*
 * A hidden descriptor of the root in which the outputs' paths were settled, or -1 if still there.
 */
int own_files_first_root(void);
void own_files_adopt_first_root(int fd);
void own_files_close_first_root(void);

/* Call these around any use of an output's path. */
void own_files_enter_first_root(void);
void own_files_leave_first_root(void);
