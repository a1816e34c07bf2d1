/* What becomes of each host call. One that has no row here is refused. */
#include "hle/host/sandbox/internal.h"

#include "core/base/alloc.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

typedef enum CallPolicy {
    UNKNOWN,
    HARMLESS, /* goes to the host as it is */
    SKIPPED,  /* succeeds, and does nothing */
    FAILS,
    HANDLED,
    MAKES_STREAM,
    MAKES_PAIR,
    /* The first argument of the rest is a descriptor. */
    SKIPPED_ON_FILE,
    LOOKS,
    READS,
    WRITES,
    RESIZES,
    ON_STREAM,
} CallPolicy;

typedef struct Rule {
    CallPolicy policy;
    Handler *handler;
    int error;
    const char *refused; /* what to tell the user, if the host might have allowed it */
} Rule;

static long pass(long number, const OpenFile *file, const long *arguments)
{
    return host_raw_call(number, HOST_ARGUMENTS(file->fd, arguments[1], arguments[2], arguments[3],
                                                arguments[4], arguments[5]));
}

/* Our stdout may be a file, of which nothing but the end is the guest's. */
static long write_bytes(Sandbox *box, long number, const OpenFile *file, const long *arguments)
{
    if (file->kind == FILE_DISCARD && number == SYS_write)
        return arguments[2];
    const bool positioned = number == SYS_pwrite64 || number == SYS_pwritev ||
                            (number == SYS_pwritev2 && arguments[3] != -1);
    if (file->kind == FILE_OUTPUT && positioned)
        return -ESPIPE;
    if (file->kind != FILE_IN_MEMORY)
        return pass(number, file, arguments);
    box->changed = true;
    box_note_access(box, file->inode, USE_CHANGES);
    const long written = pass(number, file, arguments);
    if (written > 0)
        inode_touch(box, file->inode);
    return written <= 0 || box_charge(box, written) ? written : -ENOSPC;
}

static long resize(Sandbox *box, long number, const OpenFile *file, const long *arguments)
{
    if (file->kind != FILE_IN_MEMORY)
        return -EINVAL;
    if (number == SYS_fallocate && !box_charge(box, arguments[3]))
        return -ENOSPC;
    box->changed = true;
    box_note_access(box, file->inode, USE_CHANGES);
    const long error = pass(number, file, arguments);
    if (!error)
        inode_touch(box, file->inode);
    return error;
}

static long on_file(Sandbox *box, CallPolicy policy, long number, const long *arguments)
{
    const OpenFile *file = file_at(box, arguments[0]);
    if (!file)
        return -EBADF;
    switch (policy) {
    case SKIPPED_ON_FILE:
        return 0;
    case READS:
        if (file->kind == FILE_OUTPUT)
            return -EBADF;
        box_note_access(box, file->inode, USE_READS);
        break;
    case WRITES:
        return write_bytes(box, number, file, arguments);
    case RESIZES:
        return resize(box, number, file, arguments);
    case ON_STREAM:
        if (file->kind != FILE_STREAM)
            return -ENOTSOCK;
        break;
    default:
        break;
    }
    return pass(number, file, arguments);
}

static long make_pair(Sandbox *box, long number, const long *arguments)
{
    const bool is_pipe = number == SYS_pipe2;
    int *ends = pointer(arguments[is_pipe ? 0 : 3]);
    if (!is_pipe && arguments[0] != AF_UNIX)
        return -EOPNOTSUPP;
    const long error = host_raw_call(number, arguments);
    if (error)
        return error;
    for (int i = 0; i < 2; i++)
        ends[i] = (int)file_install(box, ends[i], FILE_STREAM, NULL, arguments[1] & O_CLOEXEC);
    if (ends[1] < 0)
        box_close(box, HOST_ARGUMENTS(ends[0]));
    return ends[1] < 0 ? ends[1] : 0;
}

/* An address would lead out of the pair, and control data would name our descriptors. */
static long box_sendmsg(Sandbox *box, const long *arguments)
{
    const struct msghdr *message = pointer(arguments[1]);
    if (message->msg_namelen || message->msg_controllen)
        return box_refuse(box, "sending to an address, or with control data", EACCES);
    return on_file(box, ON_STREAM, SYS_sendmsg, arguments);
}

static long box_sendfile(Sandbox *box, const long *arguments)
{
    const OpenFile *to = file_at(box, arguments[0]), *from = file_at(box, arguments[1]);
    if (!to || !from)
        return -EBADF;
    /* These could block all threads. Programs then read and write for themselves. */
    if (to->kind == FILE_STREAM || (from->kind != FILE_ON_HOST && from->kind != FILE_IN_MEMORY))
        return -EINVAL;
    box_note_access(box, from->inode, USE_READS);
    return write_bytes(box, SYS_sendfile, to,
                       HOST_ARGUMENTS(0, from->fd, arguments[2], arguments[3]));
}

