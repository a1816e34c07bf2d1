/* Catches the signals that ask faultline to stop. */
#include "frontend/process/termination.h"

#include "core/base/clock.h"

#define SAME_REQUEST_NS (2 * SECOND_NS)

static const int signals[] = {SIGINT, SIGTERM, SIGHUP};

static void (*stopper)(void *context, int signal_number);
static void *stopper_context;
static volatile sig_atomic_t received;
static bool ignored[COUNT_OF(signals)]; /* as under nohup */

static sigset_t signal_set(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&set, signals[i]);
    return set;
}

static void on_signal(int signal_number)
{
    static uint64_t first_ns;
    const uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!received) {
        received = signal_number;
        first_ns = now_ns;
        stopper(stopper_context, signal_number);
    } else if (now_ns - first_ns > SAME_REQUEST_NS) {
        (void)signal(signal_number, SIG_DFL);
        (void)raise(signal_number);
    }
}

void termination_prepare(void)
{
    static bool prepared;
    for (size_t i = 0; !prepared && i < COUNT_OF(signals); i++) {
        struct sigaction action;
        ignored[i] = sigaction(signals[i], NULL, &action) == 0 && action.sa_handler == SIG_IGN;
    }
    prepared = true;
}

void termination_catch(void (*stop)(void *context, int signal_number), void *context)
{
    termination_prepare();
    stopper = stop;
    stopper_context = context;
    struct sigaction action = {
        .sa_handler = on_signal, .sa_mask = signal_set(), .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (!ignored[i])
            (void)sigaction(signals[i], &action, NULL);
    }
}

bool termination_is_by(int signal_number)
{
    const sigset_t set = signal_set();
    return signal_number && sigismember(&set, signal_number) == 1;
}

int termination_signal(void)
{
    return received;
}

sigset_t termination_hold(void)
{
    sigset_t held = signal_set();
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, &held, &before);
    return before;
}
