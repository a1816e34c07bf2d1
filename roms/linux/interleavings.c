// Bugs that depend on the order of threads. The argument names one, and FIXED mends them all.
// rom: -pthread
// rom fixed: -DFIXED
// rom stripped: armhf dynamic -s
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef FIXED
static const bool fixed = true;
#else
static const bool fixed = false;
#endif

enum {
    MAX_THREADS = 16
};

typedef void *Work(void *);

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile int balance, low, high, ready;
static int rounds = 1;

static void lock_if_fixed(void)
{
    if (fixed)
        pthread_mutex_lock(&first);
}

static void unlock_if_fixed(void)
{
    if (fixed)
        pthread_mutex_unlock(&first);
}

static void run_together(Work *many, int count, Work *last)
{
    pthread_t threads[MAX_THREADS];
    for (int i = 0; i <= count; i++)
        pthread_create(&threads[i], NULL, i < count ? many : last, NULL);
    for (int i = 0; i <= count; i++)
        pthread_join(threads[i], NULL);
}

static void *deposit(void *unused)
{
    for (int i = 0; i < rounds; i++) {
        lock_if_fixed();
        const int before = balance;
        balance = before + 1; // the update
        unlock_if_fixed();
    }
    return unused;
}

static void *deposit_later(void *unused)
{
    usleep(1000);
    return deposit(unused);
}

static void *deposit_much_later(void *unused)
{
    usleep(5000);
    return deposit(unused);
}

static void *deposit_after_a_second(void *unused)
{
    sleep(1);
    return deposit(unused);
}

static void *set_both(void *unused)
{
    lock_if_fixed();
    low = 1;
    high = 1;
    unlock_if_fixed();
    return unused;
}

static void *compare_both(void *unused)
{
    lock_if_fixed();
    const int seen_low = low, seen_high = high;
    unlock_if_fixed();
    assert(seen_low <= seen_high);
    return unused;
}

static void *lock_both(pthread_mutex_t *outer, pthread_mutex_t *inner)
{
    for (int i = 0; i < rounds; i++) {
        pthread_mutex_lock(outer);
        pthread_mutex_lock(inner);
        pthread_mutex_unlock(inner);
        pthread_mutex_unlock(outer);
    }
    return NULL;
}

static void *lock_forwards(void *unused)
{
    return lock_both(&first, &second) ?: unused;
}

static void *lock_backwards(void *unused)
{
    return fixed ? lock_forwards(unused) : lock_both(&second, &first);
}

static void *announce(void *unused)
{
    lock_if_fixed();
    ready = 1;
    unlock_if_fixed();
    pthread_cond_signal(&changed);
    return unused;
}

static void await_announcement(void)
{
    pthread_t thread;
    ready = 0;
    pthread_create(&thread, NULL, announce, NULL);
    pthread_mutex_lock(&first);
    while (!ready)
        pthread_cond_wait(&changed, &first);
    pthread_mutex_unlock(&first);
    pthread_join(thread, NULL);
}

static void *deposit_and_spin(void *unused)
{
    deposit(unused);
    while (balance < 2)
        continue;
    return unused;
}

/* A ticket lock hands over in order, so each waiter spins until the next one has had a turn. */
static void *deposit_by_ticket(void *unused)
{
    static atomic_int next, serving;
    for (int i = 0; i < rounds; i++) {
        const int ticket = next++;
        while (serving != ticket)
            continue;
        balance++;
        serving++;
    }
    return unused;
}

static void *say_who(void *unused)
{
    static atomic_int arrivals;
    static _Thread_local char mark;
    printf("%d:%p ", arrivals++, (void *)&mark);
    return unused;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        Work *many, *last;
        int count, deposits;
    } cases[] = {
        {"update", deposit, deposit, 1, 2},
        {"sleepers", deposit_later, deposit_much_later, 1, 2},
        {"far-apart", deposit, deposit_after_a_second, 1, 2},
        {"crowd", set_both, compare_both, MAX_THREADS - 1, 0},
        {"locks", lock_forwards, lock_backwards, 1, 0},
        {"spin", deposit_and_spin, deposit_and_spin, 1, 2},
        {"tickets", deposit_by_ticket, deposit_by_ticket, 1, 2},
        {"order", say_who, say_who, 3, 0},
    };
    char line[32];
    const char *name = argc > 1 ? argv[1] : fgets(line, sizeof line, stdin);
    rounds = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 1;
    for (size_t i = 0; name && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(name, cases[i].name) == 0) {
            run_together(cases[i].many, cases[i].count, cases[i].last);
            return balance != cases[i].deposits * rounds;
        }
    }
    if (!name || strcmp(name, "wakeup") != 0)
        return 2;
    for (int i = 0; i < rounds; i++)
        await_announcement();
    return 0;
}