static long box_ioctl(Sandbox *box, const long *arguments)
{
    const OpenFile *file = file_at(box, arguments[0]);
    if (!file)
        return -EBADF;
    switch (arguments[1]) {
    case TCGETS:
    case TIOCGWINSZ:
        if (file->looks_like)
            return RAW(ioctl, file->looks_like, arguments[1], arguments[2]);
        return file->kind == FILE_OUTPUT ? pass(SYS_ioctl, file, arguments) : -ENOTTY;
    case FIONREAD:
        box_note_access(box, file->inode, USE_LOOKS);
        return pass(SYS_ioctl, file, arguments);
    case FIONBIO:
        return file->kind == FILE_STREAM ? pass(SYS_ioctl, file, arguments) : 0;
    case FIOCLEX:
    case FIONCLEX:
        return box_fcntl(box, HOST_ARGUMENTS(arguments[0], F_SETFD, arguments[1] == FIOCLEX));
    default:
        return -ENOTTY;
    }
}

static long box_epoll_ctl(Sandbox *box, const long *arguments)
{
    const OpenFile *watched = file_at(box, arguments[2]);
    if (!watched)
        return -EBADF;
    return on_file(box, ON_STREAM, SYS_epoll_ctl,
                   HOST_ARGUMENTS(arguments[0], arguments[1], watched->fd, arguments[3]));
}

int sandbox_poll(Host *host, struct pollfd *descriptors, size_t count, size_t guests,
                 const struct timespec *limit)
{
    struct pollfd *real = alloc_zeroed(count + 1, sizeof *real);
    for (size_t i = 0; i < count; i++) {
        const OpenFile *file = file_at(host->sandbox, descriptors[i].fd);
        real[i] = descriptors[i];
        if (i < guests && real[i].fd >= 0)
            real[i].fd = file ? file->fd : INT_MAX;
    }
    int ready = ppoll(real, count, limit, NULL);
    ready = ready < 0 ? -errno : ready;
    for (size_t i = 0; i < count; i++)
        descriptors[i].revents = real[i].revents;
    free(real);
    return ready;
}

static long box_ppoll(Sandbox *box, const long *arguments)
{
    return sandbox_poll(box->host, pointer(arguments[0]), arguments[1], arguments[1],
                        pointer(arguments[2]));
}

/* The Linux layer remembers the guest's new limit, and the host keeps its own. */
static long box_prlimit(Sandbox *box, const long *arguments)
{
    if (arguments[0] && arguments[2])
        return box_refuse(box, "changing another process", EPERM);
    return RAW(prlimit64, arguments[0], arguments[1], NULL, arguments[3]);
}

static long box_prctl(Sandbox *box, const long *arguments)
{
    switch (arguments[0]) {
    case PR_GET_DUMPABLE:
    case PR_GET_PDEATHSIG:
    case PR_GET_NO_NEW_PRIVS:
    case PR_GET_TIMERSLACK:
    case PR_GET_KEEPCAPS:
    case PR_GET_SECUREBITS:
    case PR_GET_THP_DISABLE:
    case PR_GET_TIMING:
    case PR_CAPBSET_READ:
        return host_raw_call(SYS_prctl, arguments);
    case PR_SET_NAME:
    case PR_SET_DUMPABLE:
    case PR_SET_PDEATHSIG:
    case PR_SET_NO_NEW_PRIVS:
    case PR_SET_TIMERSLACK:
    case PR_SET_THP_DISABLE:
        return 0;
    default:
        return box_refuse(box, "prctl", EINVAL);
    }
}

#define AS(name, policy) [SYS_##name] = {policy, NULL, 0, NULL}
#define BY(name, handler) [SYS_##name] = {HANDLED, handler, 0, NULL}
#define OWN(name) BY(name, box_##name)
#define FAIL(name, error, refused) [SYS_##name] = {FAILS, NULL, error, refused}

static const char signals[] = "signalling another process";

