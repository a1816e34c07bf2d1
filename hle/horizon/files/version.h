/* The two system titles from which programs read the console's version. */
#pragma once

#include "hle/horizon/files/volume.h"

/* Opens the title's RomFS image. Returns -ENOENT for any other title. */
MUST_CHECK int version_open_title(Horizon *h, uint64_t title, Node **image);
