#include "core/debug/scouts.h"

#include "core/base/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_SCOUTS = 8,
    POLL_MS = 20,
};

/* It takes every so many indexes, writes a byte for each that fails, and ends at the first other.
 */
typedef struct Scout {
    pid_t pid;
    int pipe;
} Scout;

typedef struct Mission {
    size_t count, scouts;
    ScoutTest *test;
    void *context;
} Mission;

static void end_quietly(const Failure *failure)
{
    _exit(failure->status);
}

static _Noreturn void work(const Mission *mission, size_t index, int pipe)
{
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGSEGV);
    sigdelset(&others, SIGBUS);
    sigprocmask(SIG_SETMASK, &others, NULL);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    fatal_set_handler(end_quietly);
    while (index < mission->count && !mission->test(mission->context, index) &&
           write(pipe, "", 1) == 1)
        index += mission->scouts;
    _exit(0);
}

static Scout send_scout(const Mission *mission, size_t first)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (Scout){-1, -1};
    /* Unlike fork's, this child sends no SIGCHLD, which a live guest would get. */
    const pid_t pid = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
    if (pid == 0)
        work(mission, first, ends[1]);
    close(ends[1]);
    return (Scout){pid, ends[0]};
}

static void recall(Scout scout)
{
    if (scout.pipe >= 0)
        close(scout.pipe);
    if (scout.pid < 0)
        return;
    kill(scout.pid, SIGKILL);
    while (waitpid(scout.pid, NULL, __WCLONE) < 0 && errno == EINTR)
        continue;
}

static bool reports_failure(Scout scout, const volatile sig_atomic_t *interrupted)
{
    char byte;
    while (scout.pid > 0 && !*interrupted)
        if (poll(&(struct pollfd){.fd = scout.pipe, .events = POLLIN}, 1, POLL_MS) > 0)
            return read(scout.pipe, &byte, 1) == 1;
    return false;
}

size_t scouts_find_first(size_t count, size_t most_scouts, ScoutTest *test, void *context,
                         const volatile sig_atomic_t *interrupted)
{
    cpu_set_t allowed;
    const size_t cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : MOST_SCOUTS;
    most_scouts = min_u64(most_scouts, min_u64(cores, MOST_SCOUTS));
    const Mission mission = {count, min_u64(count, most_scouts), test, context};
    if (mission.scouts == 0)
        return 0;
    Scout scouts[MOST_SCOUTS];
    for (size_t i = 0; i < mission.scouts; i++)
        scouts[i] = send_scout(&mission, i);
    size_t index = 0;
    while (index < count && reports_failure(scouts[index % mission.scouts], interrupted))
        index++;
    for (size_t i = 0; i < mission.scouts; i++)
        recall(scouts[i]);
    return index;
}
