/* Parses scripts and --press. */
#include "hle/horizon/script/steps.h"

#include "core/base/text_file.h"
#include "hle/horizon/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"
#define SCREEN_ARGUMENTS                                                                           \
    "a PNG file, and then any of `tolerance N` (to 255), `allow N` or `allow N%`, and `top`, "     \
    "`bottom` or `region X Y WIDTH HEIGHT` (within 400 by 480)"
#define BUTTON_LIST "A, B, X, Y, L, R, START, SELECT, UP, DOWN, LEFT, RIGHT, ZL or ZR"

const char *const button_names[BUTTON_COUNT] = {
    "A", "B", "SELECT",           "START", "RIGHT", "LEFT", "UP", "DOWN", "R", "L",
    "X", "Y", [BUTTON_ZL] = "ZL", "ZR",
};

/* Takes libctru's names too, such as KEY_DUP. BUTTON_COUNT if there is none. */
static Button button_named(const char *name)
{
    if (strncasecmp(name, "KEY_", 4) == 0)
        name += 4;
    for (Button button = 0; button < BUTTON_COUNT; button++) {
        if (!button_names[button])
            continue;
        bool is_direction = button >= BUTTON_RIGHT && button <= BUTTON_DOWN;
        if (strcasecmp(name, button_names[button]) == 0 ||
            (is_direction && strncasecmp(name, "D", 1) == 0 &&
             strcasecmp(name + 1, button_names[button]) == 0))
            return button;
    }
    return BUTTON_COUNT;
}

static bool parse_buttons(char *names, uint32_t *buttons)
{
    if (!names)
        return false;
    for (const char *name; (name = strsep(&names, "+"));) {
        Button button = button_named(name);
        if (button == BUTTON_COUNT)
            return false;
        *buttons |= 1U << button;
    }
    return true;
}

static char *next_word(char **rest)
{
    *rest += strspn(*rest, BLANKS);
    if (**rest == '\0' || **rest == '#')
        return NULL;
    char *word = *rest;
    *rest += strcspn(word, BLANKS);
    if (**rest)
        *(*rest)++ = '\0';
    return word;
}

static bool parse_number(const char *word, long low, long high, long *number)
{
    char *end = NULL;
    errno = 0;
    *number = word ? strtol(word, &end, 10) : 0;
    return word && end != word && !*end && !errno && *number >= low && *number <= high;
}

static bool parse_frames(const char *word, long least, Step *step)
{
    long frames;
    bool valid = parse_number(word, least, INT32_MAX, &frames);
    step->frames = (uint64_t)frames;
    return valid;
}

/* Each of these reads one command's arguments. */

static bool read_nothing(char *rest, Step *step)
{
    (void)step;
    return !next_word(&rest);
}

static bool read_frames(char *rest, Step *step)
{
    return parse_frames(next_word(&rest), 0, step) && !next_word(&rest);
}

static bool read_duration(char *rest, Step *step)
{
    const char *word = next_word(&rest);
    return parse_frames(word ? word : "1", 1, step) && !next_word(&rest);
}

static bool read_buttons(char *rest, Step *step)
{
    return parse_buttons(next_word(&rest), &step->controls.buttons) && !next_word(&rest);
}

static bool read_press(char *rest, Step *step)
{
    return parse_buttons(next_word(&rest), &step->controls.buttons) && read_duration(rest, step);
}

static bool read_touch(char *rest, Step *step)
{
    long x = 0;
    long y = 0;
    bool valid = parse_number(next_word(&rest), 0, BOTTOM_SCREEN_WIDTH - 1, &x) &&
                 parse_number(next_word(&rest), 0, SCREEN_HEIGHT - 1, &y);
    step->controls = (Controls){.touching = true, .touch_x = x, .touch_y = y};
    return valid && read_duration(rest, step);
}

static bool read_circle(char *rest, Step *step)
{
    long x = 0;
    long y = 0;
    bool valid = parse_number(next_word(&rest), -CIRCLE_PAD_RANGE, CIRCLE_PAD_RANGE, &x) &&
                 parse_number(next_word(&rest), -CIRCLE_PAD_RANGE, CIRCLE_PAD_RANGE, &y);
    step->controls = (Controls){.circle_x = x, .circle_y = y};
    return valid && !next_word(&rest);
}

static bool read_stick(char *rest, Step *step)
{
    bool valid = read_circle(rest, step);
    step->controls =
        (Controls){.stick_x = step->controls.circle_x, .stick_y = step->controls.circle_y};
    return valid;
}

