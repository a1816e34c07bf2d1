/* Takes the place of window.c in a build without SDL2. */
#include "frontend/sdl/window.h"

bool window_open(const char *title, Failure *failure)
{
    (void)title;
    return fail(failure, STATUS_OWN_FAILURE,
                "--window needs SDL2, which this build was made without");
}

void window_close(void)
{
}

void window_play(const int16_t *samples, size_t count)
{
    (void)samples, (void)count;
}

void window_exchange(WindowFrame *frame, ScreenshotSaver *save)
{
    (void)frame, (void)save;
}
