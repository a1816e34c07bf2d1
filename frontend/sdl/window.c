/* Shows a 3DS program's screens in a window, and passes on the user's input. */
#include "frontend/sdl/window.h"

#include "frontend/process/termination.h"

#include <SDL.h>
#include <dlfcn.h>

/* clang-format off */
#define SDL_FUNCTIONS(X)                                                                           \
    X(CreateRenderer) X(CreateTexture) X(CreateWindow) X(Delay) X(GameControllerGetAxis)           \
    X(GameControllerGetButton) X(GameControllerOpen) X(GetCurrentVideoDriver) X(GetError)          \
    X(GetTicks) X(Init) X(InitSubSystem) X(PollEvent) X(Quit) X(RenderClear) X(RenderCopy)         \
    X(RenderPresent) X(RenderSetLogicalSize) X(SetHint) X(SetWindowTitle) X(UpdateTexture)     \
    X(DestroyRenderer) X(GL_GetCurrentContext) X(GL_GetProcAddress)                                \
    X(GetQueuedAudioSize) X(OpenAudioDevice) X(PauseAudioDevice) X(QueueAudio)
/* clang-format on */

#define AS_MEMBER(name) __typeof__(SDL_##name) *name;
#define AS_ROW(name) {"SDL_" #name, (void **)&sdl.name},

static struct {
    SDL_FUNCTIONS(AS_MEMBER)
} sdl;

enum {
    /* A console shows 59.83 frames a second. At 60, sound would pile up and have to be dropped. */
    FRAME_US = 16714,
    MAX_LAG_MS = 100,
    STICK_DEAD_ZONE = 6000
};

/* Keys go by their place on the keyboard, and a pad's buttons by theirs on a 3DS. */
static const struct {
    SDL_Scancode key;
    SDL_GameControllerButton pad;
} bindings[BUTTON_COUNT] = {
    [BUTTON_A] = {SDL_SCANCODE_X, SDL_CONTROLLER_BUTTON_B},
    [BUTTON_B] = {SDL_SCANCODE_Z, SDL_CONTROLLER_BUTTON_A},
    [BUTTON_X] = {SDL_SCANCODE_S, SDL_CONTROLLER_BUTTON_Y},
    [BUTTON_Y] = {SDL_SCANCODE_A, SDL_CONTROLLER_BUTTON_X},
    [BUTTON_L] = {SDL_SCANCODE_Q, SDL_CONTROLLER_BUTTON_LEFTSHOULDER},
    [BUTTON_R] = {SDL_SCANCODE_W, SDL_CONTROLLER_BUTTON_RIGHTSHOULDER},
    [BUTTON_START] = {SDL_SCANCODE_RETURN, SDL_CONTROLLER_BUTTON_START},
    [BUTTON_SELECT] = {SDL_SCANCODE_BACKSPACE, SDL_CONTROLLER_BUTTON_BACK},
    [BUTTON_UP] = {SDL_SCANCODE_UP, SDL_CONTROLLER_BUTTON_DPAD_UP},
    [BUTTON_DOWN] = {SDL_SCANCODE_DOWN, SDL_CONTROLLER_BUTTON_DPAD_DOWN},
    [BUTTON_LEFT] = {SDL_SCANCODE_LEFT, SDL_CONTROLLER_BUTTON_DPAD_LEFT},
    [BUTTON_RIGHT] = {SDL_SCANCODE_RIGHT, SDL_CONTROLLER_BUTTON_DPAD_RIGHT},
    [BUTTON_ZL] = {SDL_SCANCODE_1, SDL_CONTROLLER_BUTTON_LEFTSTICK},
    [BUTTON_ZR] = {SDL_SCANCODE_2, SDL_CONTROLLER_BUTTON_RIGHTSTICK},
};

/* A tap that begins and ends between two frames still counts for one. */
typedef struct KeyState {
    bool held, tapped;
} KeyState;

