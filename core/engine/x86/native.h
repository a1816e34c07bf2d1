/* Our own code generator, on the hosts that have one. */
#pragma once

#include "core/engine/shared/state.h"

#include <ucontext.h>

#ifdef __x86_64__

/* False if this host or this guest memory cannot use it. */
bool native_start(void);
void native_end(void);
/* `one_block` runs a plain block, which may fit in a budget that a trace does not. */
RunResult native_run(bool one_block);
/* Gives instructions that have faulted too often another chance. */
void native_clear_fault_history(void);
bool native_takes_host_fault(const siginfo_t *info, ucontext_t *context);
uintptr_t native_default_host_return(void);
/* These do the work of the engine's functions of the same names. */
uint64_t native_sync_arguments(void);
void native_set_argument(unsigned number, uint64_t value);

#else

static inline bool native_start(void)
{
    return false;
}

#define native_end() ((void)0)
#define native_run(one_block) RUN_REFUSED
#define native_clear_fault_history() ((void)0)
#define native_takes_host_fault(info, context) false
#define native_default_host_return() 0
#define native_sync_arguments() 0
#define native_set_argument(number, value) ((void)0)

#endif
