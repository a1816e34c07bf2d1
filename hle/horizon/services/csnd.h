/* The older sound hardware's part in each frame. */
#pragma once

#include "hle/horizon/horizon.h"

/* Plays its channels until now. */
void csnd_catch_up(Horizon *h);