static struct {
    SDL_Window *handle;
    SDL_Renderer *renderer;
    SDL_Texture *texture;
    SDL_GameController *pad;
    SDL_AudioDeviceID speakers; /* 0 on a machine without sound */
    const char *title;
    uint32_t first_ms;
    uint64_t frames; /* since then */

    KeyState keys[SDL_NUM_SCANCODES], mouse;
    int mouse_x, mouse_y;
    bool paused;
    char status[256]; /* in the title bar */
    bool typing;
    char typed[1024];
} window;

static bool load_sdl(Failure *failure)
{
    static const struct {
        const char *name;
        void **slot;
    } functions[] = {SDL_FUNCTIONS(AS_ROW)};
    void *library = dlopen("libSDL2-2.0.so.0", RTLD_LAZY);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (!library || !(*functions[i].slot = dlsym(library, functions[i].name)))
            return fail(failure, STATUS_OWN_FAILURE, "--window needs SDL2: %s", dlerror());
    }
    return true;
}

/* With no graphics card, OpenGL takes several times as long as SDL's own code to scale a picture.
 */
static SDL_Renderer *create_renderer(void)
{
    const unsigned gl_renderer = 0x1f01;
    SDL_Renderer *renderer = sdl.CreateRenderer(window.handle, -1, 0);
    if (!renderer || !sdl.GL_GetCurrentContext() || strcmp(sdl.GetCurrentVideoDriver(), "x11") != 0)
        return renderer;
    const char *(*get_string)(unsigned) = sdl.GL_GetProcAddress("glGetString");
    const char *name = get_string ? get_string(gl_renderer) : NULL;
    if (!name || !strstr(name, "llvmpipe"))
        return renderer;
    sdl.DestroyRenderer(renderer);
    sdl.SetHint(SDL_HINT_FRAMEBUFFER_ACCELERATION, "0");
    return sdl.CreateRenderer(window.handle, -1, SDL_RENDERER_SOFTWARE)
               ?: sdl.CreateRenderer(window.handle, -1, 0);
}

bool window_open(const char *title, Failure *failure)
{
    if (!load_sdl(failure))
        return false;
    sdl.SetHint(SDL_HINT_NO_SIGNAL_HANDLERS, "1");
    /* SDL would drop the click that gives the window its focus, but that is a touch too. */
    sdl.SetHint(SDL_HINT_MOUSE_FOCUS_CLICKTHROUGH, "1");
    bool has_video = sdl.Init(SDL_INIT_VIDEO) == 0;
    /* With no display, SDL would go on with a window that nobody can see. */
    if (has_video && !getenv("SDL_VIDEODRIVER") &&
        strcmp(sdl.GetCurrentVideoDriver(), "offscreen") == 0)
        return fail(failure, STATUS_OWN_FAILURE, "cannot open a window: there is no display");
    if (!has_video ||
        !(window.handle =
              sdl.CreateWindow(title, SDL_WINDOWPOS_UNDEFINED, SDL_WINDOWPOS_UNDEFINED,
                               2 * PICTURE_WIDTH, 2 * PICTURE_HEIGHT, SDL_WINDOW_RESIZABLE)) ||
        !(window.renderer = create_renderer()) ||
        !(window.texture =
              sdl.CreateTexture(window.renderer, SDL_PIXELFORMAT_RGB24, SDL_TEXTUREACCESS_STREAMING,
                                PICTURE_WIDTH, PICTURE_HEIGHT)))
        return fail(failure, STATUS_OWN_FAILURE, "cannot open a window: %s", sdl.GetError());
    sdl.RenderSetLogicalSize(window.renderer, PICTURE_WIDTH, PICTURE_HEIGHT);
    sdl.InitSubSystem(SDL_INIT_GAMECONTROLLER);
    const SDL_AudioSpec sound = {
        .freq = SOUND_RATE, .format = AUDIO_S16SYS, .channels = 2, .samples = 512};
    if (sdl.InitSubSystem(SDL_INIT_AUDIO) == 0)
        window.speakers = sdl.OpenAudioDevice(NULL, false, &sound, NULL, 0);
    window.title = title;
    window.first_ms = sdl.GetTicks();
    return true;
}

