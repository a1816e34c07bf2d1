/* What a console allows a program, and how faultline says that it has refused something. */
#pragma once

#include "hle/horizon/kernel/thread.h"

#define RESULT_NOT_AUTHORISED 0xd9001beaU

/* Adds a console-limit warning with the caller's call chain. `help` may be NULL. */
void console_refuses(const Thread *caller, const char *help, const char *format, ...)
    PRINTF_LIKE(3, 4);

uint64_t resource_limit(const Horizon *h, Resource resource);
uint64_t resource_use(Horizon *h, Resource resource);

/* Fails, and says who holds the others, if the program may not have one more. */
Result resource_check(const Thread *caller, Resource resource);

/* Makes an object for the program, with a handle. It counts against the limit until it is gone. */
Result object_create_for(const Thread *caller, const ObjectType *type, void **object,
                         Handle *handle);

/* Says that the handle table is full, and of what. */
void report_full_handle_table(const Thread *caller);

/* Fails, and says why, unless the program may start a thread on that core now. */
Result core_check(const Thread *caller, int core);

/* Says so if a thread that can still run has its stack in this range, which is being freed. */
void check_freed_stacks(const Thread *caller, uint32_t start, uint32_t size);

/* Ends the run if the fault is a store to VRAM, which a console maps read-only. */
bool vram_claims_fault(Thread *thread, const Fault *fault);
/* Warns, and maps plain memory, if the fault is at hardware registers that a console would map. */
bool registers_claim_fault(Thread *thread, const Fault *fault);
