/* The tables of names, and how a value is spelled with one. */
#include "hle/linux/base/names.h"

#include "hle/linux/base/layouts.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

#define N(constant)                                                                                \
    {                                                                                              \
        (uint32_t)(constant), #constant                                                            \
    }
#define NAMES(table, choice_mask, ...)                                                             \
    static const Name table##_list[] = {__VA_ARGS__};                                              \
    const Names names_##table = {choice_mask, table##_list, COUNT_OF(table##_list)}
#define CHOICES(table, ...) NAMES(table, UINT32_MAX, __VA_ARGS__)

const Names names_none = {0};
CHOICES(signal, N(SIGHUP), N(SIGINT), N(SIGQUIT), N(SIGILL), N(SIGTRAP), N(SIGABRT), N(SIGBUS),
        N(SIGFPE), N(SIGKILL), N(SIGUSR1), N(SIGSEGV), N(SIGUSR2), N(SIGPIPE), N(SIGALRM),
        N(SIGTERM), N(SIGSTKFLT), N(SIGCHLD), N(SIGCONT), N(SIGSTOP), N(SIGTSTP), N(SIGTTIN),
        N(SIGTTOU), N(SIGURG), N(SIGXCPU), N(SIGXFSZ), N(SIGVTALRM), N(SIGPROF), N(SIGWINCH),
        N(SIGIO), N(SIGPWR), N(SIGSYS));
CHOICES(clock, N(CLOCK_REALTIME), N(CLOCK_MONOTONIC), N(CLOCK_PROCESS_CPUTIME_ID),
        N(CLOCK_THREAD_CPUTIME_ID), N(CLOCK_MONOTONIC_RAW), N(CLOCK_REALTIME_COARSE),
        N(CLOCK_MONOTONIC_COARSE), N(CLOCK_BOOTTIME));
CHOICES(directory, N(AT_FDCWD));
CHOICES(fcntl, N(F_DUPFD), N(F_GETFD), N(F_SETFD), N(F_GETFL), N(F_SETFL), N(F_GETLK), N(F_SETLK),
        N(F_SETLKW), {12, "F_GETLK64"}, {13, "F_SETLK64"}, {14, "F_SETLKW64"}, N(F_DUPFD_CLOEXEC));
CHOICES(seek, N(SEEK_SET), N(SEEK_CUR), N(SEEK_END), N(SEEK_DATA), N(SEEK_HOLE));
CHOICES(family, N(AF_UNIX), N(AF_INET), N(AF_INET6), N(AF_NETLINK));
CHOICES(limit, N(RLIMIT_CPU), N(RLIMIT_FSIZE), N(RLIMIT_DATA), N(RLIMIT_STACK), N(RLIMIT_CORE),
        N(RLIMIT_NPROC), N(RLIMIT_NOFILE), N(RLIMIT_AS));
CHOICES(mask_change, N(SIG_BLOCK), N(SIG_UNBLOCK), N(SIG_SETMASK));
NAMES(at, 0, N(AT_SYMLINK_NOFOLLOW), N(AT_REMOVEDIR), N(AT_SYMLINK_FOLLOW), N(AT_NO_AUTOMOUNT),
      N(AT_EMPTY_PATH));
NAMES(open, O_ACCMODE, N(O_RDONLY), N(O_WRONLY), N(O_RDWR), N(O_CREAT), N(O_EXCL), N(O_NOCTTY),
      N(O_TRUNC), N(O_APPEND), N(O_NONBLOCK), {ARM_O_DIRECT, "O_DIRECT"},
      {ARM_O_LARGEFILE, "O_LARGEFILE"}, {ARM_O_NOFOLLOW, "O_NOFOLLOW"}, N(O_CLOEXEC), N(O_PATH),
      {ARM_O_DIRECTORY, "O_DIRECTORY"});
NAMES(access, 0, N(F_OK), N(R_OK), N(W_OK), N(X_OK));
NAMES(descriptor, 0, N(O_NONBLOCK), N(O_CLOEXEC));
NAMES(protection, 0, N(PROT_NONE), N(PROT_READ), N(PROT_WRITE), N(PROT_EXEC));
NAMES(map, MAP_TYPE, N(MAP_SHARED), N(MAP_PRIVATE), N(MAP_FIXED), N(MAP_ANONYMOUS),
      N(MAP_DENYWRITE), N(MAP_NORESERVE), N(MAP_POPULATE), N(MAP_STACK), N(MAP_FIXED_NOREPLACE));
NAMES(clone, 0, N(CLONE_VM), N(CLONE_FS), N(CLONE_FILES), N(CLONE_SIGHAND), N(CLONE_PIDFD),
      N(CLONE_VFORK), N(CLONE_THREAD), N(CLONE_SYSVSEM), N(CLONE_SETTLS), N(CLONE_PARENT_SETTID),
      N(CLONE_CHILD_CLEARTID), N(CLONE_CHILD_SETTID), N(SIGCHLD));
NAMES(futex, FUTEX_PRIVATE_FLAG - 1, N(FUTEX_WAIT), N(FUTEX_WAKE), N(FUTEX_REQUEUE),
      N(FUTEX_CMP_REQUEUE), N(FUTEX_WAKE_OP), N(FUTEX_LOCK_PI), N(FUTEX_UNLOCK_PI),
      N(FUTEX_WAIT_BITSET), N(FUTEX_WAKE_BITSET), N(FUTEX_PRIVATE_FLAG), N(FUTEX_CLOCK_REALTIME));

static bool name_applies(const Names *names, uint32_t named, uint32_t value)
{
    if (names->choice_mask && (named & ~names->choice_mask) == 0)
        return (value & names->choice_mask) == named;
    return named ? (value & named) == named : value == 0;
}

void names_write(FILE *out, const Names *names, uint32_t value)
{
    const char *separator = "";
    uint32_t unnamed = value;
    for (size_t i = 0; i < names->count; i++) {
        if (name_applies(names, names->names[i].value, value)) {
            fprintf(out, "%s%s", separator, names->names[i].name);
            separator = "|";
            unnamed &= ~names->names[i].value;
        }
    }
    if (unnamed || !*separator)
        fprintf(out, names->choice_mask == UINT32_MAX ? "%s%d" : "%s%#x", separator, unnamed);
}

const char *signal_name(int signal)
{
    return signal > 0 && signal <= SIGSYS ? signal_list[signal - 1].name : NULL;
}
