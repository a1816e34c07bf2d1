/* Shows what arrives from the controls and from applets. */
#include "roms/3ds/check.h"

#include <malloc.h>

/* Until START. An argument is a number of frames to spend loading first. */
DEFINE_PART(controls)
{
    gfxInitDefault();
    consoleInit();
    int frame = 0;
    for (; *arguments && frame < strtol(*arguments, NULL, 0); frame++)
        gspWaitForVBlank();
    puts("ready");
    for (Pad before = {0}; !(before.held & KEY_START);) {
        gspWaitForVBlank();
        frame++;
        Pad pad = pad_scan();
        if (pad.held != before.held)
            printf("%d: keys %lx circle %d,%d\n", frame, (unsigned long)pad.held, pad.circle_x,
                   pad.circle_y);
        if (pad.touched && !before.touched)
            printf("%d: touch %d,%d\n", frame, pad.touch_x, pad.touch_y);
        before = pad;
    }
}

typedef struct Keyboard {
    u32 type, last_button, checks[4], filters, saving;
    u16 max_length;
    u32 unused[69];
    int result;
    u32 offsets[3];
    u16 length;
    u32 verdict, rest[172];
} Keyboard;

static u16 *typed;

static void refuse_x(void *state)
{
    ((Keyboard *)state)->verdict = typed[0] == 'x' ? 2 : 0;
}

DEFINE_PART(keyboard)
{
    static Keyboard state = {.last_button = 1, .filters = 1 << 5, .max_length = 6};
    typed = memalign(4096, 4096);
    Handle memory = SVC_VALUE(SVC_CREATE_MEMORY_BLOCK, READ_WRITE, (u32)typed, 4096, READ_WRITE);
    applet_run(APPLET_KEYBOARD, &state, sizeof state, memory, refuse_x);
    printf("button %d:", state.result);
    for (u16 i = 0; i < state.length; i++)
        printf(" %x", typed[i]);
    puts("");
}

DEFINE_PART(error_dialogue)
{
    static struct {
        u32 type, code, screen;
        u16 text[1900];
        int8_t buttons[3], result;
    } state = {1, .text = u"Caf\u00e9 \x1b[2Jclosed", .result = -1};
    applet_run(APPLET_ERROR, &state, sizeof state, 0, NULL);
    OK(state.result);
}

RUN_PARTS(PART(controls), PART(keyboard), PART(error_dialogue))
