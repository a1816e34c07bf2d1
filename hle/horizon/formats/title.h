/* Installable titles: a CXI file, or a CIA file with one inside. Neither may be encrypted. */
#pragma once

#include "hle/horizon/formats/image.h"

enum {
    /* So many of a file's first bytes tell whether it is a title. */
    TITLE_HEAD_SIZE = 0x104
};

bool image_is_title(const uint8_t *head, size_t size);

/* Fills in the image's program id and rights too. */
MUST_CHECK bool image_from_title(Horizon *h, const char *path, Image *image, Failure *failure);
