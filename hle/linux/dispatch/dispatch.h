/* Finds the row of a system call, converts its arguments and calls its handler. */
#pragma once

#include "hle/linux/base/syscall.h"

/* table.c */

void syscalls_index(Process *process);
/* NULL for a number that no Linux has. */
const Syscall *syscall_numbered(const Process *process, uint64_t number);
/* Whether its handler changes no register, thread, stack or mapping. */
bool syscall_is_simple(const Process *process, uint64_t number);
/* Whether the call fails with ENOSYS, whatever its arguments. */
bool call_is_absent(const Call *call);

/* inputs.c */

/* For a call whose arguments have been widened, if any tool wants to know. */
void call_note_inputs(const Call *call);

/* dispatch.c */

void call_begin(Thread *thread, const Stop *stop);
/* These two serve a call without ending the run. After a false try, call_begin does the rest. */
bool call_is_simple(const Thread *thread, const Stop *stop);
bool call_try_in_run(Thread *thread, const Stop *stop);
/* Calls the handler of a parked call again. */
void call_retry(Thread *thread);
/* These make the host call that the row names, with `call->host`. */
Handler call_forward, call_forward_waiting;
