/* Turns each change of the controls into steps. */
#include "hle/horizon/script/saved_script.h"

#include "core/base/alloc.h"
#include "hle/horizon/script/steps.h"
#include "hle/horizon/text.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct SavedScript {
    Controls controls;
    uint64_t frame; /* of the last step */
} SavedScript;

static PRINTF_LIKE(2, 3) void add_line(Horizon *h, const char *format, ...)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    if (STATE(h, saved_script)->frame != h->frame) {
        h->saved_script->frame = h->frame;
        add_line(h, "at %" PRIu64, h->frame);
    }
    va_list arguments;
    va_start(arguments, format);
    char *line = alloc_vprintf(format, arguments);
    va_end(arguments);
    frontend->add_to_script(frontend->context, line);
    free(line);
}

void saved_script_add_step(Horizon *h, const char *command, const char *text)
{
    if (!h->options->frontend.add_to_script)
        return;
    if (text)
        add_line(h, "%s \"%s\"", command, text);
    else
        add_line(h, "%s", command);
}

static void add_buttons(Horizon *h, const char *command, uint32_t buttons)
{
    Line names = {0};
    for (Button button = 0; button < BUTTON_COUNT; button++) {
        if (buttons >> button & 1)
            line_add(&names, "%s%s", names.text[0] ? "+" : "", button_names[button]);
    }
    if (buttons)
        add_line(h, "%s %s", command, names.text);
}

void saved_script_add_controls(Horizon *h, const Controls *now)
{
    if (!h->options->frontend.add_to_script)
        return;
    const Controls before = STATE(h, saved_script)->controls;
    add_buttons(h, "release", before.buttons & ~now->buttons);
    add_buttons(h, "hold", now->buttons & ~before.buttons);
    if (now->circle_x != before.circle_x || now->circle_y != before.circle_y)
        add_line(h, "circle %d %d", now->circle_x, now->circle_y);
    if (now->stick_x != before.stick_x || now->stick_y != before.stick_y)
        add_line(h, "cstick %d %d", now->stick_x, now->stick_y);
    if (now->touching &&
        (!before.touching || now->touch_x != before.touch_x || now->touch_y != before.touch_y))
        add_line(h, "drag %u %u", now->touch_x, now->touch_y);
    if (before.touching && !now->touching)
        add_line(h, "lift");
    h->saved_script->controls = *now;
}
