/* Screenshots, and the pictures that scripts compare them with. */
#pragma once

#include "frontend/output/file.h"
#include "hle/run/horizon_options.h"

typedef struct CroppedPicture {
    const Picture *picture;
    PictureRegion region;
} CroppedPicture;

/* Its context is a CroppedPicture. */
OutputWriter png_write;

/* Puts the file's pixels at the top left of `picture`, which they must fit. */
bool png_read(const char *path, Picture *picture, PictureRegion *size, Failure *failure);
