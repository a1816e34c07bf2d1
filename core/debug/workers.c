/* Starts the search workers and collects their answers in order. */
#include "core/debug/workers.h"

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
    MOST_WORKERS = 8,
    POLL_MS = 20,
};

/*
 * With N workers, each tests every Nth index. It writes one byte to its pipe for each index that
 * fails the test, and exits at the first that passes.
 */
typedef struct Worker {
    pid_t pid;
    int pipe;
} Worker;

typedef struct Job {
    size_t count, workers;
    WorkerTest *test;
    void *context;
} Job;

static void end_quietly(const Failure *failure)
{
    _exit(failure->status);
}

static _Noreturn void work(const Job *job, size_t index, int pipe)
{
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGSEGV);
    sigdelset(&others, SIGBUS);
    sigprocmask(SIG_SETMASK, &others, NULL);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    fatal_set_handler(end_quietly);
    while (index < job->count && !job->test(job->context, index) && write(pipe, "", 1) == 1)
        index += job->workers;
    _exit(0);
}

static Worker start_worker(const Job *job, size_t first)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (Worker){-1, -1};
    /* Unlike fork's, this child sends no SIGCHLD, which a live guest would get. */
    const pid_t pid = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
    if (pid == 0)
        work(job, first, ends[1]);
    close(ends[1]);
    return (Worker){pid, ends[0]};
}

static void stop_worker(Worker worker)
{
    if (worker.pipe >= 0)
        close(worker.pipe);
    if (worker.pid < 0)
        return;
    kill(worker.pid, SIGKILL);
    while (waitpid(worker.pid, NULL, __WCLONE) < 0 && errno == EINTR)
        continue;
}

static bool reports_failure(Worker worker, const volatile sig_atomic_t *interrupted)
{
    char byte;
    while (worker.pid > 0 && !*interrupted)
        if (poll(&(struct pollfd){.fd = worker.pipe, .events = POLLIN}, 1, POLL_MS) > 0)
            return read(worker.pipe, &byte, 1) == 1;
    return false;
}

size_t workers_find_first(size_t count, size_t most_workers, WorkerTest *test, void *context,
                          const volatile sig_atomic_t *interrupted)
{
    cpu_set_t allowed;
    const size_t cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : MOST_WORKERS;
    most_workers = min_u64(most_workers, min_u64(cores, MOST_WORKERS));
    const Job job = {count, min_u64(count, most_workers), test, context};
    if (job.workers == 0)
        return 0;
    Worker workers[MOST_WORKERS];
    for (size_t i = 0; i < job.workers; i++)
        workers[i] = start_worker(&job, i);
    size_t index = 0;
    while (index < count && reports_failure(workers[index % job.workers], interrupted))
        index++;
    for (size_t i = 0; i < job.workers; i++)
        stop_worker(workers[i]);
    return index;
}
