#include "frontend/output/png.h"

#include "hle/run/horizon_options.h"

/* Compiled in, since a shared library would be loaded at every start. */
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#include <stb/stb_image_write.h>

static void put_bytes(void *stream, void *data, int size)
{
    (void)fwrite(data, 1, (size_t)size, stream);
}

void png_write(FILE *stream, const void *context)
{
    const Picture *picture = context;
    if (!stbi_write_png_to_func(put_bytes, stream, PICTURE_WIDTH, PICTURE_HEIGHT, 3, picture->rgb,
                                0))
        fatal("out of memory");
}
