/* Library applets: the software keyboard, which a script or the window types on, and others. */
#pragma once

#include "hle/horizon/kernel/ipc.h"
#include "hle/horizon/kernel/memory.h"

/* `memory` may be NULL. */
void applet_start(Horizon *h, const Thread *caller, uint32_t id, const Value *state,
                  MemoryBlock *memory);
/* Closes the applet that is open, unless it needs the user. */
void applet_run(Horizon *h);
/* A message from the program to the applet that is open. */
void applet_receive(Horizon *h, const Value *state);

bool keyboard_is_open(const Horizon *h);
bool applet_wants_text(const Horizon *h);
/* Confirms `text`, or cancels if it is NULL. False unless the keyboard wants text. */
bool applet_type(Horizon *h, const char *text);
