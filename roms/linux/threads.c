// Locks of each kind, and calls that must park only their own thread.
// rom musl: musl
#include "check.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    WORKERS = 4,
    ROUNDS = 20000,
    BULK = 1 << 20
};

static pthread_mutex_t mutex;
static pthread_spinlock_t spin;
static pthread_barrier_t barrier;
static long under_mutex, under_spin;
static atomic_long atomic;
static _Thread_local int own = 3;

static void *count(void *unused)
{
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < ROUNDS; i++) {
        CHECK(pthread_mutex_lock(&mutex) == 0);
        under_mutex++;
        if (i % 1000 == 0)
            sched_yield();
        CHECK(pthread_mutex_unlock(&mutex) == 0);
        pthread_spin_lock(&spin);
        under_spin++;
        pthread_spin_unlock(&spin);
        atomic++;
        own++;
    }
    CHECK(own == ROUNDS + 3);
    return unused;
}

static void make_mutex(int protocol, int robustness)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    CHECK(pthread_mutexattr_setprotocol(&kind, protocol) == 0);
    CHECK(pthread_mutexattr_setrobust(&kind, robustness) == 0);
    CHECK(pthread_mutex_init(&mutex, &kind) == 0);
}

static void contention(int protocol)
{
    pthread_t workers[WORKERS];
    atomic = under_mutex = under_spin = 0;
    make_mutex(protocol, PTHREAD_MUTEX_STALLED);
    pthread_spin_init(&spin, 0);
    pthread_barrier_init(&barrier, NULL, WORKERS);
    for (int i = 0; i < WORKERS; i++)
        workers[i] = start_thread(count, NULL);
    for (int i = 0; i < WORKERS; i++)
        join(workers[i]);
    CHECK(under_mutex == WORKERS * ROUNDS && under_spin == under_mutex && atomic == under_mutex);
}

static atomic_int stage;

static void *die_holding(void *unused)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
    stage = 1;
    usleep(2000);
    return unused;
}

static void abandoned_mutex(void)
{
    make_mutex(PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
    const pthread_t holder = start_thread(die_holding, NULL);
    while (!stage) {
    }
    CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD && pthread_mutex_consistent(&mutex) == 0);
    CHECK(pthread_mutex_unlock(&mutex) == 0);
    join(holder);

    sem_t never;
    struct timespec now;
    sem_init(&never, 0, 0);
    clock_gettime(CLOCK_REALTIME, &now);
    FAILS(sem_timedwait(&never, &now), ETIMEDOUT);
}

static void *write_bulk(void *unused)
{
    static char bulk[BULK];
    for (int i = 0; i < BULK; i++)
        bulk[i] = i % 251;
    const int fd = open("fifo", O_WRONLY);
    CHECK(write(fd, bulk, BULK) == BULK && close(fd) == 0);
    return unused;
}

static void *take_file_lock(void *unused)
{
    CHECK(flock(open("lock", O_RDONLY), LOCK_EX) == 0 && stage == 2);
    return unused;
}

static void blocking_calls(void)
{
    unsigned char piece[5000];
    long total = 0;
    CHECK(mkfifo("fifo", 0600) == 0);
    const pthread_t writer = start_thread(write_bulk, NULL);
    const int fd = open("fifo", O_RDONLY);
    for (ssize_t size; (size = read(fd, piece, sizeof piece)) > 0; total += size)
        CHECK(piece[0] == total % 251);
    CHECK(total == BULK);
    join(writer);

    const int lock = creat("lock", 0600);
    CHECK(flock(lock, LOCK_EX) == 0);
    const pthread_t waiter = start_thread(take_file_lock, NULL);
    char name[16] = "";
    CHECK(pthread_setname_np(waiter, "waiter") == 0);
    CHECK(pthread_getname_np(waiter, name, sizeof name) == 0 && strcmp(name, "waiter") == 0);
    CHECK(strstr(file_text("/proc/self/status"), "Threads:\t2\n") != NULL);
    usleep(2000);
    stage = 2;
    CHECK(close(lock) == 0);
    join(waiter);
}

static void *read_old_file(void *fd)
{
    char byte = 0;
    stage = 3;
    CHECK(read(*(int *)fd, &byte, 1) == 1 && byte == 'o');
    return NULL;
}

static void closed_under_a_reader(void)
{
    int old[2], new[2];
    CHECK(pipe(old) == 0);
    const pthread_t reader = start_thread(read_old_file, old);
    while (stage != 3)
        sched_yield();
    usleep(20000);
    CHECK(close(old[0]) == 0 && pipe(new) == 0 && new[0] == old[0]);
    CHECK(write(new[1], "n", 1) == 1 && write(old[1], "o", 1) == 1);
    join(reader);
    CHECK(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    FAILS(write(old[1], "o", 1), EPIPE);
}

static void *outlive_main(void *main_thread)
{
    join(*(pthread_t *)main_thread);
    exit(0);
}

int main(void)
{
    static pthread_t self;
    contention(PTHREAD_PRIO_NONE);
    contention(PTHREAD_PRIO_INHERIT);
    abandoned_mutex();
    blocking_calls();
    closed_under_a_reader();
    self = pthread_self();
    start_thread(outlive_main, &self);
    pthread_exit(NULL);
}
