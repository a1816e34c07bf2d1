/* A program's code and data as they will lie in memory, read from a 3DSX or an ELF file. */
#pragma once

#include "hle/horizon/horizon.h"

enum {
    SEGMENT_CODE,
    SEGMENT_CONSTANTS,
    SEGMENT_DATA,
    SEGMENT_COUNT
};

typedef struct Image {
    uint32_t start, entry;
    uint32_t code_size;
    uint32_t size;        /* of `bytes`, which leave out the zeroed data at the end */
    uint32_t memory_size; /* in whole pages */
    uint8_t *bytes;       /* the caller frees them, also after a failure */

    /* Of a 3DSX only. */
    uint32_t segment_offsets[SEGMENT_COUNT];
    uint32_t romfs_offset; /* 0 for none */
} Image;

bool image_is_3dsx(const uint8_t *head, size_t size);
MUST_CHECK bool image_from_3dsx(Horizon *h, const char *path, Image *image, Failure *failure);
MUST_CHECK bool image_from_elf(const ElfFile *elf, Image *image, Failure *failure);

/* Whether a 3DSX was made from an ELF file. */
bool images_match(const Image *from_3dsx, const Image *from_elf);

/* Where the bytes at a guest address are, or NULL unless the image holds `size` of them. */
static inline const uint8_t *image_at(const Image *image, uint32_t address, uint32_t size)
{
    uint32_t offset = address - image->start;
    return offset <= image->size && size <= image->size - offset ? image->bytes + offset : NULL;
}

/* The program's path with another extension. The caller frees it. */
char *sibling_path(const char *path, const char *extension);