/* The rest of the line, without the blanks or the pair of quotes around it. */
static bool read_any_text(char *rest, Step *step)
{
    rest += strspn(rest, BLANKS);
    size_t length = strlen(rest);
    while (length > 0 && strchr(BLANKS, rest[length - 1]))
        length--;
    if (length >= 2 && rest[0] == '"' && rest[length - 1] == '"') {
        rest++;
        length -= 2;
    }
    rest[length] = '\0';
    step->text = rest;
    return true;
}

static bool read_text(char *rest, Step *step)
{
    return read_any_text(rest, step) && step->text[0];
}

static bool read_drag(char *rest, Step *step)
{
    return read_touch(rest, step) && step->frames == 1;
}

/* It is in quotes, or else runs to the word that ends in .png, or else is one word. */
static char *next_file_name(char **rest)
{
    char *name = *rest += strspn(*rest, BLANKS);
    bool quoted = *name == '"';
    char *end = quoted ? strchr(++name, '"') : name;
    while (!quoted && (end = strcasestr(end, ".png")) && !strchr(BLANKS, *(end += strlen(".png"))))
        continue;
    if (!end)
        return quoted ? NULL : next_word(rest);
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return *name ? name : NULL;
}

static bool read_region(char **rest, PictureRegion *region)
{
    long x = 0, y = 0, width = 0, height = 0;
    bool valid = parse_number(next_word(rest), 0, PICTURE_WIDTH - 1, &x) &&
                 parse_number(next_word(rest), 0, PICTURE_HEIGHT - 1, &y) &&
                 parse_number(next_word(rest), 1, PICTURE_WIDTH - x, &width) &&
                 parse_number(next_word(rest), 1, PICTURE_HEIGHT - y, &height);
    *region = (PictureRegion){x, y, width, height};
    return valid;
}

static bool read_allowance(const char *word, ScreenCheck *check)
{
    if (!word)
        return false;
    char *end;
    check->allowed = strtod(word, &end);
    check->allows_percent = *end == '%';
    return check->allowed >= 0 && end != word && !end[check->allows_percent] &&
           check->allowed <= (check->allows_percent ? 100 : PICTURE_WIDTH * PICTURE_HEIGHT);
}

static bool read_screen(char *rest, Step *step)
{
    ScreenCheck *check = &step->screen;
    bool valid = (step->text = next_file_name(&rest));
    for (const char *word; valid && (word = next_word(&rest));) {
        long tolerance = check->tolerance;
        if (strcasecmp(word, "top") == 0)
            check->region = TOP_SCREEN;
        else if (strcasecmp(word, "bottom") == 0)
            check->region = BOTTOM_SCREEN;
        else if (strcasecmp(word, "region") == 0)
            valid = read_region(&rest, &check->region);
        else if (strcasecmp(word, "allow") == 0)
            valid = read_allowance(next_word(&rest), check);
        else
            valid = strcasecmp(word, "tolerance") == 0 &&
                    parse_number(next_word(&rest), 0, 255, &tolerance);
        check->tolerance = (unsigned)tolerance;
    }
    return valid;
}

static const struct {
    const char *name;
    StepKind kind;
    bool (*read)(char *rest, Step *step);
    const char *takes;
} commands[] = {
    {"wait", STEP_WAIT, read_frames, "a number of frames (`wait-for` takes text)"},
    {"at", STEP_AT, read_frames, "a frame's number"},
    {"wait-for", STEP_WAIT_FOR, read_text, "some text"},
    {"press", STEP_PRESS, read_press, BUTTON_LIST ", joined by +, and perhaps a number of frames"},
    {"hold", STEP_HOLD, read_buttons, BUTTON_LIST ", joined by +"},
    {"release", STEP_RELEASE, read_buttons, BUTTON_LIST ", joined by +"},
    {"touch", STEP_PRESS, read_touch,
     "X from 0 to 319, Y from 0 to 239, and perhaps a number of frames"},
    {"drag", STEP_DRAG, read_drag, "X from 0 to 319, and Y from 0 to 239"},
    {"lift", STEP_DRAG, read_nothing, "no arguments"},
    {"circle", STEP_CIRCLE, read_circle, "X and Y, each from -156 to 156"},
    {"cstick", STEP_STICK, read_stick, "X and Y, each from -156 to 156"},
    {"home", STEP_HOME, read_duration, "nothing, or a number of frames"},
    {"sleep", STEP_SLEEP, read_nothing, "no arguments (`wait` takes a number of frames)"},
    {"close", STEP_CLOSE, read_nothing, "no arguments"},
    {"keyboard", STEP_KEYBOARD, read_any_text, "some text"},
    {"keyboard-cancel", STEP_KEYBOARD, read_nothing, "no arguments"},
    {"expect", STEP_EXPECT, read_text, "some text"},
    {"expect-screen", STEP_EXPECT_SCREEN, read_screen, SCREEN_ARGUMENTS},
    {"wait-for-screen", STEP_WAIT_FOR_SCREEN, read_screen, SCREEN_ARGUMENTS},
    {"screenshot", STEP_SCREENSHOT, read_text, "a file's name"},
    {"quit", STEP_QUIT, read_nothing, "no arguments"},
};

