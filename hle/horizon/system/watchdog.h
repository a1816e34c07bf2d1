/* Ends a run that can make no more progress. */
#pragma once

#include "hle/horizon/horizon.h"

void watchdog_start(Horizon *h);

/* Call as each frame begins. True if it has ended the run. */
bool watchdog_check_deadlock(Horizon *h, bool last_frame);
/* Call once the frame's input is known. */
void watchdog_check_stall(Horizon *h);

/* If a limit has ended the run, says what the program was waiting for. */
void watchdog_finish(Horizon *h);
