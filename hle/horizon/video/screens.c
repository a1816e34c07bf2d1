/* Turns the framebuffers into pictures. */
#include "hle/horizon/video/screens.h"

#include "hle/horizon/video/data_cache.h"
#include "hle/horizon/video/jobs.h"
#include "hle/horizon/video/misuse.h"

#include <zlib.h>

enum {
    MODE_FORMAT = 7,
    MODE_STEREO = 1 << 5,
    MODE_FLAT = 1 << 6, /* with neither, the top screen has twice the columns */
};

static const char *const screen_names[SCREEN_COUNT] = {"top", "bottom"};
static const Mistake unreachable_framebuffer = {CONSOLE_DRAWS_WRONGLY,
                                                "take framebuffers from linearAlloc or vramAlloc"};

typedef struct Screens {
    Framebuffer framebuffers[SCREEN_COUNT];
    bool blank, wanted;
    uint64_t saved_count;
    uint8_t *pixels;
    size_t pixels_capacity;
    Picture *picture;
} Screens;

const Framebuffer *screens_framebuffer(Horizon *h, unsigned screen)
{
    return &STATE(h, screens)->framebuffers[screen];
}

void screens_want_pictures(Horizon *h)
{
    STATE(h, screens)->wanted = true;
}

static unsigned column_count(unsigned screen, const Framebuffer *framebuffer)
{
    if (screen == SCREEN_BOTTOM)
        return BOTTOM_SCREEN_WIDTH;
    return framebuffer->mode & (MODE_STEREO | MODE_FLAT) ? PICTURE_WIDTH : 2 * PICTURE_WIDTH;
}

/* Empty if the framebuffer makes no sense, or its memory is gone. */
static ByteRange range_shown(Horizon *h, unsigned screen)
{
    const Framebuffer *framebuffer = screens_framebuffer(h, screen);
    PixelFormat format = framebuffer->mode & MODE_FORMAT;
    uint64_t size = (uint64_t)framebuffer->stride * (column_count(screen, framebuffer) - 1) +
                    SCREEN_HEIGHT * pixel_size(format);
    if (format >= PIXEL_FORMAT_COUNT || size > VRAM_SIZE ||
        mem_accessible(h->memory, framebuffer->left_eye, size, 0) < size)
        return (ByteRange){0};
    return byte_range(framebuffer->left_eye, size);
}

void screens_set_framebuffer(Horizon *h, unsigned screen, const Framebuffer *framebuffer,
                             const GuestThread *thread)
{
    bool is_another = screens_framebuffer(h, screen)->left_eye != framebuffer->left_eye;
    h->screens->framebuffers[screen] = *framebuffer;
    /* A program may draw into the one on show at any time, and flush it later. */
    ByteRange range = range_shown(h, screen);
    if (is_another)
        data_cache_check_without_origin(h, "the display reads the framebuffer", range.start,
                                        range.end - range.start);
    if (!framebuffer->left_eye || gpu_reaches(h, framebuffer->left_eye, 1) || h->exiting)
        return;
    CommandOrigin origin = command_origin(h, thread);
    Diagnostic diagnostic = {0};
    note_mistake(&diagnostic, &unreachable_framebuffer,
                 "the %s screen's framebuffer is at 0x%08x, where the display cannot read it",
                 screen_names[screen], framebuffer->left_eye);
    misuse_report_from(h, &origin, &diagnostic);
}

/* Good until the next call, or the GPU's next command. */
static const uint8_t *read_pixels(Horizon *h, ByteRange range)
{
    Screens *screens = h->screens;
    const uint8_t *in_place = pages_read_in_place(h, range);
    if (in_place)
        return in_place;
    if (screens->pixels_capacity < range.end - range.start) {
        screens->pixels_capacity = range.end - range.start;
        screens->pixels = arena_resize(h->arena, screens->pixels, screens->pixels_capacity);
    }
    pages_read(h, range, screens->pixels);
    return screens->pixels;
}

/* A screen whose memory is gone stays as it was. */
static void draw_screen(Horizon *h, unsigned screen, Picture *picture)
{
    const Framebuffer *framebuffer = &h->screens->framebuffers[screen];
    unsigned left = screen == SCREEN_TOP ? 0 : BOTTOM_SCREEN_LEFT;
    unsigned width = PICTURE_WIDTH - 2 * left;
    ByteRange range = range_shown(h, screen);
    if (range.start == range.end)
        return;
    Scanout scanout = {.pixels = read_pixels(h, range),
                       .format = framebuffer->mode & MODE_FORMAT,
                       .stride = framebuffer->stride,
                       .halves = column_count(screen, framebuffer) > width,
                       .width = width,
                       .height = SCREEN_HEIGHT};
    uint8_t *bytes = (uint8_t *)picture->rgb;
    jobs_renderer(h)->scan_out(&scanout,
                               bytes + 3 * (screen * SCREEN_HEIGHT * PICTURE_WIDTH + left),
                               sizeof *picture->rgb);
}

const Picture *screens_picture(Horizon *h)
{
    Screens *screens = STATE(h, screens);
    if (!screens->picture)
        screens->picture = ARENA_NEW(h->arena, Picture);
    for (unsigned screen = 0; screen < SCREEN_COUNT && !screens->blank; screen++)
        draw_screen(h, screen, screens->picture);
    return screens->picture;
}

void screens_keep_picture(Horizon *h)
{
    if (STATE(h, screens)->wanted || h->options->screenshot || h->options->frontend.keep_picture)
        screens_picture(h);
}

void screens_set_blank(Horizon *h, bool blank)
{
    if (blank)
        screens_keep_picture(h);
    STATE(h, screens)->blank = blank;
}

void screens_save_picture(Horizon *h, const char *path, const Picture *picture,
                          PictureRegion region)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    STATE(h, screens)->saved_count++;
    frontend->save_picture(frontend->context, path, picture, region);
}

uint64_t screens_saved_count(Horizon *h)
{
    return STATE(h, screens)->saved_count;
}

void screens_save(Horizon *h, const char *path)
{
    if (h->options->frontend.save_picture)
        screens_save_picture(h, path, screens_picture(h), BOTH_SCREENS);
}

void screens_finish(Horizon *h)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    if (h->options->screenshot)
        screens_save(h, h->options->screenshot);
    if (frontend->keep_picture && (screens_framebuffer(h, SCREEN_TOP)->left_eye ||
                                   screens_framebuffer(h, SCREEN_BOTTOM)->left_eye))
        frontend->keep_picture(frontend->context, "The last picture", screens_picture(h),
                               BOTH_SCREENS);
}

uint64_t screens_hash(Horizon *h)
{
    uint64_t hash = 0;
    for (unsigned screen = 0; screen < SCREEN_COUNT; screen++) {
        ByteRange range = range_shown(h, screen);
        if (range.start < range.end)
            hash = crc32_z(hash, read_pixels(h, range), range.end - range.start);
    }
    return hash;
}
