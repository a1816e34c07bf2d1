/*
 * faultline as an interpreter that is registered with binfmt_misc. Each program that the guest
 * starts then gets a run of its own, which reads FAULTLINE_OPTIONS anew and reports at once.
 */
#pragma once

#include "frontend/cli/settings.h"

/* Call first. If the kernel has made the arguments, returns the command that they stand for. */
char **binfmt_start(int *argc, char **argv, Settings *settings);
bool binfmt_is_interpreter(void);

/*
 * Whether the command must join this run after all. It must if a run of its own would write the
 * same file as this one, since each would replace what the other had written.
 */
bool binfmt_shares_outputs(const Settings *settings, const GuestCommand *command, bool is_child);

/* Returns an errno. `exec_state_fd` is from children_exec, or -1 for a run of its own. */
int binfmt_exec(const GuestCommand *command, int exec_state_fd);
