/* The semihosting calls on files and the console. */
#pragma once

#include "hle/semihosting/state.h"

Handler semihost_open, semihost_close, semihost_read, semihost_write, semihost_seek, semihost_flen,
    semihost_istty, semihost_remove, semihost_rename, semihost_tmpnam;
Handler semihost_readc, semihost_writec, semihost_write0;

void semihost_close_all(Semihost *semihost);
