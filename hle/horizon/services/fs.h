/* What fs:USER shares with the sessions of open files and folders. */
#pragma once

#include "hle/horizon/files/storage.h"
#include "hle/horizon/kernel/ipc.h"

#define RESULT_FS_NOT_FOUND 0xc8804478U
#define RESULT_FS_BAD_OPEN_FLAGS 0xc92044e6U
#define RESULT_FS_UNSUPPORTED_FLAGS 0xe0c046f8U
#define RESULT_FS_BEYOND_END 0xe0e046c1U

#define FIXED_SIZE_HELP "a file in extdata keeps the size that FSUSER_CreateFile gave it"

enum {
    OPEN_READ = 1,
    OPEN_WRITE = 2,
    OPEN_CREATE = 4,
    OPEN_FIXED_SIZE = 1 << 30, /* ours, for a file in extdata */
};

/* For 0 or a negative errno. */
Result fs_result(int64_t error);

CommandHandler fs_set_priority, fs_get_priority;

/* These two take over a node that is open. */
Session *file_session(Horizon *h, Node *file, uint32_t open_flags);
Session *folder_session(Horizon *h, Node *folder);
Session *romfs_session(Horizon *h, uint64_t size);
