/* Linux as a guest system: all that the rest of faultline sees of it. */
#pragma once

#include "hle/run/run.h"

/* Fills in the page size and the address bits, from the options or else from the target's board. */
void linux_choose_kernel(const LinuxOptions *options, Target *target);

extern const GuestSystem linux_system;
extern const Platform linux_platform;
