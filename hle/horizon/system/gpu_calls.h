/*
 * Mistakes that libctru and citro3d swallow before the GPU sees them. Breakpoints on their
 * functions show these, in programs that have symbols.
 */
#pragma once

#include "hle/horizon/kernel/thread.h"

void gpu_calls_attach(Horizon *h);
void gpu_calls_breakpoint(Horizon *h, const Thread *thread, uint32_t address);

/* Rewords the finding of a call to svcBreak, if one of those libraries made it. */
void gpu_calls_explain_break(Horizon *h, const Thread *thread);
