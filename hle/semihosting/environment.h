/* The semihosting calls on what surrounds a program: time, arguments, memory, commands and exit. */
#pragma once

#include "hle/semihosting/state.h"

Handler semihost_clock, semihost_time, semihost_elapsed, semihost_tickfreq;
Handler semihost_errno, semihost_iserror, semihost_get_cmdline, semihost_heapinfo, semihost_system;
Handler semihost_exit, semihost_exit_extended;
