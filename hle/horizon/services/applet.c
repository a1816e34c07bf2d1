/* Plays the part of the keyboard, the error dialogue and other applets. */
#include "hle/horizon/services/applet.h"

#include "core/base/alloc.h"
#include "hle/horizon/output/output.h"
#include "hle/horizon/services/apt.h"
#include "hle/horizon/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    APPLET_KEYBOARD = 0x401,
    APPLET_MII_SELECTOR = 0x402,
    APPLET_ERROR = 0x406
};

typedef struct KeyboardState {
    uint32_t type, last_button, checks[4], filters, saving;
    uint16_t max_length;
    uint8_t looks[254];
    uint32_t inputs[6];
    int32_t result;
    uint32_t status_offset, learning_offset, text_offset;
    uint16_t text_length;
    uint32_t verdict; /* of the program's filter */
} KeyboardState;

_Static_assert(offsetof(KeyboardState, result) == 0x138, "as in libctru");

typedef struct ErrorState {
    uint8_t type, flags[3];
    uint32_t code;
    uint16_t screen, language;
    uint16_t text[1900];
    uint8_t buttons[3];
    int8_t result;
} ErrorState;

typedef struct Applet {
    uint32_t id;    /* 0 while none is open */
    bool filtering; /* the program is looking at the typed text */
    MemoryBlock *memory;
    uint32_t size;
    union {
        uint8_t bytes[MAX_PARAMETER_SIZE];
        KeyboardState keyboard;
        ErrorState error;
        uint32_t no_mii_selected;
    } state;
} Applet;

static void close_applet(Horizon *h, Applet *applet)
{
    apt_post(h, applet->id, APT_WAKE_UP_AFTER_EXIT, &applet->state, applet->size, NULL);
    object_release(h, applet->memory);
    *applet = (Applet){0};
}

static void show_error(Horizon *h, ErrorState *error)
{
    enum {
        SHOW_CODE,
        SHOW_TEXT,
        DISMISSED = 0,
        AGREED = 1
    };
    error->result = error->type > SHOW_TEXT ? AGREED : DISMISSED;
    if (error->type == SHOW_CODE) {
        Line line = {0};
        line_add(&line, "error code %u", error->code);
        output_write(h, CHANNEL_DEBUG, line.text, line.length);
    } else if (error->type == SHOW_TEXT) {
        char text[3 * COUNT_OF(error->text) + 1];
        utf16_to_utf8(error->text, COUNT_OF(error->text), text, sizeof text);
        output_write(h, CHANNEL_DEBUG, text, strlen(text));
    }
}

void applet_start(Horizon *h, const Thread *caller, uint32_t id, const Value *state,
                  MemoryBlock *memory)
{
    Applet *applet = STATE(h, applet);
    object_release(h, applet->memory);
    *applet = (Applet){.id = id, .memory = object_retain(memory)};
    applet->size = (uint32_t)buffer_read(h, state, &applet->state, sizeof applet->state);
    if (id == APPLET_ERROR)
        show_error(h, &applet->state.error);
    else if (id == APPLET_MII_SELECTOR)
        applet->state.no_mii_selected = true;
    else if (id != APPLET_KEYBOARD)
        findings_unimplemented(h->machine, caller->task->thread,
                               "applet 0x%x is not implemented, and closes at once", id);
}

void applet_run(Horizon *h)
{
    if (h->applet && h->applet->id && h->applet->id != APPLET_KEYBOARD)
        close_applet(h, h->applet);
}

bool keyboard_is_open(const Horizon *h)
{
    return h->applet && h->applet->id == APPLET_KEYBOARD;
}

bool applet_wants_text(const Horizon *h)
{
    return keyboard_is_open(h) && !h->applet->filtering;
}

bool applet_type(Horizon *h, const char *text)
{
    enum {
        FILTER_BY_PROGRAM = 1 << 5
    };
    /* By the number of buttons: the leftmost cancels, and the rightmost confirms. */
    static const int32_t results[][2] = {{0, 0}, {1, 2}, {3, 5}};
    if (!applet_wants_text(h))
        return false;
    Applet *applet = h->applet;
    KeyboardState *keyboard = &applet->state.keyboard;
    size_t capacity = (size_t)keyboard->max_length + 1;
    uint16_t *typed = alloc_zeroed(capacity, sizeof *typed);
    utf8_to_utf16(text ? text : "", typed, capacity);
    block_write(h, applet->memory, 0, typed, capacity * sizeof *typed);
    keyboard->text_offset = 0;
    for (keyboard->text_length = 0; typed[keyboard->text_length];)
        keyboard->text_length++;
    free(typed);
    keyboard->result = results[min_u64(keyboard->last_button, COUNT_OF(results) - 1)][text != NULL];

    applet->filtering = text && keyboard->filters & FILTER_BY_PROGRAM;
    if (applet->filtering)
        apt_post(h, applet->id, APT_MESSAGE, &applet->state, applet->size, NULL);
    else
        close_applet(h, applet);
    return true;
}

void applet_receive(Horizon *h, const Value *state)
{
    enum {
        VERDICT_CLOSE = 1,
        VERDICT_TRY_AGAIN,
        BANNED_INPUT = 30
    };
    Applet *applet = STATE(h, applet);
    KeyboardState reply = {0};
    if (!applet->filtering)
        return;
    applet->filtering = false;
    buffer_read(h, state, &reply, sizeof reply);
    if (reply.verdict == VERDICT_CLOSE)
        applet->state.keyboard.result = BANNED_INPUT;
    if (reply.verdict != VERDICT_TRY_AGAIN)
        close_applet(h, applet);
}
