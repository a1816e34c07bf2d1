/* Unicorn's own code generator, with its TLB over our address space. It works on any host. */
#pragma once

#include "core/engine/shared/state.h"

#include <ucontext.h>

/* Runs one instruction if `single`, and otherwise as far as it can. */
RunResult portable_run(bool single);
void portable_end(void);
/* Of its own blocks only. */
void portable_invalidate_all(void);

/* Does not return if a portable block has touched a page that is past the end of its file. */
void portable_take_host_fault(const ucontext_t *context);

void portable_flush_tlb(GuestAddr start, GuestAddr end);

/* For code that a portable block has called, with its return address. */
void portable_called_from(uintptr_t caller);
AccessForm portable_access_form(void);
/* Abandons the current instruction, and stops the run with this fault there. */
_Noreturn void portable_raise(Fault *fault);

void tlb_start(void);
void tlb_end(void);
