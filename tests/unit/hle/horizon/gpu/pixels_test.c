#include "hle/horizon/gpu/common/colours.h"

#include <criterion/criterion.h>
#include <string.h>

static Colour read_one(PixelFormat format, uint32_t value)
{
    uint8_t pixels[LANES * sizeof value] = {0};
    memcpy(pixels, &value, sizeof value);
    return load_colours(pixels, format)[0];
}

static uint32_t write_one(PixelFormat format, Colour colour)
{
    uint32_t pixels[LANES] = {0};
    store_colours((uint8_t *)pixels, format, (Words){colour});
    return pixels[0];
}

Test(pixels, every_16_bit_value_survives_widening)
{
    for (PixelFormat format = PIXEL_RGB565; format < PIXEL_FORMAT_COUNT; format++) {
        unsigned changed = 0;
        for (uint32_t value = 0; value <= UINT16_MAX; value++) {
            uint32_t again = 0;
            again = write_one(format, read_one(format, value));
            changed += again != value;
        }
        cr_expect_eq(changed, 0);
        cr_expect_eq(read_one(format, 0xffff), 0xffffffff);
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
