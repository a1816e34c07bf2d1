/* A file that the user named, read through hle/host. */
#pragma once

#include "hle/horizon/horizon.h"

typedef struct HostFile {
    int fd;
    uint64_t size;
    bool is_folder;
} HostFile;

MUST_CHECK bool host_file_open(Horizon *h, const char *path, HostFile *file, Failure *failure);
void host_file_close(Horizon *h, HostFile *file);

/* False unless all of it was there. */
MUST_CHECK bool host_file_read(Horizon *h, const HostFile *file, uint64_t offset, void *out,
                               size_t size);
