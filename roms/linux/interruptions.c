// What signals do to calls that wait, and to each other.
// rom musl: musl
#include "check.h"

#include <poll.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/un.h>

static volatile int last;

static void note(int signal, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    last = signal;
}

/* From another process, so that this one has no timer and waits in the host. */
static pid_t start_pestering(int signal)
{
    const pid_t parent = getpid(), child = fork();
    while (child == 0) {
        if (usleep(2000) != 0 || kill(parent, signal) != 0)
            _exit(1);
    }
    return child;
}

static void stop_pestering(pid_t child)
{
    CHECK(kill(child, SIGKILL) == 0 && status_of(child) == 128 + SIGKILL);
}

static void limit_reads(int fd, struct timeval limit)
{
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
}

static void timeouts(void)
{
    int pair[2];
    char byte;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    handle(SIGUSR1, note, SA_RESTART);
    pid_t child = start_pestering(SIGUSR1);
    limit_reads(pair[0], (struct timeval){1000, 0});
    FAILS(read(pair[0], &byte, 1), EINTR);
    struct pollfd polled = {pair[0], POLLIN, POLLIN};
    FAILS(poll(&polled, 1, -1), EINTR);
    CHECK(polled.revents == 0);
    stop_pestering(child);

    child = start_pestering(SIGWINCH);
    limit_reads(pair[0], (struct timeval){0, 30000});
    FAILS(read(pair[0], &byte, 1), EAGAIN);
    const int set = semget(IPC_PRIVATE, 1, 0600);
    const int taken =
        semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &(struct timespec){0, 30000000});
    const int error = errno;
    CHECK(semctl(set, 0, IPC_RMID) == 0 && taken == -1 && error == EAGAIN);
    stop_pestering(child);
}

static void *broken_pipe(void *unused)
{
    int ends[2];
    handle(SIGPIPE, note, 0);
    CHECK(pipe(ends) == 0);
    FAILS(vmsplice(ends[0], &(struct iovec){&unused, 1}, 1, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK(close(ends[0]) == 0);
    FAILS(sendfile(ends[1], open("/proc/self/exe", O_RDONLY), NULL, 1), EPIPE);
    CHECK(last == SIGPIPE);
    return unused;
}

/* Opening a leased file waits until its holder gives way. */
static void *unheeded_signals(void *unused)
{
    int ends[2];
    char leased = 0;
    CHECK(close(creat("leased", 0600)) == 0 && pipe(ends) == 0);
    const pid_t holder = fork();
    if (holder == 0) {
        const sigset_t set = mask_signal(SIG_BLOCK, SIGIO);
        leased = fcntl(open("leased", O_RDONLY), F_SETLEASE, F_RDLCK) == 0;
        CHECK(write(ends[1], &leased, 1) == 1 && (!leased || sigwaitinfo(&set, NULL) == SIGIO));
        _exit(kill(getppid(), SIGWINCH) || poll(&(struct pollfd){ends[1], POLLIN, 0}, 1, 20));
    }
    CHECK(read(ends[0], &leased, 1) == 1 && open("leased", O_WRONLY) >= 0);
    CHECK(status_of(holder) == 0);
    return unused;
}

/* Both wake for one connection. The one that loses must still get its alarm. */
static void rivals_for_a_connection(void)
{
    const struct sockaddr_un name = {AF_UNIX, "socket"};
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    pid_t rivals[2];
    CHECK(bind(listener, (void *)&name, sizeof name) == 0 && listen(listener, 1) == 0);
    handle(SIGALRM, note, 0);
    for (int i = 0; i < 2; i++) {
        if ((rivals[i] = fork()) == 0) {
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
            _exit(accept(listener, NULL, NULL) < 0 && errno != EINTR);
        }
    }
    CHECK(poll(&(struct pollfd){listener, POLLIN, 0}, 1, 10) == 0);
    CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, sizeof name) == 0);
    CHECK(status_of(rivals[0]) == 0 && status_of(rivals[1]) == 0);
}

static void read_in_the_background(void)
{
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(unlockpt(terminal) == 0);
    pid_t child = fork();
    if (child == 0) {
        char byte;
        CHECK(setsid() > 0);
        const int own = open(ptsname(terminal), O_RDWR);
        if ((child = fork()) != 0)
            _exit(status_of(child));
        mask_signal(SIG_BLOCK, SIGTTIN);
        CHECK(setpgid(0, 0) == 0);
        FAILS(read(own, &byte, 1), EIO);
        _exit(0);
    }
    CHECK(status_of(child) == 0);
}

static int is_pending(int signal)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, signal);
}

static void stop_and_continue(void)
{
    mask_signal(SIG_BLOCK, SIGTSTP);
    mask_signal(SIG_BLOCK, SIGCONT);
    CHECK(raise(SIGTSTP) == 0 && raise(SIGCONT) == 0 && !is_pending(SIGTSTP));
    CHECK(is_pending(SIGCONT) && raise(SIGTSTP) == 0 && !is_pending(SIGCONT));

    const int unsupported = 0x400;
    struct sigaction action;
    handle(SIGUSR1, note, unsupported);
    CHECK(sigaction(SIGUSR1, NULL, &action) == 0 && !(action.sa_flags & unsupported));
}

int main(void)
{
    timeouts();
    join(start_thread(broken_pipe, NULL));
    join(start_thread(unheeded_signals, NULL));
    rivals_for_a_connection();
    read_in_the_background();
    stop_and_continue();
    return 0;
}
