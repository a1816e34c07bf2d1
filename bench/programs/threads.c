/* Four threads that sieve for primes, taking their segments from an atomic counter. */
#include "bench.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
    THREADS = 4,
    SEGMENT = 1 << 15,
    SEGMENTS = 1200
};

static atomic_uint next_segment = 1, primes;

static void sieve(uint32_t start)
{
    bool composite[SEGMENT] = {false};
    for (uint32_t factor = 3; factor * factor < start + SEGMENT; factor += 2) {
        for (uint32_t i = (factor - start % factor) % factor; i < SEGMENT; i += factor)
            composite[i] = true;
    }
    for (uint32_t i = 1; i < SEGMENT; i += 2) {
        if (!composite[i])
            primes++;
    }
}

static void *work(void *unused)
{
    for (uint32_t segment; (segment = next_segment++) < SEGMENTS;)
        sieve(segment * SEGMENT);
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return finish(primes);
}
