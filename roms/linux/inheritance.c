// What a thread, a forked child and a new program keep of their maker's, and what they do not.
// rom musl: musl
#include "check.h"

#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <time.h>

enum {
    SIGNAL_FD = 20,
    LAST_SIGNAL = 64
};

/* An emulator has uses of its own for these. */
static const int awkward[] = {SIGBUS, SIGSEGV, LAST_SIGNAL};

static void exec_as(char *role)
{
    const pid_t child = fork();
    if (child == 0) {
        sigset_t set;
        sigemptyset(&set);
        for (size_t i = 0; i < COUNT_OF(awkward); i++) {
            sigaddset(&set, awkward[i]);
            mask_signal(role[0] == 'b' ? SIG_BLOCK : SIG_UNBLOCK, awkward[i]);
            CHECK(signal(awkward[i], role[0] == 'b' ? SIG_DFL : SIG_IGN) != SIG_ERR);
            CHECK(kill(getpid(), awkward[i]) == 0);
        }
        CHECK(dup2(signalfd(-1, &set, SFD_NONBLOCK), SIGNAL_FD) == SIGNAL_FD);
        CHECK(setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 0}, {1000, 0}}, NULL) == 0);
        execl("/proc/self/exe", "self", role, NULL);
    }
    CHECK(status_of(child) == 9);
}

static int after_exec(const char *role)
{
    struct itimerval timer;
    struct signalfd_siginfo flat;
    sigset_t blocked;
    CHECK(getitimer(ITIMER_VIRTUAL, &timer) == 0 && timer.it_value.tv_sec > 900);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
    for (size_t i = 0; i < COUNT_OF(awkward); i++) {
        if (role[0] == 'b') {
            CHECK(sigismember(&blocked, awkward[i]) && read(SIGNAL_FD, &flat, sizeof flat) > 0);
            CHECK(flat.ssi_signo == (unsigned)awkward[i]);
        } else {
            CHECK(!sigismember(&blocked, awkward[i]) && signal(awkward[i], SIG_DFL) == SIG_IGN);
        }
    }
    FAILS(read(SIGNAL_FD, &flat, sizeof flat), EAGAIN);
    return 9;
}

static void refused_programs(void)
{
    char *const words[] = {"self", "ignored", NULL};
    CHECK(symlink("/proc/self/exe", "link") == 0);
    FAILS(syscall(SYS_execveat, AT_FDCWD, "link", words, NULL, AT_SYMLINK_NOFOLLOW), ELOOP);
    FAILS(syscall(SYS_execveat, AT_FDCWD, "link", words, NULL, AT_REMOVEDIR), EINVAL);

    static pthread_mutex_t held;
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    CHECK(pthread_mutex_init(&held, &robust) == 0 && pthread_mutex_lock(&held) == 0);
    const int fd = creat("text", 0700);
    CHECK(write(fd, "exit\n", 5) == 5 && close(fd) == 0);
    FAILS(execv("text", words), ENOEXEC);
    CHECK(pthread_mutex_unlock(&held) == 0);
}

static void signals_of_a_child(void)
{
    const sigset_t set = mask_signal(SIG_BLOCK, LAST_SIGNAL);
    struct pollfd readable = {signalfd(-1, &set, 0), POLLIN, 0};
    const pid_t child = fork();
    if (child == 0) {
        CHECK(poll(&readable, 1, -1) == 1);
        mask_signal(SIG_UNBLOCK, LAST_SIGNAL);
        _exit(1);
    }
    CHECK(raise(LAST_SIGNAL) == 0 && poll(NULL, 0, 20) == 0 && poll(&readable, 1, 0) == 1);
    CHECK(waitpid(child, NULL, WNOHANG) == 0 && kill(child, LAST_SIGNAL) == 0);
    CHECK(status_of(child) == 128 + LAST_SIGNAL && sigwaitinfo(&set, NULL) == LAST_SIGNAL);
}

static int64_t used(clockid_t clock)
{
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void *start_afresh(void *before)
{
    CHECK(used(CLOCK_THREAD_CPUTIME_ID) < *(int64_t *)before / 2);
    return NULL;
}

static void cpu_time(void)
{
    int64_t before;
    while ((before = used(CLOCK_PROCESS_CPUTIME_ID)) < 60000000) {
        for (volatile int i = 0; i < 100000; i++) {
        }
    }
    join(start_thread(start_afresh, &before));
    const pid_t child = fork();
    if (child == 0)
        _exit(used(CLOCK_PROCESS_CPUTIME_ID) > before / 2);
    CHECK(status_of(child) == 0);
}

static int core_count(void)
{
    cpu_set_t cores;
    CHECK(sched_getaffinity(0, sizeof cores, &cores) == 0);
    return CPU_COUNT(&cores);
}

static void *find_one_core(void *core)
{
    CHECK(core_count() == 1 && sched_getcpu() == *(int *)core);
    return NULL;
}

static void *keep_to_last_core(void *unused)
{
    cpu_set_t cores;
    int core = CPU_SETSIZE - 1;
    CHECK(sched_getaffinity(0, sizeof cores, &cores) == 0);
    while (!CPU_ISSET(core, &cores))
        core--;
    memset(&cores, 0, sizeof cores);
    FAILS(sched_setaffinity(0, sizeof cores, &cores), EINVAL);
    CPU_SET(core, &cores);
    CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
    join(start_thread(find_one_core, &core));
    const pid_t child = fork();
    if (child == 0)
        _exit(core_count());
    CHECK(status_of(child) == 1);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return after_exec(argv[1]);
    cpu_time();
    exec_as("blocked");
    exec_as("ignored");
    refused_programs();
    signals_of_a_child();
    const int cores = core_count();
    join(start_thread(keep_to_last_core, NULL));
    CHECK(core_count() == cores);
    return 0;
}
