/* The guest's resource limits. */
#pragma once

#include "hle/linux/base/state.h"

#define DEFAULT_STACK_SIZE (8ULL << 20)
#define UNLIMITED UINT64_MAX

Limit limit_get(Process *process, int resource);
/* 0 or a negative errno. */
int limit_set(Process *process, int resource, Limit limit);
uint64_t limit_main_stack_size(Process *process);
/* Gives the host process its own limits back, so that we can read symbols and write reports. */
void limits_restore_host(Process *process);
/* Puts the guest's limits on the host process; for a host program, `all` of them. */
void limits_apply_to_host(Process *process, bool all);
