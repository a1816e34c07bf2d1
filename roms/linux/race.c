// Prints all that differs from run to run: the order of racing threads, ids, time and entropy.
#include "check.h"

#include <stdatomic.h>
#include <sys/random.h>
#include <time.h>

enum {
    RACERS = 3,
    STEPS = 60
};

static char order[RACERS * STEPS + 1];
static atomic_int next;

static void *run(void *letter)
{
    for (int i = 0; i < STEPS; i++) {
        for (volatile int work = 0; work < 2000; work++) {
        }
        order[next++] = *(char *)letter;
    }
    printf("%d\n", gettid());
    return NULL;
}

int main(void)
{
    pthread_t racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        racers[i] = start_thread(run, &"abc"[i]);
    for (int i = 0; i < RACERS; i++)
        join(racers[i]);
    unsigned random[2];
    struct timespec now;
    CHECK(getrandom(random, 4, 0) == 4 && read(open("/dev/urandom", O_RDONLY), random + 1, 4) == 4);
    CHECK(clock_gettime(CLOCK_REALTIME, &now) == 0);
    printf("%d %d %x %x %ld %ld\n%s\n", getpid(), getppid(), random[0], random[1], now.tv_nsec,
           (long)clock(), order);
    return 0;
}
