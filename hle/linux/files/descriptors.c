/* Opening, copying, closing and controlling descriptors. */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/base/limits.h"
#include "hle/linux/base/syscall.h"
#include "hle/linux/files/files.h"
#include "hle/linux/signals/signals.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/close_range.h>
#include <linux/magic.h>
#include <string.h>
#include <unistd.h>

enum {
    ARM_F_GETLK64 = 12,
    ARM_F_SETLK64,
    ARM_F_SETLKW64
};

/* Opening a FIFO waits for its other end, which may be another of our threads. */
static bool open_may_wait(Call *call, const char *path, int flags)
{
    struct stat status;
    return !(flags & (O_NONBLOCK | O_DIRECTORY | O_PATH)) &&
           CALL_HOST(call, newfstatat, call->host[0], path, &status, 0) == 0 &&
           S_ISFIFO(status.st_mode);
}

/* The thread whose folder in /proc the guest's own path went through, or 0. */
static int thread_in_path(Call *call)
{
    char path[PATH_MAX];
    int tid = 0;
    if (mem_read_string(call->process->memory, call->arg[1], path, sizeof path) > 0)
        path_in_own_proc(call->process, path, &tid);
    return tid;
}

/* The time tells the program from a new file that has been given its inode number. */
static bool is_running_program(const Process *process, const struct stat *file)
{
    const struct stat *program = &process->executable_status;
    return file->st_ino == program->st_ino && file->st_dev == program->st_dev &&
           file->st_mtim.tv_sec == program->st_mtim.tv_sec &&
           file->st_mtim.tv_nsec == program->st_mtim.tv_nsec;
}

/* What Linux would refuse, and the host has no reason to. 0 or a negative errno. */
static int check_open(const Call *call, const struct stat *file)
{
    const int flags = call->arg[2];
    if (!S_ISREG(file->st_mode) || (flags & O_PATH))
        return 0;
    if ((flags & (O_ACCMODE | O_TRUNC)) && is_running_program(call->process, file))
        return -ETXTBSY;
    return !is_aarch64(call->process) && !(flags & ARM_O_LARGEFILE) && file->st_size > INT32_MAX
               ? -EOVERFLOW
               : 0;
}

/* As check_open, for a call that would empty the file before it could be looked at. */
static int check_before_truncating(Call *call)
{
    struct stat file;
    const int flags = call->host[2], how = flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0;
    if (!(flags & O_TRUNC) || (flags & O_EXCL) || call->retried ||
        CALL_HOST(call, newfstatat, call->host[0], call->data[1], &file, how) != 0)
        return 0;
    return check_open(call, &file);
}

int64_t sys_truncate(Call *call)
{
    struct stat file;
    if (CALL_HOST(call, newfstatat, AT_FDCWD, call->data[0], &file, 0) == 0 &&
        is_running_program(call->process, &file))
        return -ETXTBSY;
    return host_call(call->process->host, SYS_truncate, call->host);
}

int64_t sys_openat(Call *call)
{
    Process *process = call->process;
    int error = check_before_truncating(call);
    if (error)
        return error;
    const int64_t fd =
        call->on_helper || call_may_block(call) || open_may_wait(call, call->data[1], call->host[2])
            ? call_host_waiting(call, SYS_openat, call->host, RESULT_RESTARTABLE)
            : host_call(process->host, SYS_openat, call->host);
    struct stat status;
    if (fd < 0 || CALL_HOST(call, fstat, fd, &status) != 0)
        return fd;
    if ((error = check_open(call, &status))) {
        CALL_HOST(call, close, fd);
        return error;
    }
    descriptor_set(process, fd, descriptor_kind_of(process, &status), 0);
    /* By what was opened and not by its path, so that no link leads to our own memory. */
    if (descriptor_is_on(process, fd, &status, PROC_SUPER_MAGIC) && !(call->host[2] & O_PATH))
        return procfs_opened(call, fd, thread_in_path(call));
    if (call->arg[0] == AT_FDCWD || *(const char *)call->data[1] == '/')
        descriptor_note_path(process, fd, call->data[1]);
    return fd;
}

