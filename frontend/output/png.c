/* Reads and writes PNG files. */
#include "frontend/output/png.h"

#include "core/base/alloc.h"

#include <errno.h>
#include <zlib.h>

/* stb's own compressor takes several times as long, and makes larger files. */
static uint8_t *deflate_rows(const uint8_t *rows, int size, int *deflated_size, int quality)
{
    const int level = 3;
    uLongf length = compressBound((uLong)size);
    uint8_t *deflated = alloc_resize(NULL, length);
    (void)quality;
    if (compress2(deflated, &length, rows, (uLong)size, level) != Z_OK)
        fatal("out of memory");
    *deflated_size = (int)length;
    return deflated;
}

/* Compiled in, since a shared library would be loaded at every start. */
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#define STBIW_ZLIB_COMPRESS deflate_rows
#include <stb/stb_image_write.h>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#define STBI_NO_HDR
#define STBI_MAX_DIMENSIONS 4096
#include <stb/stb_image.h>

static void put_bytes(void *stream, void *data, int size)
{
    (void)fwrite(data, 1, (size_t)size, stream);
}

void png_write(FILE *stream, const void *context)
{
    const CroppedPicture *cropped = context;
    const PictureRegion region = cropped->region;
    const uint8_t *pixels = (const uint8_t *)cropped->picture->rgb;
    if (!stbi_write_png_to_func(put_bytes, stream, (int)region.width, (int)region.height, 3,
                                pixels + 3 * (region.y * PICTURE_WIDTH + region.x),
                                3 * PICTURE_WIDTH))
        fatal("out of memory");
}

bool png_read(const char *path, Picture *picture, PictureRegion *size, Failure *failure)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail(failure, STATUS_OWN_FAILURE, "cannot read %s: %s", path, strerror(errno));
    int width, height, channels;
    uint8_t *pixels = stbi_load_from_file(file, &width, &height, &channels, 3);
    (void)fclose(file);
    if (!pixels)
        return fail(failure, STATUS_OWN_FAILURE, "cannot read %s as a PNG: %s", path,
                    stbi_failure_reason());
    bool fits = width <= PICTURE_WIDTH && height <= PICTURE_HEIGHT;
    for (int y = 0; fits && y < height; y++)
        memcpy(picture->rgb[y], pixels + 3 * width * y, 3 * (size_t)width);
    stbi_image_free(pixels);
    *size = (PictureRegion){0, 0, (uint32_t)width, (uint32_t)height};
    return fits ||
           fail(failure, STATUS_OWN_FAILURE,
                "%s is %d by %d pixels, but both screens are only 400 by 480", path, width, height);
}
