/* Linux as a guest system: all that the rest of faultline sees of it. */
#pragma once

#include "hle/run/run.h"

extern const GuestSystem linux_system;
extern const Platform linux_platform;
