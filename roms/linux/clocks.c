// Clocks, sleeps and timers. On ARM, glibc uses the 32-bit time calls where it can, and musl's time
// is always 64 bits wide.
// rom musl: musl
#include "check.h"

#include <mqueue.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

static volatile int expiries, carried;

static int64_t now(clockid_t clock)
{
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void expired(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    carried = info->si_value.sival_int;
    expiries++;
}

static void sleeps(void)
{
    struct timeval day;
    CHECK(gettimeofday(&day, NULL) == 0 && day.tv_sec > 1600000000);
    const int64_t start = now(CLOCK_MONOTONIC), end = now(CLOCK_REALTIME) + 4000000;
    CHECK(usleep(2000) == 0 && now(CLOCK_MONOTONIC) - start >= 2000000);
    const struct timespec until = {end / 1000000000, end % 1000000000};
    CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL) == 0);
    CHECK(now(CLOCK_REALTIME) >= end);
    FAILS(nanosleep(&(struct timespec){0, 1000000000}, NULL), EINVAL);
    FAILS(clock_gettime(99, &(struct timespec){0}), EINVAL);
}

/* time() reads the coarse clock, and a file must not seem older than a reading taken before it. */
static void coarse_clock(void)
{
    struct timespec step;
    struct stat status;
    const int64_t before = now(CLOCK_REALTIME_COARSE);
    CHECK(fstat(memfd_create("", 0), &status) == 0 &&
          clock_getres(CLOCK_REALTIME_COARSE, &step) == 0);
    CHECK(status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec >= before);
    CHECK(clock_nanosleep(CLOCK_MONOTONIC_COARSE, 0, &step, NULL) == ENOTSUP);
}

static void *send_soon(void *queue)
{
    CHECK(usleep(2000) == 0 && mq_send(*(mqd_t *)queue, "m", 1, 0) == 0);
    return NULL;
}

static void queue_deadline(void)
{
    char name[32], text[8];
    struct stat folder;
    CHECK(stat(".", &folder) == 0); /* a seed gives every run the same id */
    snprintf(name, sizeof name, "/clocks-%d-%u", getpid(), (unsigned)folder.st_ino);
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT, 0600,
                          &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = sizeof text});
    CHECK(queue != -1 && mq_unlink(name) == 0);
    const pthread_t sender = start_thread(send_soon, &queue);
    CHECK(mq_timedreceive(queue, text, sizeof text, NULL,
                          &(struct timespec){time(NULL) + 1000, 0}) == 1);
    join(sender);
}

static void timers(clockid_t clock)
{
    timer_t timer;
    struct itimerspec setting = {{0, 1000000}, {0, 1000000}};
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value = {77}};
    const int64_t start = now(clock);
    expiries = 0;
    CHECK(timer_create(clock, &event, &timer) == 0 && timer_settime(timer, 0, &setting, NULL) == 0);
    while (expiries < 3) {
    }
    CHECK(carried == 77 && now(clock) - start >= 3000000);
    setting =
        (struct itimerspec){.it_value = {sizeof(time_t) == 8 ? (time_t)(1LL << 32) : 1000, 0}};
    const time_t seconds = setting.it_value.tv_sec;
    CHECK(timer_settime(timer, 0, &setting, NULL) == 0 && timer_gettime(timer, &setting) == 0);
    CHECK(seconds - setting.it_value.tv_sec < 100 && timer_delete(timer) == 0);
}

int main(void)
{
    sleeps();
    coarse_clock();
    queue_deadline();
    handle(SIGUSR1, expired, 0);
    timers(CLOCK_MONOTONIC);
    timers(CLOCK_PROCESS_CPUTIME_ID);
    timers(CLOCK_THREAD_CPUTIME_ID);
    return 0;
}
