/* A program's code and data as they will lie in memory, whichever kind of file they come from. */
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

    /* Not of an ELF file. */
    uint32_t segment_offsets[SEGMENT_COUNT];
    uint64_t romfs_offset; /* 0 for none */

    bool is_title; /* only a CIA or CXI has the rest */
    uint64_t program_id;
    Rights rights;
} Image;

/* Whether a file that starts so is a 3DSX, a CIA or a CXI. */
bool image_is_packed(const uint8_t *head, size_t size);
/* From a 3DSX, a CIA or a CXI, by how the file starts. */
MUST_CHECK bool image_from_file(Horizon *h, const char *path, Image *image, Failure *failure);
MUST_CHECK bool image_from_elf(const Horizon *h, const ElfFile *elf, Image *image,
                               Failure *failure);

/* Whether such a file was made from an ELF file. */
bool images_match(const Image *packed, const Image *from_elf);

/* Where the bytes at a guest address are, or NULL unless the image holds `size` of them. */
static inline const uint8_t *image_at(const Image *image, uint32_t address, uint32_t size)
{
    uint32_t offset = address - image->start;
    return offset <= image->size && size <= image->size - offset ? image->bytes + offset : NULL;
}

/* The program's path with another extension. The caller frees it. */
char *sibling_path(const char *path, const char *extension);
