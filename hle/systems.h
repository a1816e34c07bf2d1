/* The guest systems, and starting a program on the one that it is for. */
#pragma once

#include "hle/horizon/system/system.h"
#include "hle/linux/system.h"
#include "hle/run/run.h"
#include "hle/semihosting/system.h"

/* Each system's description; ends with NULL. */
extern const Platform *const platforms[];

/* Loads the program, ready for its first instruction. `options` must outlive the run. */
Run *run_start(const RunOptions *options, Failure *failure);