/* As on Linux, a waiting call keeps its file, and never turns to the next with that number. */
static void copy_for_waiters(Process *process, size_t fd)
{
    if (fd >= process->descriptor_capacity || !process->descriptors[fd].awaited)
        return;
    const Descriptor original = process->descriptors[fd];
    for (Thread *thread = TAILQ_FIRST(&process->threads); thread;
         thread = TAILQ_NEXT(thread, link)) {
        Call *waiter = &thread->call;
        if (!waiter->parked || waiter->on_helper || waiter->host[0] != (long)fd ||
            waiter->row->arguments[0].kind != ARG_DESCRIPTOR)
            continue;
        int copy = HOST_CALL(process->host, SYS_dup, fd);
        if (copy < 0 || (copy = host_hide_descriptor(copy)) < 0)
            return;
        descriptor_set(process, copy, original.kind, original.value);
        waiter->host[0] = copy;
        waiter->has_own_copy = true;
        call_wake(thread);
    }
}

int64_t sys_close(Call *call)
{
    copy_for_waiters(call->process, call->host[0]);
    descriptor_forget(call->process, call->host[0]);
    return CALL_HOST(call, close, call->host[0]);
}

int64_t sys_close_range(Call *call)
{
    /* Our own descriptors lie below this. */
    const uint32_t searched = 1 << 16;
    const uint32_t first = call->arg[0], last = call->arg[1];
    const int flags = call->arg[2] & ~CLOSE_RANGE_UNSHARE;
    if ((call->arg[2] & CLOSE_RANGE_UNSHARE) && call->process->thread_count > 1)
        return CALL_UNIMPLEMENTED(call, EINVAL, "CLOSE_RANGE_UNSHARE in one of several threads");
    if (flags || first > last)
        return CALL_HOST(call, close_range, first, last, flags);
    for (size_t fd = first; fd <= last && fd < call->process->descriptor_capacity; fd++) {
        if (host_descriptor_is_hidden(fd))
            continue;
        copy_for_waiters(call->process, fd);
        descriptor_forget(call->process, fd);
    }
    uint64_t start = first;
    for (uint32_t fd = first; fd <= last && fd < searched; fd++) {
        if (!host_descriptor_is_hidden(fd))
            continue;
        if (fd > start)
            CALL_HOST(call, close_range, start, fd - 1, 0);
        start = fd + 1;
    }
    return start <= last ? CALL_HOST(call, close_range, start, last, 0) : 0;
}

static int64_t copied(Call *call, int64_t copy)
{
    const Descriptor *original = copy >= 0 ? descriptor_get(call->process, call->host[0]) : NULL;
    if (original)
        descriptor_set(call->process, copy, original->kind, original->value);
    return copy;
}

int64_t sys_dup(Call *call)
{
    return copied(call, CALL_HOST(call, dup, call->host[0]));
}

int64_t sys_dup3(Call *call)
{
    if (host_descriptor_is_hidden(call->arg[1]) &&
        (uint64_t)call->arg[1] < limit_get(call->process, RLIMIT_NOFILE).soft)
        return CALL_UNIMPLEMENTED(call, EBADF, "the use of descriptor %d, which faultline holds,",
                                  (int)call->arg[1]);
    copy_for_waiters(call->process, call->host[1]);
    return copied(call, CALL_HOST(call, dup3, call->host[0], call->host[1], call->host[2]));
}

int64_t sys_dup2(Call *call)
{
    if (call->arg[0] != call->arg[1])
        return sys_dup3(call);
    return descriptor_get(call->process, call->host[0]) ? call->arg[0] : -EBADF;
}

