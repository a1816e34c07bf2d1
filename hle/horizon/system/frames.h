/* The vertical blank, 60 times a second, which drives the screens, the input and the script. */
#pragma once

#include "hle/horizon/horizon.h"

void frames_start(Horizon *h);
