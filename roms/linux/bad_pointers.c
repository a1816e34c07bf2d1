// Gives each pointer argument of the system calls a bad address in turn, with the rest valid.
#include "check.h"

#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#ifndef __aarch64__
#define SYS_newfstatat SYS_fstatat64
#undef SYS_getresuid
#define SYS_getresuid SYS_getresuid32
#define SYS_getrlimit SYS_ugetrlimit
#endif

#define FAULTS(name, ...) faults(syscall(SYS_##name, __VA_ARGS__), #name "(" #__VA_ARGS__ ")")

static char *bad;
static long zeros[128];
static int failures, file, pair[2];

static void faults(long result, const char *call)
{
    if (result == -1 && errno == EFAULT)
        return;
    printf("%s at %p gave %ld (%s)\n", call, (void *)bad, result, strerror(errno));
    failures++;
}

static void paths(void)
{
    const long here = AT_FDCWD;
    FAULTS(openat, here, bad, O_RDONLY);
    FAULTS(newfstatat, here, bad, zeros, 0);
    FAULTS(statx, here, bad, 0, 0, zeros);
    FAULTS(faccessat, here, bad, 0);
    FAULTS(readlinkat, here, bad, zeros, 1);
    FAULTS(mkdirat, here, bad, 0);
    FAULTS(mknodat, here, bad, 0, 0);
    FAULTS(unlinkat, here, bad, 0);
    FAULTS(symlinkat, bad, here, "x");
    FAULTS(symlinkat, "x", here, bad);
    FAULTS(linkat, here, "file", here, bad, 0);
    FAULTS(renameat, here, "file", here, bad);
    FAULTS(fchmodat, here, bad, 0);
    FAULTS(fchownat, here, bad, -1, -1, 0);
    FAULTS(truncate, bad, 0);
    FAULTS(chdir, bad);
    FAULTS(statfs, bad, zeros);
    FAULTS(getxattr, "file", bad, zeros, 1);
    FAULTS(setxattr, "file", "user.a", bad, 1, 0);
    FAULTS(memfd_create, bad, 0);
    FAULTS(inotify_add_watch, inotify_init(), bad, IN_OPEN);
    FAULTS(mq_unlink, bad);
    FAULTS(execve, bad, zeros, zeros);
    FAULTS(execve, "/proc/self/exe", bad, zeros);
    FAULTS(execve, "/proc/self/exe", zeros, bad);
    FAULTS(execve, "/proc/self/exe", ((char *[]){bad, NULL}), zeros);
}

static void inputs(void)
{
    struct iovec vector = {bad, 8}, good = {zeros, 8};
    FAULTS(write, file, bad, 1);
    FAULTS(write, pair[0], bad, 1);
    FAULTS(writev, file, bad, 1);
    FAULTS(writev, file, &vector, 1);
    FAULTS(readv, file, bad, 1);
    FAULTS(fcntl, file, F_SETLK, bad);
    FAULTS(ioctl, file, FIONBIO, bad);
    FAULTS(utimensat, AT_FDCWD, "file", bad, 0);
    FAULTS(sendfile, pair[0], file, bad, 1);
    FAULTS(ppoll, bad, 1, zeros, NULL, 8);
    FAULTS(ppoll, NULL, 0, bad, NULL, 8);
    FAULTS(ppoll, NULL, 0, zeros, bad, 8);
    FAULTS(pselect6, 1, bad, NULL, NULL, zeros, NULL);
    FAULTS(pselect6, 0, NULL, NULL, NULL, zeros, bad);
    FAULTS(epoll_ctl, epoll_create1(0), EPOLL_CTL_ADD, pair[0], bad);
    FAULTS(bind, pair[0], bad, 8);
    FAULTS(connect, pair[0], bad, 8);
    FAULTS(sendto, pair[0], zeros, 1, 0, bad, 8);
    FAULTS(sendmsg, pair[0], bad, 0);
    FAULTS(sendmsg, pair[0], (&(struct msghdr){.msg_iov = &vector, .msg_iovlen = 1}), 0);
    FAULTS(sendmsg, pair[0], (&(struct msghdr){.msg_control = bad, .msg_controllen = 32}), 0);
    FAULTS(sendmmsg, pair[0], bad, 1, 0);
    FAULTS(recvmsg, pair[1], bad, 0);
    FAULTS(setsockopt, pair[0], SOL_SOCKET, SO_SNDBUF, bad, 4);
    FAULTS(rt_sigaction, SIGUSR1, bad, NULL, 8);
    FAULTS(rt_sigprocmask, SIG_BLOCK, bad, NULL, 8);
    FAULTS(rt_sigsuspend, bad, 8);
    FAULTS(rt_sigtimedwait, bad, NULL, zeros, 8);
    FAULTS(rt_sigqueueinfo, getpid(), 0, bad);
    FAULTS(sigaltstack, bad, NULL);
    FAULTS(signalfd4, -1, bad, 8, 0);
    FAULTS(nanosleep, bad, NULL);
    FAULTS(setitimer, 0, bad, NULL);
    FAULTS(timer_create, CLOCK_MONOTONIC, bad, zeros);
    FAULTS(timerfd_settime, timerfd_create(CLOCK_MONOTONIC, 0), 0, bad, NULL);
    FAULTS(futex, bad, FUTEX_WAIT_PRIVATE, 0, NULL);
    FAULTS(futex, zeros, FUTEX_WAIT_PRIVATE, 0, bad);
    FAULTS(prlimit64, 0, 0, bad, NULL);
    FAULTS(prctl, PR_SET_NAME, bad);
    FAULTS(sched_setaffinity, 0, 128, bad);
    FAULTS(capget, bad, NULL);
    FAULTS(semop, 0, bad, 1);
    FAULTS(msgsnd, 0, bad, 1, 0);
    FAULTS(process_vm_readv, getpid(), &good, 1, &vector, 1, 0);
}

