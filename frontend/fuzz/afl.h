/* Starting and stopping afl-fuzz. */
#pragma once

#include "frontend/cli/settings.h"
#include "frontend/fuzz/folder.h"

/* Fails unless there is one whose protocol and shared memory we know. */
bool afl_check(Failure *failure);

/* One instance, which ends with this process at the latest. */
pid_t afl_start(const Settings *settings, const Folder *folder, int results_fd, unsigned job);
void afl_stop(pid_t pid);

/* Always false: says why an instance has ended by itself. */
bool afl_failed(const Folder *folder, unsigned job, Failure *failure);
