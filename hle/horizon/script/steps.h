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
    STEP_SCREENSHOT,
    STEP_QUIT,
} StepKind;

typedef struct Step {
    StepKind kind;
    unsigned line;
    uint64_t frames;
    Controls controls;
    const char *text;
    bool met; /* its text has appeared */
} Step;

typedef struct Steps {
    Step *list; /* in the arena */
    size_t count;
} Steps;

/* Changes `text`, to which the steps then point. `name` is for messages. */
MUST_CHECK bool steps_parse_script(Arena *arena, const char *name, char *text, size_t size,
                                   Steps *steps, Failure *failure);
/* Each of the form KEY@FRAME, in any order. */
MUST_CHECK bool steps_parse_presses(Arena *arena, const char *const *presses, size_t count,
                                    Steps *steps, Failure *failure);
