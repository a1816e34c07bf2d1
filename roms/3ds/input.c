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

/* In libctru's order: the applet starts, then gets the screens, and then the program waits. */
DEFINE_PART(system_applet)
{
    const u32 browser = 0x114, application = 0x300, screens[8] = {0};
    OK(request(apt_session, 0x1f, WORDS(browser, 0),
               WORDS(SHARED_HANDLE(0), STATIC_BUFFER(NULL, 0))));
    OK(request(apt_session, 0x0c, WORDS(application, browser, 16, sizeof screens),
               WORDS(SHARED_HANDLE(0), STATIC_BUFFER(screens, sizeof screens))));
    OK(request(apt_session, 0x0d, WORDS(application, 0), WORDS()));
    EQUAL(reply_word(3), 3);
    OK(request(apt_session, 0x43, WORDS(application), WORDS()));
    OK(request(apt_session, 0x0d, WORDS(application, 0), WORDS()));
    EQUAL(reply_word(3), 10);
}

DEFINE_PART(stick)
{
    OK(request(service_open("ir:rst"), 1, WORDS(), WORDS()));
    OK(svcWaitSynchronization(reply_word(4), 20 * MILLISECOND));
}

RUN_PARTS(PART(controls), PART(keyboard), PART(error_dialogue), PART(system_applet), PART(stick))
