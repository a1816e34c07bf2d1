/* The window of --window. SDL2 is loaded only when it opens. */
#pragma once

#include "core/base/failure.h"
#include "hle/run/horizon_options.h"

bool window_open(const char *title, Failure *failure);
/* Does nothing unless it is open, as does the next. */
void window_close(void);

/* Queues `count` pairs of left and right, if there is a window and a device to play them. */
void window_play(const int16_t *samples, size_t count);

/* Saves the frame's picture, and returns the file's name. */
typedef const char *ScreenshotSaver(const WindowFrame *frame);

/*
 * Shows the picture, waits until its frame is due or a pause ends, and fills in the user's input.
 */
void window_exchange(WindowFrame *frame, ScreenshotSaver *save);
