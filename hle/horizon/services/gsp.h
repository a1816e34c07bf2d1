/* The graphics service's part in each frame. */
#pragma once

#include "hle/horizon/horizon.h"

/* Shows the framebuffers that the program has presented. */
void gsp_swap_buffers(Horizon *h);
void gsp_vertical_blank(Horizon *h);
