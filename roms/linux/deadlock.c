// Two threads take two mutexes in opposite orders. With an argument, an alarm ends the program.
// rom fixed: -DFIXED
#include "check.h"

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, ledger = PTHREAD_MUTEX_INITIALIZER;

static void *hold_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
    static volatile int holders;
    pthread_mutex_lock(first);
    holders++;
    for (int i = 0; i < 100 && holders < 2; i++)
        sched_yield();
    pthread_mutex_lock(second);
    pthread_mutex_unlock(second);
    pthread_mutex_unlock(first);
    return NULL;
}

static void *deposit(void *unused)
{
    (void)unused;
    return hold_both(&accounts, &ledger);
}

static void *audit(void *unused)
{
    (void)unused;
#ifdef FIXED
    return hold_both(&accounts, &ledger);
#else
    return hold_both(&ledger, &accounts);
#endif
}

static void give_up(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    _exit(0);
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1) {
        handle(SIGALRM, give_up, 0);
        ualarm(50000, 0);
    }
    const pthread_t first = start_thread(deposit, NULL), second = start_thread(audit, NULL);
    join(first);
    join(second);
    return 0;
}
