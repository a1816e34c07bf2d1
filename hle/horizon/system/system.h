/* The 3DS as a guest system: all that the rest of faultline sees of it. */
#pragma once

#include "hle/run/run.h"

extern const GuestSystem horizon_system;
extern const Platform horizon_platform;
