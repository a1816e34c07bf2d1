/* Two threads that take turns through a mutex and a condition variable. */
#include "bench.h"

#include <pthread.h>

enum {
    TURNS = 60000
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static uint32_t turn;

static void *play(void *is_second)
{
    for (int i = 0; i < TURNS; i++) {
        pthread_mutex_lock(&lock);
        while (turn % 2 != (is_second != NULL))
            pthread_cond_wait(&changed, &lock);
        turn++;
        pthread_mutex_unlock(&lock);
        pthread_cond_signal(&changed);
    }
    return NULL;
}

int main(void)
{
    pthread_t second;
    if (pthread_create(&second, NULL, play, &turn) != 0)
        return 1;
    play(NULL);
    pthread_join(second, NULL);
    return finish(turn);
}
