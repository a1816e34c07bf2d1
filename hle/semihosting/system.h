/* Bare-metal programs that reach the host through semihosting, as a guest system. */
#pragma once

#include "hle/run/run.h"

extern const GuestSystem semihosting_system;
extern const Platform semihosting_platform;