static int64_t lock_record(Call *call, int command, const Layout *layout)
{
    Process *process = call->process;
    if (!call->state && layout_read(process, layout, call->arg[2],
                                    call->state = call_scratch(call, sizeof(struct flock))))
        return -EFAULT;
    const long *arguments = HOST_ARGUMENTS(call->host[0], command, call->state);
    if (command == F_SETLKW || command == F_OFD_SETLKW)
        return call_host_waiting(call, SYS_fcntl, arguments, RESULT_RESTARTABLE);
    const int64_t result = host_call(process->host, SYS_fcntl, arguments);
    if (result < 0 || (command != F_GETLK && command != F_OFD_GETLK))
        return result;
    struct flock *lock = call->state;
    lock->l_pid = pid_from_host(process, lock->l_pid);
    return layout_write(process, layout, call->arg[2], lock);
}

static int64_t exchange_owner(Call *call, int command)
{
    struct f_owner_ex owner = {0};
    if (command == F_SETOWN_EX && copy_in(call->process, call->arg[2], &owner, sizeof owner) != 0)
        return -EFAULT;
    owner.pid = pid_to_host(call->process, owner.pid);
    const int64_t result = CALL_HOST(call, fcntl, call->host[0], command, &owner);
    owner.pid = pid_from_host(call->process, owner.pid);
    if (result < 0 || command == F_SETOWN_EX)
        return result;
    return copy_out(call->process, call->arg[2], &owner, sizeof owner);
}

int64_t sys_fcntl(Call *call)
{
    const int fd = call->host[0], command = call->arg[1], value = call->arg[2];
    int64_t result;
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return copied(call, CALL_HOST(call, fcntl, fd, command, value));
    case F_GETFL:
        result = CALL_HOST(call, fcntl, fd, command);
        return result < 0 ? result : open_flags_from_host(result);
    case F_SETFL:
        return CALL_HOST(call, fcntl, fd, command, open_flags_to_host(value));
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
        return lock_record(call, command, &layout_flock);
    case ARM_F_GETLK64:
    case ARM_F_SETLK64:
    case ARM_F_SETLKW64:
        if (is_aarch64(call->process))
            return -EINVAL;
        return lock_record(call, command - ARM_F_GETLK64 + F_GETLK, &layout_flock64);
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return lock_record(call, command, &layout_flock64);
    case F_GETOWN_EX:
    case F_SETOWN_EX:
        return exchange_owner(call, command);
    case F_SETOWN:
        return CALL_HOST(call, fcntl, fd, command, pid_to_host(call->process, value));
    case F_GETOWN:
        return pid_from_host(call->process, CALL_HOST(call, fcntl, fd, command));
    case F_GETFD:
    case F_SETFD:
    case F_GETSIG:
    case F_SETSIG:
    case F_GETLEASE:
    case F_SETLEASE:
    case F_NOTIFY:
    case F_GETPIPE_SZ:
    case F_SETPIPE_SZ:
    case F_ADD_SEALS:
    case F_GET_SEALS:
        return CALL_HOST(call, fcntl, fd, command, value);
    default:
        return descriptor_get(call->process, fd) ? -EINVAL : -EBADF;
    }
}

static int64_t seek(Call *call, int64_t offset, int whence)
{
    if (whence == SEEK_SET)
        offset = directory_offset_to_host(call->process, call->host[0], offset);
    return CALL_HOST(call, lseek, call->host[0], offset, whence);
}

int64_t sys_lseek(Call *call)
{
    const int64_t offset = seek(call, call->arg[1], call->arg[2]);
    return offset > INT32_MAX && !is_aarch64(call->process) ? -EOVERFLOW : offset;
}

int64_t sys_llseek(Call *call)
{
    const int64_t offset = seek(call, (uint64_t)call->arg[1] << 32 | call->arg[2], call->arg[4]);
    *(int64_t *)call->data[3] = offset;
    return offset < 0 ? offset : 0;
}

int64_t sys_arm_fadvise(Call *call)
{
    return CALL_HOST(call, fadvise64, call->host[0], call->arg[2], call->arg[3], call->arg[1]);
}

int64_t sys_sync_file_range2(Call *call)
{
    return CALL_HOST(call, sync_file_range, call->host[0], call->arg[2], call->arg[3],
                     call->arg[1]);
}
