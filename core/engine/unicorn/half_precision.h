/* The floating-point modes and exceptions of half precision in 32-bit code. */
#pragma once

#include "core/engine/unicorn/internals.h"

/* A copy of FPSCR's modes. NEON always rounds to nearest and gives the default NaN. */
float_status half_precision_status(bool for_neon);
/* Adds the exceptions that such a copy has gathered to FPSCR. */
void half_precision_keep_exceptions(float_status *status);
