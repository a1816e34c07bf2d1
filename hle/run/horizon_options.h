/* What the user can set for a 3DS guest, and what the frontend does for it. */
#pragma once

#include "core/base/failure.h"

enum {
    PICTURE_WIDTH = 400,
    PICTURE_HEIGHT = 480,
    SCREEN_HEIGHT = 240,
    BOTTOM_SCREEN_WIDTH = 320,
    BOTTOM_SCREEN_LEFT = (PICTURE_WIDTH - BOTTOM_SCREEN_WIDTH) / 2,
    CIRCLE_PAD_RANGE = 156,
    SOUND_RATE = 32728, /* samples a second */
};

/* Both screens, the bottom one centred under the top one. */
typedef struct Picture {
    uint8_t rgb[PICTURE_HEIGHT][PICTURE_WIDTH][3];
} Picture;

typedef struct PictureRegion {
    uint32_t x, y, width, height;
} PictureRegion;

#define BOTH_SCREENS ((PictureRegion){0, 0, PICTURE_WIDTH, PICTURE_HEIGHT})
#define TOP_SCREEN ((PictureRegion){0, 0, PICTURE_WIDTH, SCREEN_HEIGHT})
#define BOTTOM_SCREEN                                                                              \
    ((PictureRegion){BOTTOM_SCREEN_LEFT, SCREEN_HEIGHT, BOTTOM_SCREEN_WIDTH, SCREEN_HEIGHT})

/* In the order of their bits. */
typedef enum Button {
    BUTTON_A,
    BUTTON_B,
    BUTTON_SELECT,
    BUTTON_START,
    BUTTON_RIGHT,
    BUTTON_LEFT,
    BUTTON_UP,
    BUTTON_DOWN,
    BUTTON_R,
    BUTTON_L,
    BUTTON_X,
    BUTTON_Y,
    BUTTON_ZL = 14, /* these two are on a New 3DS only */
    BUTTON_ZR,
    BUTTON_COUNT,
} Button;

typedef struct Controls {
    uint32_t buttons;
    int16_t circle_x, circle_y; /* right and up are positive */
    int16_t stick_x, stick_y;   /* a New 3DS's C stick */
    bool touching;
    uint16_t touch_x, touch_y;
} Controls;

/* One frame's exchange with a window. */
typedef struct WindowFrame {
    uint64_t number;
    const Picture *picture;
    bool wants_text; /* the software keyboard is open */

    Controls controls;
    const char *text; /* once the user has confirmed it */
    bool text_cancelled;
    const char *screenshot; /* the file, if the user has saved this picture */
    bool closed;
} WindowFrame;

typedef enum GuestStream {
    GUEST_STDOUT,
    GUEST_STDERR,
    GUEST_MESSAGE, /* whole lines for the user: a debug string, or an error dialogue */
} GuestStream;

/* Any of the callbacks may be NULL. */
typedef struct HorizonFrontend {
    void *context;
    bool stdout_is_terminal; /* so that console text keeps its escapes */
    bool may_buffer_stdout;  /* no debugger has to show it at its exact moment */
    void (*write)(void *context, GuestStream stream, const char *text, size_t size);
    /* Advice for the user that is no finding about the program. */
    void (*hint)(void *context, const char *text);
    void (*save_picture)(void *context, const char *path, const Picture *picture,
                         PictureRegion region);
    /*
     * Fills `picture` from its top left corner. With this, `save_picture` and `hint` are there too.
     */
    bool (*load_picture)(void *context, const char *path, Picture *picture, PictureRegion *size,
                         Failure *failure);
    /* For the page of --html. */
    void (*keep_picture)(void *context, const char *caption, const Picture *picture,
                         PictureRegion region);
    /* One line of --save-script. */
    void (*add_to_script)(void *context, const char *line);
    /* Called at every vertical blank, which it paces. */
    void (*show_frame)(void *context, WindowFrame *frame);
    /* `count` pairs of left and right. Together they cover the whole run, silences too. */
    void (*play_sound)(void *context, const int16_t *samples, size_t count);
} HorizonFrontend;

typedef enum ConsoleModel {
    MODEL_OLD,
    MODEL_NEW,
} ConsoleModel;

typedef enum NetworkReach {
    NETWORK_OFF,
    NETWORK_LOOPBACK,
    NETWORK_HOST,
} NetworkReach;

typedef struct HorizonOptions {
    ConsoleModel model;
    NetworkReach network;
    uint64_t frames;          /* 0 for no limit */
    uint64_t frame_budget_ns; /* 0 for none */
    const char **presses;     /* "KEY@FRAME"; an stb_ds array */
    const char *script;
    const char *sdmc;
    const char *romfs;
    const char *screenshot;
    bool updates_screens;
    bool keeps_heaps_at_exit; /* as putting them back would be most of a reset's work */
    HorizonFrontend frontend;
} HorizonOptions;
