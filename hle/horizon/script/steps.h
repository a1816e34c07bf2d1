/* The steps of --script and --press, and how they are written. */
#pragma once

#include "hle/horizon/horizon.h"

typedef enum StepKind {
    STEP_WAIT,     /* frames */
    STEP_AT,       /* frames, counted from the start */
    STEP_WAIT_FOR, /* text */
    STEP_PRESS,    /* controls, for so many frames */
    STEP_HOLD,     /* controls */
    STEP_RELEASE,  /* controls */
    STEP_CIRCLE,   /* controls */
    STEP_STICK,    /* controls */
    STEP_HOME,     /* frames */
    STEP_SLEEP,
    STEP_CLOSE,
    STEP_KEYBOARD, /* text, or none to cancel */
    STEP_EXPECT,   /* text */
    STEP_DRAG,     /* controls; not touching, to lift the stylus */
    STEP_SCREENSHOT,
    STEP_EXPECT_SCREEN, /* text is the file; screen */
    STEP_WAIT_FOR_SCREEN,
    STEP_QUIT,
} StepKind;

/* How closely the screens must match a picture. */
typedef struct ScreenCheck {
    PictureRegion region; /* of width 0 for all that the picture shows */
    unsigned tolerance;   /* how far a channel may be out before its pixel differs */
    double allowed;       /* how many pixels may differ */
    bool allows_percent;
} ScreenCheck;

typedef struct Step {
    StepKind kind;
    unsigned line;
    uint64_t frames;
    Controls controls;
    const char *text;
    ScreenCheck screen;
    uint64_t deadline; /* frames that a wait may take, or 0 for no limit */
    bool met;          /* its text has appeared */
} Step;

typedef struct Steps {
    Step *list; /* in the arena */
    size_t count;
} Steps;

/* NULL where there is no such button. */
extern const char *const button_names[BUTTON_COUNT];

/* Changes `text`, to which the steps then point. `name` is for messages. */
MUST_CHECK bool steps_parse_script(Arena *arena, const char *name, char *text, size_t size,
                                   Steps *steps, Failure *failure);
/* Each of the form KEY@FRAME, in any order. */
MUST_CHECK bool steps_parse_presses(Arena *arena, const char *const *presses, size_t count,
                                    Steps *steps, Failure *failure);
