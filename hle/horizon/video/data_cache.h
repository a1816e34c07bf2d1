/* The 3DS's side of --check cache. Without that option, these do nothing. */
#pragma once

#include "hle/horizon/kernel/ipc.h"
#include "hle/horizon/video/misuse.h"

/* Call before the program runs. */
void data_cache_attach(Horizon *h);
void data_cache_flush(Horizon *h, uint32_t address, uint64_t size);
/* Serves every service's commands to flush, store or invalidate an address and a size. */
CommandHandler data_cache_serve;

/* A device is about to read the range. `reading` is as in "the GPU reads the texture". */
void data_cache_check(Horizon *h, const CommandOrigin *origin, const char *reading,
                      uint32_t address, uint32_t size);
/* The same for a device that no request has set going. The first thread is blamed. */
void data_cache_check_without_origin(Horizon *h, const char *reading, uint32_t address,
                                     uint32_t size);
