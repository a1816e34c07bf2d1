/* Finds the row of a system call, converts its arguments and calls its handler. */
#pragma once

#include "hle/linux/base/syscall.h"

/* table.c */

void syscalls_index(Process *process);
/* NULL for a number that no Linux has. */
const Syscall *syscall_numbered(const Process *process, uint64_t number);
/* NULL also if its handler may change a register, a thread, a stack or a mapping. */
const Syscall *simple_syscall_numbered(const Process *process, uint64_t number);
/* Whether the call fails with ENOSYS, whatever its arguments. */
bool call_is_absent(const Call *call);

/* inputs.c */

/* For a call whose arguments have been widened, if any tool wants to know. */
void call_note_inputs(const Call *call);

/* dispatch.c */

void call_begin(Thread *thread, const Stop *stop);
/* Serves a simple call without ending the run, or does as much of it as it can. See `try_svc`. */
bool call_try_in_run(Thread *thread, const Stop *stop);
/* Calls the handler of a parked call again. */
void call_retry(Thread *thread);
/* These make the host call that the row names, with `call->host`. */
Handler call_forward, call_forward_waiting;
