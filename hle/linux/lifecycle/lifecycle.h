/* How threads and processes begin and end: clone, fork, execve and exit. */
#pragma once

#include "hle/linux/loader/loader.h"

/* exec.c */

/* Reads what the process kept across an exec of ours. */
void exec_inherit(Process *process, const char *state, Program *program);

/* fork.c */

/* At the end of a vfork child that did not exec: lets its parent go on. */
void vfork_release_parent(Process *process);
int64_t fork_process(Call *call);

/* threads.c */

Thread *thread_create(Process *process, int tid);
/* Frees our record of it, but leaves its task to the scheduler. */
void thread_free(Thread *thread);
/* Gives a new thread or process what clone's arguments ask for. */
void thread_apply_clone(Thread *thread, const Call *call);

/* thread_stack.c */

/* Declares the stack that `creator` has just given to `thread`. */
void thread_stack_declare(Thread *thread, Thread *creator);
/* Under `stack` and `fuzz`, makes room for a stack that has just overflowed. False otherwise. */
bool thread_stack_enlarge(Thread *thread, const Fault *fault);
/* Before other threads can learn that it has ended. */
void thread_stack_end(Thread *thread);

/* tracer.c */

void tracer_starting(Thread *tracer);
void tracer_ending(Thread *tracer, int status);
/* Before a thread runs. True, and it waits, if the tracer has stopped it. */
bool tracer_holds(Thread *thread);
/* Whether this wait4 is by the tracer or for it, so that tracer_wait must serve it. */
bool tracer_answers_wait(const Call *call);
int64_t tracer_wait(Call *call);

/* System calls */

Handler sys_execveat, sys_ptrace;
Handler sys_wait4, sys_waitid;
Handler sys_clone, sys_exit_group, sys_exit, sys_set_tid_address, sys_set_tls, sys_get_tls,
    sys_gettid, sys_sched_yield;
Handler sys_chroot, sys_pivot_root, sys_unshare, sys_setns;
