/* Turns the framebuffers into pictures. */
#include "hle/horizon/video/screens.h"

#include "hle/horizon/video/pixels.h"

#include <zlib.h>

enum {
    MODE_FORMAT = 7,
    MODE_STEREO = 1 << 5,
    MODE_FLAT = 1 << 6, /* with neither, the top screen has twice the columns */
    MAX_COLUMN_SIZE = SCREEN_HEIGHT * 4,
};

typedef struct Screens {
    Framebuffer framebuffers[SCREEN_COUNT];
    bool blank, wanted, lack_drawing, warned;
    Picture *picture;
} Screens;

void screens_set_framebuffer(Horizon *h, unsigned screen, const Framebuffer *framebuffer)
{
    STATE(h, screens)->framebuffers[screen] = *framebuffer;
}

const Framebuffer *screens_framebuffer(Horizon *h, unsigned screen)
{
    return &STATE(h, screens)->framebuffers[screen];
}

void screens_want_pictures(Horizon *h)
{
    STATE(h, screens)->wanted = true;
}

bool *screens_lack_drawing(Horizon *h)
{
    return &STATE(h, screens)->lack_drawing;
}

static unsigned column_count(unsigned screen, const Framebuffer *framebuffer)
{
    if (screen == SCREEN_BOTTOM)
        return BOTTOM_SCREEN_WIDTH;
    return framebuffer->mode & (MODE_STEREO | MODE_FLAT) ? PICTURE_WIDTH : 2 * PICTURE_WIDTH;
}

static bool read_column(Horizon *h, const Framebuffer *framebuffer, unsigned x, uint8_t *column)
{
    PixelFormat format = framebuffer->mode & MODE_FORMAT;
    return format < PIXEL_FORMAT_COUNT &&
           mem_peek(h->memory, framebuffer->left_eye + x * framebuffer->stride, column,
                    SCREEN_HEIGHT * pixel_size(format));
}

/* A column whose memory is gone stays as it was. */
static void draw_screen(Horizon *h, unsigned screen, Picture *picture)
{
    const Framebuffer *framebuffer = &h->screens->framebuffers[screen];
    PixelFormat format = framebuffer->mode & MODE_FORMAT;
    unsigned left = screen == SCREEN_TOP ? 0 : BOTTOM_SCREEN_LEFT;
    unsigned width = PICTURE_WIDTH - 2 * left;
    bool wide = column_count(screen, framebuffer) > width;
    for (unsigned x = 0; x < width; x++) {
        uint8_t columns[2][MAX_COLUMN_SIZE];
        if (!read_column(h, framebuffer, x << wide, columns[0]) ||
            (wide && !read_column(h, framebuffer, 2 * x + 1, columns[1])))
            continue;
        for (unsigned y = 0; y < SCREEN_HEIGHT; y++) {
            Colour colour = pixel_read(format, columns[0] + y * pixel_size(format));
            if (wide)
                colour =
                    colour_average(colour, pixel_read(format, columns[1] + y * pixel_size(format)));
            uint8_t *rgb = picture->rgb[(screen + 1) * SCREEN_HEIGHT - 1 - y][left + x];
            rgb[0] = colour >> 24;
            rgb[1] = colour >> 16;
            rgb[2] = colour >> 8;
        }
    }
}

static Picture *refresh_picture(Horizon *h)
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
    if (STATE(h, screens)->wanted || h->options->screenshot)
        refresh_picture(h);
}

void screens_set_blank(Horizon *h, bool blank)
{
    if (blank)
        screens_keep_picture(h);
    STATE(h, screens)->blank = blank;
}

const Picture *screens_picture(Horizon *h)
{
    bool *lack_drawing = screens_lack_drawing(h);
    if (*lack_drawing && !h->screens->warned) {
        Finding *finding = finding_create(FINDING_UNIMPLEMENTED);
        finding_message(finding, "the picture lacks what the program drew with the GPU");
        finding_note(finding, "PICA200 command lists complete without drawing");
        findings_add(h->machine, finding);
        h->screens->warned = true;
    }
    return refresh_picture(h);
}

void screens_save(Horizon *h, const char *path)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    if (frontend->save_picture)
        frontend->save_picture(frontend->context, path, screens_picture(h));
}

uint64_t screens_hash(Horizon *h)
{
    uint64_t hash = 0;
    for (unsigned screen = 0; screen < SCREEN_COUNT; screen++) {
        const Framebuffer *framebuffer = screens_framebuffer(h, screen);
        size_t size = SCREEN_HEIGHT * pixel_size(framebuffer->mode & MODE_FORMAT);
        uint8_t column[MAX_COLUMN_SIZE];
        for (unsigned x = 0; x < column_count(screen, framebuffer); x++) {
            if (read_column(h, framebuffer, x, column))
                hash = crc32_z(hash, column, size);
        }
    }
    return hash;
}
