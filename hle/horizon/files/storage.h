/* The console's SD card. */
#pragma once

#include "hle/horizon/files/volume.h"

MUST_CHECK bool storage_attach(Horizon *h, Failure *failure);

/* The folder of --sdmc, or else a card in memory. */
Volume *storage_card(Horizon *h);

/* Where the program's file is on the card, as in "/3ds/game.3dsx". `path` has room for PATH_MAX. */
void storage_program_path(const Horizon *h, char *path);

/* Opens a file, creating it if asked to. */
MUST_CHECK int storage_open(Volume *volume, const char *path, bool for_writing, bool create,
                            Node **file);

/* Holds the files that take the place of Nintendo's. No path of the program's leads there. */
Volume *storage_stand_ins(Horizon *h);
/* Opens a blank file that stands in for the DSP's firmware. */
MUST_CHECK int storage_open_firmware(Horizon *h, Node **file);

typedef int64_t ReadFunction(void *source, uint64_t offset, void *out, size_t size);

/* Between a file and the program's memory. Each returns a count of bytes or a negative errno. */
int64_t copy_to_guest(Horizon *h, ReadFunction *read, void *source, uint64_t offset,
                      uint32_t address, uint32_t size);
int64_t copy_from_guest(Horizon *h, Node *file, uint64_t offset, uint32_t address, uint32_t size);
ReadFunction read_node;
