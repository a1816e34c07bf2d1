/*
 * Remembers the files that a run has read. Each process appends what it reads to one file in
 * memory, which is searched before a write.
 */
#include "frontend/output/inputs.h"

#include "frontend/process/descriptor.h"
#include "hle/host/host.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RECENT_COUNT = 4096,
    IDS_PER_READ = 512,
};

/* A deleted file's inode number is soon used again, so the time of its creation counts too. */
typedef struct FileId {
    uint64_t device, inode, created_ns;
} FileId;

static int log_fd = -1;
static FileId recent[RECENT_COUNT]; /* keeps a file that is opened in a loop out of the log */

static bool identify(int folder, const char *path, FileId *id)
{
    struct statx status;
    if (log_fd < 0 ||
        statx(folder, path, AT_EMPTY_PATH, STATX_TYPE | STATX_INO | STATX_BTIME, &status) != 0 ||
        !S_ISREG(status.stx_mode))
        return false;
    *id = (FileId){(uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor, status.stx_ino, 0};
    if (status.stx_mask & STATX_BTIME)
        id->created_ns = status.stx_btime.tv_sec * SECOND_NS + status.stx_btime.tv_nsec;
    return true;
}

static void add(int folder, const char *path)
{
    FileId id;
    if (!identify(folder, path, &id))
        return;
    FileId *slot = &recent[id.inode % RECENT_COUNT];
    if (memcmp(slot, &id, sizeof id) != 0 && write_whole(log_fd, &id, sizeof id) == 0)
        *slot = id;
}

static bool include(int folder, const char *path)
{
    FileId id, logged[IDS_PER_READ];
    if (!identify(folder, path, &id))
        return false;
    ssize_t size;
    for (off_t at = 0; (size = pread(log_fd, logged, sizeof logged, at)) > 0; at += size) {
        for (size_t i = 0; i < size / sizeof id; i++) {
            if (memcmp(&logged[i], &id, sizeof id) == 0)
                return true;
        }
    }
    return false;
}

static void add_inherited_descriptors(void)
{
    inputs_add_open(STDIN_FILENO);
    DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
            inputs_add_open(fd);
    }
    if (listing)
        closedir(listing);
}

void inputs_start(int log)
{
    const int fd = log >= 0 ? log : memfd_create("faultline-inputs", MFD_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND) != 0)
        return;
    log_fd = host_hide_descriptor(fd);
    if (log < 0)
        add_inherited_descriptors();
}

int inputs_log(void)
{
    return log_fd;
}

void inputs_add(const char *path)
{
    add(AT_FDCWD, path);
}

void inputs_add_open(int fd)
{
    add(fd, "");
}

bool inputs_include(const char *path)
{
    return include(AT_FDCWD, path);
}

bool inputs_include_open(int fd)
{
    return include(fd, "");
}
