/* Text that a program draws with citro2d. Breakpoints on its functions show it, given symbols. */
#pragma once

#include "hle/horizon/kernel/thread.h"

typedef void TextListener(Horizon *h, const char *text, size_t size);

/* Call once the program has its symbols. */
void drawn_text_listen(Horizon *h, TextListener *listener);
void drawn_text_breakpoint(Horizon *h, const Thread *thread, uint32_t address);