static bool parse_line(const char *name, const char *command, char *rest, Step *step,
                       Failure *failure)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcasecmp(command, commands[i].name) != 0)
            continue;
        step->kind = commands[i].kind;
        return commands[i].read(rest, step) ||
               fail(failure, STATUS_OWN_FAILURE, "%s:%u: `%s` takes %s", name, step->line,
                    commands[i].name, commands[i].takes);
    }
    Line names = {0};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        line_add(&names, "%s, ", commands[i].name);
    return fail(failure, STATUS_OWN_FAILURE, "%s:%u: `%.40s` is no command; there are %sand within",
                name, step->line, command, names.text);
}

/* `within N` goes before the step that it limits, as TEXT takes the rest of the line. */
static bool parse_limited(const char *name, char *rest, Step *step, Failure *failure)
{
    long frames;
    const char *command =
        parse_number(next_word(&rest), 1, INT32_MAX, &frames) ? next_word(&rest) : NULL;
    if (command && !parse_line(name, command, rest, step, failure))
        return false;
    step->deadline = (uint64_t)frames;
    return (command && (step->kind == STEP_WAIT_FOR || step->kind == STEP_WAIT_FOR_SCREEN ||
                        step->kind == STEP_KEYBOARD)) ||
           fail(failure, STATUS_OWN_FAILURE,
                "%s:%u: `within` takes a number of frames, and then wait-for, wait-for-screen or "
                "keyboard",
                name, step->line);
}

bool steps_parse_script(Arena *arena, const char *name, char *text, size_t size, Steps *steps,
                        Failure *failure)
{
    if (!check_is_text(text, size, name, failure))
        return false;
    text = after_byte_order_mark(text);
    char *rest;
    for (unsigned number = 1; (rest = take_line(&text)); number++) {
        const char *command = next_word(&rest);
        Step step = {.line = number};
        if (!command)
            continue;
        if (!(strcasecmp(command, "within") == 0 ? parse_limited(name, rest, &step, failure)
                                                 : parse_line(name, command, rest, &step, failure)))
            return false;
        *ARENA_APPEND(arena, steps->list, steps->count) = step;
    }
    return true;
}

static int by_frame(const void *a, const void *b)
{
    uint64_t first = ((const Step *)a)->frames;
    uint64_t second = ((const Step *)b)->frames;
    return (first > second) - (first < second);
}

bool steps_parse_presses(Arena *arena, const char *const *presses, size_t count, Steps *steps,
                         Failure *failure)
{
    if (count == 0)
        return true;
    Step *timed = arena_alloc(arena, count * sizeof *timed);
    for (size_t i = 0; i < count; i++) {
        char *frame = arena_string(arena, presses[i]);
        if (!parse_buttons(strsep(&frame, "@"), &timed[i].controls.buttons) ||
            !parse_frames(frame, 0, &timed[i]))
            return fail(failure, STATUS_OWN_FAILURE,
                        "--press takes KEY@FRAME, as in START@30, not '%.40s'; KEY is " BUTTON_LIST,
                        presses[i]);
    }
    qsort(timed, count, sizeof *timed, by_frame);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || timed[i].frames != timed[i - 1].frames) {
            *ARENA_APPEND(arena, steps->list, steps->count) =
                (Step){.kind = STEP_AT, .frames = timed[i].frames};
            *ARENA_APPEND(arena, steps->list, steps->count) =
                (Step){.kind = STEP_PRESS, .frames = 1};
        }
        steps->list[steps->count - 1].controls.buttons |= timed[i].controls.buttons;
    }
    arena_free(arena, timed);
    return true;
}
