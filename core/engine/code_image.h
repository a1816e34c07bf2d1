/*
 * Translated code as a file, which a later process can map in place of translating. The code is
 * compared with the guest's before it is used, so a file from any program is safe to load. But it
 * holds host code that calls into faultline, so it must come unchanged from this very build.
 */
#pragma once

#include "core/base/base.h"

/* What has been translated since the engine started or loaded an image, and what that held. */
typedef struct CodeImageCost {
    size_t added, loaded; /* in about the time that one block takes */
} CodeImageCost;

typedef enum CodeImageResult {
    IMAGE_SAVED,
    IMAGE_MOSTLY_INVALID, /* so it is better to start afresh */
    IMAGE_NOT_SAVED,
} CodeImageResult;

#ifdef __x86_64__

/* Comes first. A hash of the settings that an image depends on, or 0 if none can be used. */
uint64_t code_image_start(void);

/*
 * Before the first run. `stamp` must stand for the settings and the build. False, with nothing
 * changed, if the file is not a whole image with that stamp. It `is_own` if this very program
 * wrote it.
 */
bool code_image_load(int fd, uint64_t stamp, bool is_own);
CodeImageCost code_image_cost(void);
/* Between runs. Nothing is written if the file would be larger than `limit`. */
CodeImageResult code_image_save(int fd, uint64_t stamp, uint64_t limit);

#else

#define code_image_start() 0
#define code_image_load(fd, stamp, is_own) ((void)(stamp), false)
#define code_image_cost() ((CodeImageCost){0})
#define code_image_save(fd, stamp, limit) ((void)(limit), IMAGE_NOT_SAVED)

#endif
