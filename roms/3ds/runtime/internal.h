/* What the parts of the runtime share. */
#pragma once

#include "roms/3ds/runtime/ctr.h"

extern u8 *heap_next, *heap_end;
extern Handle arbiter;

extern const u8 __tdata_lma[], __tdata_lma_end[];
extern u8 __tls_start[], __tls_end[];
extern const u32 __tdata_align;

void thread_variables_init(Thread thread, void *thread_pointer);

/* Ends the program with svcBreak if `result` is a failure. */
void require(Result result);

/* Sleeps until another thread sets the flag, and clears it again. */
void flag_take(volatile int *flag);
void flag_set(volatile int *flag);