static void outputs(void)
{
    socklen_t size = 64;
    CHECK(lseek(file, 0, SEEK_SET) == 0 && write(pair[0], "x", 1) == 1);
    FAULTS(read, file, bad, 1);
    FAULTS(readv, file, (&(struct iovec){bad, 1}), 1);
    FAULTS(recvfrom, pair[1], bad, 1, 0, NULL, NULL);
    FAULTS(getdents64, open(".", O_RDONLY), bad, 1024);
    FAULTS(newfstatat, AT_FDCWD, ".", bad, 0);
    FAULTS(fstat, file, bad);
    FAULTS(statx, AT_FDCWD, ".", 0, 0, bad);
    FAULTS(fstatfs, file, bad);
    FAULTS(readlinkat, AT_FDCWD, "/proc/self/exe", bad, 8);
    FAULTS(getcwd, bad, PAGE);
    FAULTS(pipe2, bad, 0);
    FAULTS(ioctl, file, FIONREAD, bad);
    FAULTS(socketpair, AF_UNIX, SOCK_STREAM, 0, bad);
    FAULTS(getsockname, pair[0], bad, &size);
    FAULTS(getsockname, pair[0], zeros, bad);
    FAULTS(getsockopt, pair[0], SOL_SOCKET, SO_TYPE, bad, &size);
    FAULTS(rt_sigaction, SIGUSR1, NULL, bad, 8);
    FAULTS(rt_sigprocmask, SIG_BLOCK, NULL, bad, 8);
    FAULTS(rt_sigpending, bad, 8);
    FAULTS(sigaltstack, NULL, bad);
    FAULTS(clock_gettime, CLOCK_REALTIME, bad);
    FAULTS(gettimeofday, bad, NULL);
    FAULTS(getitimer, 0, bad);
    FAULTS(timer_create, CLOCK_MONOTONIC, NULL, bad);
    FAULTS(times, bad);
    FAULTS(getrusage, 0, bad);
    FAULTS(getrlimit, 0, bad);
    FAULTS(uname, bad);
    FAULTS(sysinfo, bad);
    FAULTS(getrandom, bad, 8, 0);
    FAULTS(getresuid, zeros, zeros, bad);
    FAULTS(getcpu, bad, NULL, NULL);
    FAULTS(sched_getaffinity, 0, 128, bad);
    FAULTS(prctl, PR_GET_NAME, bad);
    FAULTS(mincore, (uintptr_t)zeros & -PAGE, PAGE, bad);
    FAULTS(futex, bad, FUTEX_LOCK_PI_PRIVATE, 0, NULL);
    if (fork() == 0)
        _exit(0);
    FAULTS(wait4, -1, bad, 0, NULL);
}

int main(void)
{
    char *const unreadable[] = {(char *)16, map_pages(1, PROT_NONE, MAP_PRIVATE), (char *)-16,
                                (char *)(UINTPTR_MAX / 2 + 1 + (UINTPTR_MAX >> 2))};
    file = open("file", O_RDWR | O_CREAT, 0600);
    CHECK(write(file, "text", 4) == 4 && socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
    for (size_t i = 0; i < COUNT_OF(unreadable); i++) {
        bad = (char *)((uintptr_t)unreadable[i] & -8);
        paths();
        memset(zeros, 0, sizeof zeros);
        inputs();
        outputs();
    }
    bad = map_pages(1, PROT_READ, MAP_PRIVATE);
    outputs();
    return failures != 0;
}
