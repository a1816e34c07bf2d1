/* The graphics service's part in each frame. */
#pragma once

#include "hle/horizon/horizon.h"

/* Shows the framebuffers that the program has presented. */
void gsp_swap_buffers(Horizon *h);
void gsp_vertical_blank(Horizon *h);

/* Reports it if a command in flight reads the buffer that `thread` is about to free. */
void gsp_check_free(Horizon *h, const GuestThread *thread, uint32_t address);