void window_close(void)
{
    if (window.texture)
        sdl.Quit();
    window.texture = NULL;
}

/* The software keyboard is a line in the title bar. */

static void show_title(void)
{
    char title[sizeof window.typed + 64];
    (void)snprintf(title, sizeof title, "Type, then Enter or Esc: %s_", window.typed);
    if (!window.typing)
        (void)snprintf(title, sizeof title, "%s%s%s", window.title,
                       window.paused ? " - paused" : "", window.status);
    sdl.SetWindowTitle(window.handle, title);
}

static void edit_text(const SDL_Event *event, WindowFrame *frame)
{
    size_t length = strlen(window.typed);
    SDL_Keycode key = event->type == SDL_KEYDOWN ? event->key.keysym.sym : SDLK_UNKNOWN;
    if (event->type == SDL_TEXTINPUT && length + strlen(event->text.text) < sizeof window.typed)
        memcpy(window.typed + length, event->text.text, strlen(event->text.text) + 1);
    if (key == SDLK_BACKSPACE) {
        while (length > 0 && (window.typed[--length] & 0xc0) == 0x80)
            continue;
        window.typed[length] = '\0';
    }
    if (key == SDLK_RETURN && !event->key.repeat)
        frame->text = window.typed;
    frame->text_cancelled |= key == SDLK_ESCAPE;
    show_title();
}

/* Controls. */

static void set_key(KeyState *state, bool down)
{
    state->held = down;
    state->tapped |= down;
}

static bool take_key(KeyState *state)
{
    bool on = state->held || state->tapped;
    state->tapped = false;
    return on;
}

static void handle_event(const SDL_Event *event, WindowFrame *frame)
{
    if (window.typing && (event->type == SDL_KEYDOWN || event->type == SDL_TEXTINPUT)) {
        edit_text(event, frame);
        return;
    }
    switch (event->type) {
    case SDL_QUIT:
        frame->closed = true;
        break;
    case SDL_KEYDOWN:
    case SDL_KEYUP:
        if (!event->key.repeat)
            set_key(&window.keys[event->key.keysym.scancode], event->type == SDL_KEYDOWN);
        break;
    case SDL_MOUSEBUTTONDOWN:
    case SDL_MOUSEBUTTONUP:
        if (event->button.button == SDL_BUTTON_LEFT)
            set_key(&window.mouse, event->type == SDL_MOUSEBUTTONDOWN);
        window.mouse_x = event->button.x;
        window.mouse_y = event->button.y;
        break;
    case SDL_MOUSEMOTION:
        window.mouse_x = event->motion.x;
        window.mouse_y = event->motion.y;
        break;
    case SDL_CONTROLLERDEVICEADDED:
        window.pad = sdl.GameControllerOpen(event->cdevice.which);
        break;
    default:
        break;
    }
}

/* SDL's axes grow to the right and down. */
static int circle_axis(SDL_Scancode less, SDL_Scancode more, SDL_GameControllerAxis axis)
{
    int tilt = window.pad ? sdl.GameControllerGetAxis(window.pad, axis) : 0;
    int keys = take_key(&window.keys[more]) - take_key(&window.keys[less]);
    if (keys || abs(tilt) < STICK_DEAD_ZONE)
        return keys * CIRCLE_PAD_RANGE;
    return tilt * CIRCLE_PAD_RANGE / SDL_JOYSTICK_AXIS_MAX;
}

