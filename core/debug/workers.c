/* Starts the search workers and collects their answers in order. */
#include "core/debug/workers.h"

#include "core/base/clock.h"
#include "core/base/containers.h"
#include "core/base/failure.h"
#include "core/memory/unshare.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_WORKERS = 8,
    POLL_MS = 20,
    NOTICEABLE_MS = 200,
};

/*
 * With N workers, each tests every Nth index. It writes one byte to its pipe for each index that
 * fails the test, and exits at the first that passes.
 */
typedef struct Job {
    size_t count, workers;
    WorkerTest *test;
    void *context;
} Job;

static void end_quietly(const Failure *failure)
{
    _exit(failure->status);
}

static void become_worker(void)
{
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGSEGV);
    sigdelset(&others, SIGBUS);
    sigprocmask(SIG_SETMASK, &others, NULL);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    fatal_set_handler(end_quietly);
}

static _Noreturn void work(const Job *job, size_t index, int pipe)
{
    become_worker();
    while (index < job->count && !job->test(job->context, index) && write(pipe, "", 1) == 1)
        index += job->workers;
    _exit(0);
}

/* Unlike fork's, this child sends no SIGCHLD, which a live guest would get. */
static pid_t copy_process(void)
{
    return (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
}

static Worker start_worker(const Job *job, size_t first)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (Worker){-1, -1};
    const pid_t pid = copy_process();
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

static ssize_t read_from(Worker worker, char *bytes, size_t capacity,
                         const volatile sig_atomic_t *interrupted)
{
    while (worker.pid > 0 && !*interrupted)
        if (poll(&(struct pollfd){.fd = worker.pipe, .events = POLLIN}, 1, POLL_MS) > 0)
            return read(worker.pipe, bytes, capacity);
    return 0;
}

static bool reports_failure(Worker worker, const volatile sig_atomic_t *interrupted)
{
    char byte;
    return read_from(worker, &byte, 1, interrupted) == 1;
}

/* Until a worker has its own copy of shared memory, this process must not change that. */
static void await_own_memory(Worker worker)
{
    static const sig_atomic_t never;
    read_from(worker, &(char){0}, 1, &never);
}

size_t workers_most(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0
               ? min_u64(CPU_COUNT(&allowed), MOST_WORKERS)
               : MOST_WORKERS;
}

size_t workers_find_first(size_t count, size_t most_workers, WorkerTest *test, void *context,
                          const volatile sig_atomic_t *interrupted)
{
    most_workers = min_u64(most_workers, workers_most());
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

/*
 * The jobs wait in a pipe, a byte each. A worker writes a byte to its own pipe when it is ready,
 * and after each job. The first worker needs a byte from `permits` for each job.
 */
struct WorkerQueue {
    Worker workers[MOST_WORKERS];
    size_t count;
    int permits[2];
    bool is_permitted;
};

static _Noreturn void take_jobs(int jobs, int permits, int pipe, WorkerJob *run, void *context)
{
    become_worker();
    if (!mem_stop_sharing())
        _exit(1);
    for (uint8_t byte; write(pipe, "", 1) == 1 && (permits < 0 || read(permits, &byte, 1) == 1) &&
                       read(jobs, &byte, 1) == 1;)
        run(context, byte);
    _exit(0);
}

WorkerQueue *worker_queue_start(size_t jobs, WorkerJob *run, void *context)
{
    WorkerQueue queue = {0};
    int waiting[2];
    if (!jobs || pipe2(queue.permits, O_CLOEXEC) != 0 || pipe2(waiting, O_CLOEXEC) != 0)
        return NULL;
    for (size_t i = 0; i < min_u64(jobs, UINT8_MAX) && write(waiting[1], &(uint8_t){i}, 1) == 1;)
        i++;
    close(waiting[1]);
    for (int ends[2];
         queue.count < min_u64(workers_most(), jobs + 1) && pipe2(ends, O_CLOEXEC) == 0;
         queue.count++) {
        Worker *worker = &queue.workers[queue.count];
        *worker = (Worker){copy_process(), ends[0]};
        if (worker->pid == 0)
            take_jobs(waiting[0], queue.count ? -1 : queue.permits[0], ends[1], run, context);
        close(ends[1]);
    }
    close(waiting[0]);
    for (size_t i = 0; i < queue.count; i++)
        await_own_memory(queue.workers[i]);
    return memcpy(NEW(WorkerQueue), &queue, sizeof queue);
}

static uint64_t cpu_time_of(Worker worker)
{
    clockid_t clock;
    return worker.pid > 0 && clock_getcpuclockid(worker.pid, &clock) == 0 ? clock_ns(clock) : 0;
}

bool worker_queue_wait(WorkerQueue *queue, uint64_t *nanoseconds)
{
    struct pollfd pipes[MOST_WORKERS];
    uint64_t times[MOST_WORKERS];
    bool has_worker = false;
    for (size_t i = 0; queue && i < queue->count; i++) {
        pipes[i] = (struct pollfd){queue->workers[i].pipe, .events = POLLIN};
        times[i] = cpu_time_of(queue->workers[i]);
        has_worker |= pipes[i].fd >= 0;
    }
    if (!has_worker)
        return false;
    queue->is_permitted = queue->is_permitted || write(queue->permits[1], "", 1) == 1;
    (void)poll(pipes, queue->count, POLL_MS);
    *nanoseconds = 0;
    for (size_t i = 0; i < queue->count; i++) {
        Worker *worker = &queue->workers[i];
        *nanoseconds = max_u64(*nanoseconds, max_u64(cpu_time_of(*worker), times[i]) - times[i]);
        if (pipes[i].revents && read(worker->pipe, &(char){0}, 1) != 1) {
            stop_worker(*worker);
            *worker = (Worker){-1, -1};
        } else if (pipes[i].revents && i == 0) {
            queue->is_permitted = false;
        }
    }
    return true;
}

void worker_queue_stop(WorkerQueue *queue)
{
    for (size_t i = 0; queue && i < queue->count; i++)
        stop_worker(queue->workers[i]);
}

/* The guest may have lowered its limits, which are this process's too. */
static void lift_limits(void)
{
    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS,
                                    RLIMIT_DATA};
    struct rlimit limit;
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        if (getrlimit(resources[i], &limit) == 0)
            (void)setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
}

static _Noreturn void compute(char *(*function)(void *context), void *context, int pipe)
{
    become_worker();
    lift_limits();
    const char *text = mem_stop_sharing() && write(pipe, "", 1) == 1 ? function(context) : NULL;
    FILE *stream = text ? fdopen(pipe, "w") : NULL;
    _exit(!stream || fwrite(text, strlen(text) + 1, 1, stream) != 1 || fflush(stream) != 0);
}

Worker worker_begin(char *(*function)(void *context), void *context)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (Worker){-1, -1};
    const Worker worker = {copy_process(), ends[0]};
    if (worker.pid == 0)
        compute(function, context, ends[1]);
    close(ends[1]);
    await_own_memory(worker);
    return worker;
}

char *worker_finish(Worker worker, const volatile sig_atomic_t *interrupted,
                    const DelayNotice *notice)
{
    if (notice && worker.pid > 0 &&
        poll(&(struct pollfd){.fd = worker.pipe, .events = POLLIN}, 1, NOTICEABLE_MS) <= 0)
        notice->give(notice->context);
    char *text = NULL;
    size_t size = 0;
    FILE *stream = alloc_stream(&text, &size);
    char piece[4096];
    for (ssize_t got; (got = read_from(worker, piece, sizeof piece, interrupted)) > 0;)
        (void)fwrite(piece, 1, (size_t)got, stream);
    alloc_stream_end(stream);
    stop_worker(worker);
    if (size && !text[size - 1])
        return text;
    free(text);
    return NULL;
}
