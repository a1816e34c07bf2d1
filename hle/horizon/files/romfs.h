/* The program's read-only files. It parses the image itself; this serves the bytes. */
#pragma once

#include "hle/horizon/files/storage.h"
#include "hle/horizon/formats/image.h"

/* From --romfs, or else from the program's own 3DSX, CIA or CXI, if it was loaded from one. */
MUST_CHECK bool romfs_attach(Horizon *h, const Image *packed, Failure *failure);
void romfs_detach(Horizon *h);

/* The image's size, or 0 if there is none. For an ELF file, this looks for a 3DSX beside it. */
uint64_t romfs_find(Horizon *h);

/* Its source is the Horizon. */
ReadFunction read_romfs;
