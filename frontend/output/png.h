/* Screenshots. */
#pragma once

#include "frontend/output/file.h"

/* Its context is a Picture. */
OutputWriter png_write;
