/* What a process can ask about itself: its identity, its limits and the cores that it runs on. */
#pragma once

#include "hle/linux/base/state.h"

#include <stdio.h>
#include <sys/utsname.h>

/* cores.c */

/* Copies the mask. With NULL the thread has the host's. */
void cores_set(Thread *thread, const uint8_t *mask);
/* For the thread that is left after a fork or an exec. */
void cores_apply_to_host(const Thread *thread);

/* identity.c */

void thread_set_name(Thread *thread, const char *name);
struct utsname system_names(Process *process);
/* How many random bytes it wrote, or -EFAULT. */
int64_t fill_with_entropy(Process *process, GuestAddr address, uint64_t size);

/* cpu_info.c */

/* AT_HWCAP is `word` 0, and AT_HWCAP2 is 1. */
uint64_t cpu_hwcap(const Process *process, unsigned word);
const char *cpu_platform(const Process *process);
const char *cpu_machine_name(const Process *process);
void cpu_write_info(Process *process, FILE *out);

/* System calls */

Handler sys_sched_getaffinity, sys_sched_setaffinity, sys_getcpu;
Handler sys_getpid, sys_getppid, sys_getpgid, sys_getsid, sys_setsid, sys_getgroups, sys_setgroups,
    sys_capget, sys_capset, sys_uname, sys_sysinfo, sys_getrandom, sys_personality, sys_prctl;
Handler sys_prlimit, sys_getrlimit, sys_setrlimit;
