/* The calls about names and their files that need more than forwarding. */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/durations.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/files/files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static int64_t with_guest_inode(Call *call, struct stat *status, int64_t result)
{
    status->st_ino = inode_for_guest(call->process, status->st_ino);
    return result;
}

static const char *stat_path(Call *call, int64_t flags)
{
    return flags & AT_SYMLINK_NOFOLLOW ? call->data[1] : path_followed(call, 1);
}

int64_t sys_fstatat(Call *call)
{
    /* glibc's fstat, for which the host need not look at a path. */
    if (call->arg[3] == AT_EMPTY_PATH && call->arg[0] >= 0 && !*(const char *)call->data[1])
        return with_guest_inode(call, call->data[2],
                                CALL_HOST(call, fstat, call->host[0], call->data[2]));
    return with_guest_inode(call, call->data[2],
                            CALL_HOST(call, newfstatat, call->host[0],
                                      stat_path(call, call->arg[3]), call->data[2], call->arg[3]));
}

int64_t sys_fstat(Call *call)
{
    return with_guest_inode(call, call->data[1],
                            CALL_HOST(call, fstat, call->host[0], call->data[1]));
}

int64_t sys_statx(Call *call)
{
    struct statx *status = call->data[4];
    const int64_t result = CALL_HOST(call, statx, call->host[0], stat_path(call, call->arg[2]),
                                     call->arg[2], call->arg[3], status);
    status->stx_ino = inode_for_guest(call->process, status->stx_ino);
    return result;
}

/* Libcs pass the size with the padding that the kernel's packed structure lacks, or without. */
static int64_t statfs_sized(Call *call, long number)
{
    const int64_t size = layout_statfs64.guest_size[ARCH_ARM];
    if (call->arg[1] != size && call->arg[1] != size + 4)
        return -EINVAL;
    return HOST_CALL(call->process->host, number, call->host[0], call->data[2]);
}

int64_t sys_statfs64(Call *call)
{
    return statfs_sized(call, SYS_statfs);
}

int64_t sys_fstatfs64(Call *call)
{
    return statfs_sized(call, SYS_fstatfs);
}

/* What a link in /proc says of the guest, where the host's would speak of faultline. */
static bool own_link(Call *call, char *target)
{
    Process *process = call->process;
    char path[PATH_MAX];
    int tid;
    if (mem_read_string(process->memory, call->arg[1], path, sizeof path) < 0)
        return false;
    /* Libraries that read /proc open the process's folder first. */
    char folder[PATH_MAX];
    if (strcmp(path, "exe") == 0 && descriptor_path(process, call->host[0], folder))
        snprintf(path, sizeof path, "%.*s/exe", PATH_MAX - (int)sizeof "/exe", folder);
    const char *rest = path_in_own_proc(process, path, &tid);
    if (rest && strcmp(rest, "exe") == 0)
        return snprintf(target, PATH_MAX, "%s", process->executable) > 0;
    if (strcmp(path, "/proc/self") == 0)
        return snprintf(target, PATH_MAX, "%d", process_id(process)) > 0;
    return strcmp(path, "/proc/thread-self") == 0 &&
           snprintf(target, PATH_MAX, "%d/task/%d", process_id(process), tid) > 0;
}

int64_t sys_readlinkat(Call *call)
{
    char target[PATH_MAX];
    if (call->host[3] == 0 || !own_link(call, target))
        return host_call(call->process->host, SYS_readlinkat, call->host);
    const size_t size = min_u64(strlen(target), call->host[3]);
    memcpy(call->data[2], target, size);
    return size;
}

/* The host's folder if there is one: the program may go on to write there. */
int64_t sys_chdir(Call *call)
{
    char path[PATH_MAX];
    if (mem_read_string(call->process->memory, call->arg[0], path, sizeof path) < 0)
        return -EFAULT;
    path_to_host(call->process, path, PATH_ON_HOST);
    const int64_t result = CALL_HOST(call, chdir, path);
    return result == -ENOENT ? CALL_HOST(call, chdir, call->data[0]) : result;
}

int64_t sys_futimesat(Call *call)
{
    struct timespec *times = call->data[2];
    for (int i = 0; times && i < 2; i++) {
        if ((uint64_t)times[i].tv_nsec >= SECOND_NS / MICROSECOND)
            return -EINVAL;
        times[i].tv_nsec *= MICROSECOND;
    }
    return CALL_HOST(call, utimensat, call->host[0], call->data[1], times, 0);
}