static Controls read_controls(void)
{
    Controls controls = {
        .circle_x = circle_axis(SDL_SCANCODE_J, SDL_SCANCODE_L, SDL_CONTROLLER_AXIS_LEFTX),
        .circle_y = -circle_axis(SDL_SCANCODE_I, SDL_SCANCODE_K, SDL_CONTROLLER_AXIS_LEFTY),
        .stick_x = circle_axis(SDL_SCANCODE_F, SDL_SCANCODE_H, SDL_CONTROLLER_AXIS_RIGHTX),
        .stick_y = -circle_axis(SDL_SCANCODE_T, SDL_SCANCODE_G, SDL_CONTROLLER_AXIS_RIGHTY),
    };
    for (Button button = 0; button < BUTTON_COUNT; button++) {
        if (bindings[button].key == SDL_SCANCODE_UNKNOWN)
            continue;
        if (take_key(&window.keys[bindings[button].key]) ||
            (window.pad && sdl.GameControllerGetButton(window.pad, bindings[button].pad)))
            controls.buttons |= 1U << button;
    }
    unsigned x = (unsigned)window.mouse_x - BOTTOM_SCREEN_LEFT;
    unsigned y = (unsigned)window.mouse_y - SCREEN_HEIGHT;
    if (take_key(&window.mouse) && x < BOTTOM_SCREEN_WIDTH && y < SCREEN_HEIGHT) {
        controls.touching = true;
        controls.touch_x = x;
        controls.touch_y = y;
    }
    return controls;
}

/* A run that has fallen behind does not hurry to catch up. */
static void wait_for_frame(void)
{
    uint32_t due = window.first_ms + (uint32_t)(++window.frames * FRAME_US / 1000);
    int32_t early = (int32_t)(due - sdl.GetTicks());
    if (early > 0)
        sdl.Delay((uint32_t)early);
    else if (early < -MAX_LAG_MS)
        window.first_ms -= (uint32_t)early;
}

/* Playing waits for a small reserve, and what would make the sound lag is dropped. */
void window_play(const int16_t *samples, size_t count)
{
    const uint32_t pair_size = 2 * sizeof *samples, reserve = SOUND_RATE / 20,
                   longest = SOUND_RATE / 5;
    if (!window.speakers)
        return;
    uint32_t queued = sdl.GetQueuedAudioSize(window.speakers) / pair_size;
    if (queued < longest)
        sdl.QueueAudio(window.speakers, samples, (uint32_t)count * pair_size);
    if (queued == 0 || queued >= reserve)
        sdl.PauseAudioDevice(window.speakers, queued == 0);
}

static void present(void)
{
    sdl.RenderClear(window.renderer);
    sdl.RenderCopy(window.renderer, window.texture, NULL, NULL);
    sdl.RenderPresent(window.renderer);
}

/* Takes the events, and acts on the window's own keys. True if the program is to go on. */
static bool take_events(WindowFrame *frame, ScreenshotSaver *save)
{
    for (SDL_Event event; sdl.PollEvent(&event);) {
        SDL_Scancode key = event.type == SDL_KEYDOWN && !window.typing ? event.key.keysym.scancode
                                                                       : SDL_SCANCODE_UNKNOWN;
        handle_event(&event, frame);
        if (key == SDL_SCANCODE_F12 && !frame->screenshot)
            (void)snprintf(window.status, sizeof window.status, " - saved %s",
                           frame->screenshot = save(frame));
        bool steps = key == SDL_SCANCODE_N && window.paused;
        if (key == SDL_SCANCODE_N || (key == SDL_SCANCODE_P && !event.key.repeat))
            window.paused = key == SDL_SCANCODE_N || !window.paused;
        if (key == SDL_SCANCODE_N || key == SDL_SCANCODE_P || key == SDL_SCANCODE_F12)
            show_title();
        if (steps)
            return true;
    }
    return !window.paused || window.typing || frame->closed || termination_signal();
}

void window_exchange(WindowFrame *frame, ScreenshotSaver *save)
{
    if (!window.texture)
        return;
    sdl.UpdateTexture(window.texture, NULL, frame->picture->rgb, sizeof *frame->picture->rgb);
    if (frame->wants_text != window.typing) {
        window.typing = frame->wants_text;
        window.typed[0] = '\0';
        show_title();
    }
    do {
        present();
        wait_for_frame();
    } while (!take_events(frame, save));
    frame->controls = read_controls();
}
