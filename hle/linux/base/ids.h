/* Process and thread ids as the guest sees them. */
#pragma once

#include "hle/linux/base/state.h"

enum {
    /* Linux's ids are all below this, so those that we make up name no other process. */
    PID_LIMIT = 1 << 22,
    SEEDED_PID = PID_LIMIT,
    SEEDED_PARENT_PID = PID_LIMIT + 1,
};

int pid_to_host(Process *process, int pid);
int pid_from_host(const Process *process, int pid);
Thread *thread_with_id(const Process *process, int64_t tid);
void thread_change_id(Thread *thread, int tid);

static inline int process_id(const Process *process)
{
    return pid_from_host(process, process->host_pid);
}
