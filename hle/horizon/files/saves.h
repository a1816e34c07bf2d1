/* Save data and extdata. Each archive is a folder on the SD card, so that --sdmc keeps it. */
#pragma once

#include "hle/horizon/files/volume.h"

typedef enum SaveKind {
    SAVE_OWN, /* the program's save data, which needs no id */
    SAVE_EXTDATA,
    SAVE_SHARED_EXTDATA,
    SAVE_SYSTEM,
} SaveKind;

typedef struct Save {
    SaveKind kind;
    uint32_t id;
} Save;

/* Writes the folder's path on the card, and returns its length. `path` has room for PATH_MAX. */
size_t save_path(const Horizon *h, Save save, char *path);

/* These return 0 or a negative errno. A console comes with some archives, which opening makes. */
MUST_CHECK int save_open(Horizon *h, Save save);
MUST_CHECK int save_create(Horizon *h, Save save);
/* Creates it or empties it. */
MUST_CHECK int save_format(Horizon *h, Save save);
MUST_CHECK int save_delete(Horizon *h, Save save);

/* Fills `ids` with those that exist, in order, and returns their count. */
size_t save_list(Horizon *h, SaveKind kind, uint32_t *ids, size_t capacity);
