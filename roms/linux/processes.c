// Children: forked, spawned, replaced by this program, a script or the host's shell, and signalled.
// rom musl: musl
#include "check.h"

#include <semaphore.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/resource.h>

enum {
    INCREMENTS = 1000000
};

static int spawn(char *path, char *first, char *second)
{
    pid_t child = 0;
    const int error = posix_spawn(&child, path, NULL, NULL, (char *[]){path, first, second, NULL},
                                  (char *[]){"LD_PRELOAD=", "MARK=set", NULL});
    return error ? -error : status_of(child);
}

static void write_program(const char *path, const char *text, int mode)
{
    const int fd = creat(path, mode);
    CHECK(dprintf(fd, "%s", text) > 0 && close(fd) == 0);
}

static void programs(char *self)
{
    char line[4200];
    snprintf(line, sizeof line, "#! %s  script \n", self);
    write_program("script", line, 0700);
    write_program("forbidden", line, 0600);
    write_program("text", "words\n", 0700);
    CHECK(spawn("/proc/self/exe", "plain", NULL) == 11);
    CHECK(spawn("./script", "word", NULL) == 12);
    CHECK(spawn("/bin/sh", "-c", "test $MARK = set && exit 13") == 13);
    CHECK(spawn("./missing", NULL, NULL) == -ENOENT);
    CHECK(spawn("./forbidden", NULL, NULL) == -EACCES);
    CHECK(spawn("./text", NULL, NULL) == -ENOEXEC);
}

static void inheritance(char *self)
{
    const pid_t child = fork();
    if (child == 0) {
        mask_signal(SIG_BLOCK, SIGUSR1);
        CHECK(raise(SIGUSR1) == 0 && signal(SIGINT, SIG_IGN) != SIG_ERR);
        CHECK(dup2(0, 20) == 20 && dup3(0, 21, O_CLOEXEC) == 21);
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30}) == 0);
        alarm(1000);
        execl(self, "other name", "inherit", NULL);
    }
    CHECK(status_of(child) == 14);
}

static int as_child(char **argv)
{
    if (strcmp(argv[1], "plain") == 0) {
        const char *mark = getenv("MARK");
        return mark && strcmp(mark, "set") == 0 ? 11 : 1;
    }
    if (strcmp(argv[1], "script") == 0)
        return strcmp(argv[2], "./script") == 0 && strcmp(argv[3], "word") == 0 ? 12 : 1;
    sigset_t pending;
    struct rlimit limit;
    CHECK(strcmp(argv[0], "other name") == 0 && alarm(0) > 900);
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1));
    CHECK(signal(SIGINT, SIG_DFL) == SIG_IGN);
    CHECK(fcntl(20, F_GETFD) == 0 && fcntl(21, F_GETFD) == -1);
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur == 1 << 30);
    return 14;
}

static void shared_memory(void)
{
    struct {
        sem_t started;
        atomic_int count;
    } *shared = (void *)map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED);
    CHECK(sem_init(&shared->started, 1, 0) == 0);
    const pid_t child = fork();
    CHECK((child ? sem_wait : sem_post)(&shared->started) == 0);
    for (int i = 0; i < INCREMENTS; i++)
        shared->count++;
    if (child == 0)
        _exit(0);
    CHECK(status_of(child) == 0 && shared->count == 2 * INCREMENTS);
}

static void *signal_child(void *unused)
{
    siginfo_t info;
    const pid_t child = fork();
    while (child == 0)
        pause();
    CHECK(kill(child, SIGSTOP) == 0 && waitid(P_PID, child, &info, WSTOPPED) == 0);
    CHECK(info.si_pid == child && info.si_code == CLD_STOPPED && info.si_status == SIGSTOP);
    CHECK(kill(child, SIGCONT) == 0 && kill(child, SIGTERM) == 0);
    CHECK(status_of(child) == 128 + SIGTERM);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return as_child(argv);
    programs(argv[0]);
    inheritance(argv[0]);
    shared_memory();
    join(start_thread(signal_child, NULL));
    FAILS(wait(NULL), ECHILD);
    return 0;
}