/* clang-format off */
static const Rule rules[] = {
    OWN(openat), OWN(close), OWN(close_range), OWN(dup), OWN(dup3), OWN(fcntl), OWN(ioctl),
    OWN(memfd_create), OWN(lseek), OWN(getdents64), OWN(truncate), OWN(sendfile),
    OWN(fstat), BY(newfstatat, box_fstatat), OWN(statx), OWN(statfs), AS(fstatfs, LOOKS),
    OWN(faccessat), OWN(faccessat2), OWN(readlinkat), OWN(getcwd), OWN(chdir), OWN(fchdir),
    OWN(umask), OWN(mkdirat), OWN(mknodat), OWN(symlinkat), OWN(linkat), OWN(unlinkat),
    OWN(renameat), OWN(renameat2), OWN(fchmod), OWN(fchmodat), OWN(fchown), OWN(fchownat),
    OWN(utimensat), OWN(flock),

    AS(read, READS), AS(readv, READS), AS(pread64, READS), AS(preadv, READS), AS(preadv2, READS),
    AS(write, WRITES), AS(writev, WRITES), AS(pwrite64, WRITES), AS(pwritev, WRITES),
    AS(pwritev2, WRITES), AS(ftruncate, RESIZES), AS(fallocate, RESIZES),
    AS(fsync, SKIPPED_ON_FILE), AS(fdatasync, SKIPPED_ON_FILE), AS(syncfs, SKIPPED_ON_FILE),
    AS(sync_file_range, SKIPPED_ON_FILE), AS(fadvise64, SKIPPED_ON_FILE),
    AS(readahead, SKIPPED_ON_FILE), AS(sync, SKIPPED),

    /* Programs expect file systems without these. */
    FAIL(splice, EINVAL, NULL), FAIL(tee, EINVAL, NULL), FAIL(copy_file_range, ENOSYS, NULL),
    FAIL(getxattr, ENOTSUP, NULL), FAIL(lgetxattr, ENOTSUP, NULL), FAIL(fgetxattr, ENOTSUP, NULL),
    FAIL(setxattr, ENOTSUP, NULL), FAIL(lsetxattr, ENOTSUP, NULL), FAIL(fsetxattr, ENOTSUP, NULL),
    FAIL(listxattr, ENOTSUP, NULL), FAIL(llistxattr, ENOTSUP, NULL), FAIL(flistxattr, ENOTSUP, NULL),

    AS(pipe2, MAKES_PAIR), AS(socketpair, MAKES_PAIR), AS(eventfd2, MAKES_STREAM),
    AS(timerfd_create, MAKES_STREAM), AS(timerfd_settime, ON_STREAM), AS(timerfd_gettime, ON_STREAM),
    AS(epoll_create1, MAKES_STREAM), OWN(epoll_ctl), AS(epoll_pwait, ON_STREAM), OWN(ppoll),
    OWN(sendmsg), AS(recvmsg, ON_STREAM), AS(shutdown, ON_STREAM), AS(getsockopt, ON_STREAM),
    AS(setsockopt, ON_STREAM), AS(getsockname, ON_STREAM), AS(getpeername, ON_STREAM),
    FAIL(socket, EACCES, "opening a socket"),

    AS(getpid, HARMLESS), AS(getppid, HARMLESS), AS(getpgid, HARMLESS), AS(getsid, HARMLESS),
    AS(getuid, HARMLESS), AS(geteuid, HARMLESS), AS(getresuid, HARMLESS), AS(getgid, HARMLESS),
    AS(getegid, HARMLESS), AS(getresgid, HARMLESS), AS(getgroups, HARMLESS), AS(capget, HARMLESS),
    AS(uname, HARMLESS), AS(sysinfo, HARMLESS), AS(getcpu, HARMLESS), AS(times, HARMLESS),
    AS(getrusage, HARMLESS), AS(clock_gettime, HARMLESS), AS(getpriority, HARMLESS),
    AS(ioprio_get, HARMLESS), AS(sched_getaffinity, HARMLESS), AS(sched_getparam, HARMLESS),
    AS(sched_getscheduler, HARMLESS), AS(sched_get_priority_max, HARMLESS),
    AS(sched_get_priority_min, HARMLESS), AS(sched_rr_get_interval, HARMLESS),
    AS(membarrier, HARMLESS), AS(futex, HARMLESS), AS(mincore, HARMLESS), AS(clock_getres, HARMLESS),
    AS(mlock2, SKIPPED), AS(munlock, SKIPPED), AS(munlockall, SKIPPED), AS(msync, SKIPPED),
    BY(prlimit64, box_prlimit), OWN(prctl), AS(setitimer, SKIPPED), AS(setpriority, SKIPPED),
    AS(sched_setaffinity, SKIPPED), AS(sched_setparam, SKIPPED), AS(sched_setscheduler, SKIPPED),

    FAIL(wait4, ECHILD, NULL), FAIL(waitid, ECHILD, NULL),
    FAIL(kill, EPERM, signals), FAIL(tkill, EPERM, signals), FAIL(tgkill, EPERM, signals),
    FAIL(rt_sigqueueinfo, EPERM, signals), FAIL(rt_tgsigqueueinfo, EPERM, signals),
};
/* clang-format on */

long sandbox_call(Host *host, long number, const long arguments[6])
{
    Sandbox *box = host->sandbox;
    const Rule *rule = (size_t)number < COUNT_OF(rules) ? &rules[number] : &(Rule){0};
    switch (rule->policy) {
    case UNKNOWN:
        return box_refuse(box, "a system call that reaches outside the process", EPERM);
    case HARMLESS:
        return host_raw_call(number, arguments);
    case SKIPPED:
        return 0;
    case FAILS:
        return box_refuse(box, rule->refused, rule->error);
    case HANDLED:
        return rule->handler(box, arguments);
    case MAKES_STREAM: /* the flags come last, and all their CLOEXEC bits are O_CLOEXEC */
        return file_install(box, host_raw_call(number, arguments), FILE_STREAM, NULL,
                            arguments[number == SYS_epoll_create1 ? 0 : 1] & O_CLOEXEC);
    case MAKES_PAIR:
        return make_pair(box, number, arguments);
    default:
        return on_file(box, rule->policy, number, arguments);
    }
}

bool sandbox_refuses(Host *host, const char *what)
{
    return host->sandbox && box_refuse(host->sandbox, what, EPERM);
}
