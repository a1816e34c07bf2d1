/* The table of descriptors, which learns each one's kind when it is first used. */
#include "hle/linux/base/descriptors.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

void descriptor_forget(Process *process, size_t fd)
{
    if (process->last_opened.path && fd == (size_t)process->last_opened.fd)
        process->last_opened.path[0] = '\0';
    if (fd < process->descriptor_capacity) {
        arena_free(process->arena, process->descriptors[fd].offsets);
        process->descriptors[fd] = (Descriptor){0};
    }
}

void descriptor_set(Process *process, int fd, DescriptorKind kind, uint64_t value)
{
    if ((size_t)fd >= process->descriptor_capacity) {
        process->descriptor_capacity = 2 * (size_t)fd + 16;
        process->descriptors = arena_resize(process->arena, process->descriptors,
                                            process->descriptor_capacity * sizeof(Descriptor));
    }
    descriptor_forget(process, fd);
    process->descriptors[fd] = (Descriptor){.kind = kind, .value = value};
    if (kind == DESCRIPTOR_SIGNALS)
        process->signalfd_end = max_u64(process->signalfd_end, fd + 1);
}

DescriptorKind descriptor_kind_of(const Process *process, const struct stat *status)
{
    const unsigned memory_devices = 1, random_device = 8, urandom_device = 9;
    if (S_ISSOCK(status->st_mode))
        return DESCRIPTOR_SOCKET;
    if (!S_ISCHR(status->st_mode))
        return S_ISFIFO(status->st_mode) || !(status->st_mode & S_IFMT) ? DESCRIPTOR_STREAM
                                                                        : DESCRIPTOR_FILE;
    if (major(status->st_rdev) != memory_devices)
        return DESCRIPTOR_DEVICE;
    const bool random =
        minor(status->st_rdev) == random_device || minor(status->st_rdev) == urandom_device;
    return random && host_is_seeded(process->host) ? DESCRIPTOR_SEEDED_RANDOM : DESCRIPTOR_FILE;
}

/* Some kernels give eventfds and their like the mode of a regular file. */
bool descriptor_is_on(Process *process, int fd, const struct stat *status, long file_system)
{
    struct statfs mounted;
    return (S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)) && major(status->st_dev) == 0 &&
           status->st_blocks == 0 && HOST_CALL(process->host, SYS_fstatfs, fd, &mounted) == 0 &&
           mounted.f_type == file_system;
}

Descriptor *descriptor_get(Process *process, int fd)
{
    struct stat status;
    if ((size_t)fd < process->descriptor_capacity && process->descriptors[fd].kind)
        return &process->descriptors[fd];
    if (HOST_CALL(process->host, SYS_fstat, fd, &status) != 0)
        return NULL;
    descriptor_set(process, fd,
                   descriptor_is_on(process, fd, &status, ANON_INODE_FS_MAGIC)
                       ? DESCRIPTOR_STREAM
                       : descriptor_kind_of(process, &status),
                   0);
    return &process->descriptors[fd];
}

void descriptors_start(Process *process)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && host_is_seeded(process->host); fd++) {
        Descriptor *output = descriptor_get(process, fd);
        if (output)
            output->never_parks = true;
    }
}

bool descriptor_blocks(Process *process, int fd)
{
    return !(HOST_CALL(process->host, SYS_fcntl, fd, F_GETFL) & O_NONBLOCK);
}

bool descriptor_is_ready(Process *process, int fd, short events)
{
    struct pollfd wanted = {.fd = fd, .events = events};
    return HOST_CALL(process->host, SYS_ppoll, &wanted, 1, &(struct timespec){0}) > 0;
}

void descriptor_note_path(Process *process, int fd, const char *path)
{
    arena_free(process->arena, process->last_opened.path);
    process->last_opened.path = arena_string(process->arena, path);
    process->last_opened.fd = fd;
}

bool descriptor_path(Process *process, int fd, char *path)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const long length =
        HOST_CALL(process->host, SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    if (length <= 0 && process->last_opened.path && fd == process->last_opened.fd)
        snprintf(path, PATH_MAX, "%s", process->last_opened.path);
    return length > 0 || HOST_CALL(process->host, SYS_fcntl, fd, F_GETFD) >= 0;
}

void descriptor_drop_own_copy(Call *call)
{
    descriptor_forget(call->process, call->host[0]);
    host_close_hidden(call->host[0]);
    call->has_own_copy = false;
}
