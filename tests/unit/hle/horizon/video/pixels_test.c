#include "hle/horizon/video/pixels.h"

#include <criterion/criterion.h>

Test(pixels, every_16_bit_value_survives_widening)
{
    for (PixelFormat format = PIXEL_RGB565; format < PIXEL_FORMAT_COUNT; format++) {
        unsigned changed = 0;
        for (uint32_t value = 0; value <= UINT16_MAX; value++) {
            uint32_t again = 0;
            pixel_write(format, pixel_read(format, (const uint8_t *)&value), (uint8_t *)&again);
            changed += again != value;
        }
        cr_expect_eq(changed, 0);
        cr_expect_eq(pixel_read(format, (const uint8_t[]){0xff, 0xff}), 0xffffffff);
    }
}

Test(pixels, tiles_hold_each_pixel_once)
{
    enum {
        WIDTH = 24,
        HEIGHT = 16
    };
    bool taken[WIDTH * HEIGHT] = {0};
    for (uint32_t i = 0; i < COUNT_OF(taken); i++) {
        uint32_t index = tiled_index(i % WIDTH, i / WIDTH, WIDTH);
        cr_assert(index < COUNT_OF(taken) && !taken[index]);
        taken[index] = true;
    }
}
