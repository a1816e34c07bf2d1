/*
 * What libctru does without telling the kernel: where it puts stacks, what its console prints
 * and with what status it exits. Breakpoints on its functions show these, in stripped files too.
 */
#pragma once

#include "hle/horizon/formats/image.h"
#include "hle/horizon/kernel/thread.h"

/* Call once the image is mapped and has its symbols. Applies --stack-size. */
void runtime_attach(Horizon *h, const Image *image);
/* If not, the stack that the program starts on is its main stack. */
bool runtime_makes_main_stack(const Horizon *h);

void runtime_breakpoint(Horizon *h, Thread *thread, uint32_t address);
void runtime_declare_thread_stack(Horizon *h, Thread *thread, const Thread *creator);

/* Ends the run as a crash. */
void runtime_abort(Thread *thread, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * Ends the run as a crash if a Rust panic, or a fault that an exception handler took, would
 * otherwise go unnoticed. `cut_short` says that the
 * program has had no chance to give its own status.
 */
void runtime_check_hidden_crash(Horizon *h, bool cut_short);
