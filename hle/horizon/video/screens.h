/* What the two screens show. */
#pragma once

#include "hle/horizon/horizon.h"

enum {
    SCREEN_TOP,
    SCREEN_BOTTOM,
    SCREEN_COUNT
};

/* As programs describe one. Its pixels go column by column, each from the bottom up. */
typedef struct Framebuffer {
    uint32_t slot, left_eye, right_eye, stride, mode, shown_slot, unused;
} Framebuffer;

/* A mistake is blamed on `thread`. */
void screens_set_framebuffer(Horizon *h, unsigned screen, const Framebuffer *framebuffer,
                             const GuestThread *thread);
const Framebuffer *screens_framebuffer(Horizon *h, unsigned screen);

/* Programs blank the screens as they exit, so pictures go on showing what was there before. */
void screens_set_blank(Horizon *h, bool blank);
/* Call before a framebuffer's memory may go away. */
void screens_keep_picture(Horizon *h);
/* Says that a picture may be asked for, besides those of --screenshot and --window. */
void screens_want_pictures(Horizon *h);

const Picture *screens_picture(Horizon *h);
void screens_save(Horizon *h, const char *path);
void screens_save_picture(Horizon *h, const char *path, const Picture *picture,
                          PictureRegion region);
/* How many files those two have written. */
uint64_t screens_saved_count(Horizon *h);
/* Gives the last picture to --screenshot and to the page. */
void screens_finish(Horizon *h);
uint64_t screens_hash(Horizon *h);
