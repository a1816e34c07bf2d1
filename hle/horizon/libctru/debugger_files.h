/*
 * GDB's File-I/O, which libctru sends as an empty debug string. It is served with no debugger:
 * the standard streams are ours, and paths lie on the SD card.
 */
#pragma once

#include "hle/horizon/kernel/thread.h"

/* Does nothing unless `address` holds such a request. */
void debugger_files_serve(Horizon *h, const Thread *caller, uint32_t address);
