/* Threads that take blocks from a locked queue, work on them, and count words in a shared table. */
// rom dynamic: native dynamic
#include "bench.h"

#include <pthread.h>

enum {
    WORKERS = 3,
    JOBS = 6000,
    QUEUE = 16,
    WORDS = 512,
    BUCKETS = 1 << 16,
    STRIPES = 64
};

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER, stripes[STRIPES];
static pthread_cond_t has_room = PTHREAD_COND_INITIALIZER, has_jobs = PTHREAD_COND_INITIALIZER;
static uint32_t *queue[QUEUE], given, taken, counts[BUCKETS];

static void give(uint32_t *job)
{
    pthread_mutex_lock(&queue_lock);
    while (given - taken == QUEUE)
        pthread_cond_wait(&has_room, &queue_lock);
    queue[given++ % QUEUE] = job;
    pthread_cond_signal(&has_jobs);
    pthread_mutex_unlock(&queue_lock);
}

static uint32_t *take(void)
{
    pthread_mutex_lock(&queue_lock);
    while (given == taken)
        pthread_cond_wait(&has_jobs, &queue_lock);
    uint32_t *job = queue[taken++ % QUEUE];
    pthread_cond_signal(&has_room);
    pthread_mutex_unlock(&queue_lock);
    return job;
}

static void *work(void *unused)
{
    for (uint32_t *job; (job = take()); free(job)) {
        for (int i = 1; i < WORDS; i++)
            job[i] = fold(job[i - 1], job[i]);
        for (int i = 0; i < WORDS; i += 8) {
            const uint32_t bucket = job[i] % BUCKETS;
            pthread_mutex_lock(&stripes[bucket % STRIPES]);
            counts[bucket]++;
            pthread_mutex_unlock(&stripes[bucket % STRIPES]);
        }
    }
    return unused;
}

int main(void)
{
    pthread_t workers[WORKERS];
    for (int i = 0; i < STRIPES; i++)
        pthread_mutex_init(&stripes[i], NULL);
    for (int i = 0; i < WORKERS; i++) {
        if (pthread_create(&workers[i], NULL, work, NULL) != 0)
            return 1;
    }
    for (int i = 0; i < JOBS; i++) {
        uint32_t *job = malloc(WORDS * sizeof *job);
        for (int j = 0; j < WORDS; j++)
            job[j] = next_random();
        give(job);
    }
    for (int i = 0; i < WORKERS; i++)
        give(NULL);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    uint32_t checksum = 0;
    for (int i = 0; i < BUCKETS; i++)
        checksum = fold(checksum, counts[i]);
    return finish(checksum);
}
