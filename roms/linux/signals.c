// Masks, frames, signal stacks, restarts, and faults that a handler survives.
// rom: -fexceptions
// rom musl: musl
#include "check.h"

#include <poll.h>
#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <ucontext.h>

#ifdef __aarch64__
#define CONTEXT_PC(context) (context)->uc_mcontext.pc
#else
#define CONTEXT_PC(context) (context)->uc_mcontext.arm_pc
#endif

static volatile int calls, values;
static volatile siginfo_t last;
static char *volatile handler_frame;
static sigjmp_buf escape;
static int ends[2];

static void note(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    last = *info;
    handler_frame = __builtin_frame_address(0);
    values = values * 10 + info->si_value.sival_int;
    calls++;
}

static void masks_and_queues(void)
{
    sigset_t set;
    handle(SIGUSR1, note, 0);
    handle(SIGRTMIN + 1, note, 0);
    mask_signal(SIG_BLOCK, SIGUSR1);
    CHECK(kill(getpid(), SIGUSR1) == 0 && kill(getpid(), SIGUSR1) == 0 && calls == 0);
    CHECK(sigpending(&set) == 0 && sigismember(&set, SIGUSR1));
    sigemptyset(&set);
    FAILS(sigsuspend(&set), EINTR);
    CHECK(calls == 1 && last.si_pid == getpid() && last.si_code == SI_USER);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0 && sigismember(&set, SIGUSR1));

    mask_signal(SIG_BLOCK, SIGRTMIN + 1);
    for (int i = 1; i <= 3; i++)
        CHECK(sigqueue(getpid(), SIGRTMIN + 1, (union sigval){.sival_int = i}) == 0);
    mask_signal(SIG_UNBLOCK, SIGRTMIN + 1);
    CHECK(values == 123);

    set = mask_signal(SIG_BLOCK, SIGUSR2);
    FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, 1000}), EAGAIN);
    CHECK(raise(SIGUSR2) == 0 && sigwaitinfo(&set, NULL) == SIGUSR2);
    struct signalfd_siginfo flat;
    struct pollfd readable = {signalfd(-1, &set, 0), POLLIN, 0};
    CHECK(poll(&readable, 1, 0) == 0 && kill(getpid(), SIGUSR2) == 0 && poll(&readable, 1, 0) == 1);
    CHECK(read(readable.fd, &flat, sizeof flat) == sizeof flat && flat.ssi_signo == SIGUSR2);
    CHECK(poll(&readable, 1, 0) == 0);
    mask_signal(SIG_UNBLOCK, SIGUSR1);
}

static void on_its_own_stack(void)
{
    static char room[32768];
    CHECK(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL) == 0);
    handle(SIGUSR1, note, SA_ONSTACK | SA_RESETHAND);
    CHECK(raise(SIGUSR1) == 0 && handler_frame > room && handler_frame < room + sizeof room);
    CHECK(signal(SIGUSR1, SIG_IGN) == SIG_DFL);
}

static void feed_pipe(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    CHECK(write(ends[1], "r", 1) == 1);
}

static void set_alarm(long first, long interval)
{
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, interval}, {0, first}}, NULL) == 0);
}

static void interruptions(void)
{
    char byte = 0;
    struct timespec left = {0};
    CHECK(pipe(ends) == 0);
    handle(SIGALRM, note, 0);
    set_alarm(2000, 2000);
    FAILS(read(ends[0], &byte, 1), EINTR);
    FAILS(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
    set_alarm(0, 0);
    CHECK(left.tv_sec > 50);
    handle(SIGALRM, feed_pipe, SA_RESTART);
    set_alarm(2000, 0);
    CHECK(read(ends[0], &byte, 1) == 1 && byte == 'r');
    handle(SIGPIPE, note, 0);
    CHECK(close(ends[0]) == 0);
    FAILS(write(ends[1], "x", 1), EPIPE);
    CHECK(last.si_signo == SIGPIPE);
}

static volatile double disturbance = 1;

static void disturb(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    disturbance = disturbance * 1.5 / 1.25 - disturbance / 5;
    calls++;
}

static __attribute__((noipa)) double compute(uint32_t state)
{
    double sum = 0;
    for (int i = 0; i < 20000; i++) {
        state = state & 1 ? state / 2 ^ 0xedb88320 : state / 2;
        sum += state * 0.25;
    }
    return sum;
}

static void registers_survive(void)
{
    const double expected = compute(1);
    handle(SIGALRM, disturb, 0);
    set_alarm(100, 100);
    for (calls = 0; calls < 50;)
        CHECK(compute(1) == expected);
    set_alarm(0, 0);
}

static void unprotect(int signal, siginfo_t *info, void *context)
{
    note(signal, info, context);
    CHECK(mprotect((char *)info->si_addr - 8, PAGE, PROT_READ | PROT_WRITE) == 0);
}

static void jump_out(int signal, siginfo_t *info, void *context)
{
    note(signal, info, context);
    siglongjmp(escape, 1);
}

static void skip_instruction(int signal, siginfo_t *info, void *context)
{
    note(signal, info, context);
    CHECK((uintptr_t)info->si_addr == CONTEXT_PC((ucontext_t *)context));
    CONTEXT_PC((ucontext_t *)context) += 4;
}

static __attribute__((noipa)) int descend(int depth)
{
    volatile char frame[1000];
    frame[0] = 1;
    return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void survived_faults(void)
{
    char *page = map_pages(1, PROT_READ, MAP_PRIVATE);
    handle(SIGSEGV, unprotect, 0);
    for (int i = 0; i < 100; i++) {
        ((volatile char *)page)[8] = 5;
        CHECK(page[8] == 5 && last.si_code == SEGV_ACCERR && mprotect(page, PAGE, PROT_READ) == 0);
    }
    handle(SIGSEGV, jump_out, SA_ONSTACK);
    CHECK(munmap(page, PAGE) == 0);
    if (!sigsetjmp(escape, 1))
        calls = *(volatile char *)page;
    CHECK(last.si_code == SEGV_MAPERR && last.si_addr == page);
    for (volatile int i = 0; i < 2; i++) {
        last.si_signo = 0;
        if (!sigsetjmp(escape, 1))
            descend(0);
        CHECK(last.si_signo == SIGSEGV);
    }

    handle(SIGBUS, jump_out, 0);
    if (!sigsetjmp(escape, 1))
        calls = *(volatile char *)mmap(NULL, PAGE, PROT_READ, MAP_SHARED, memfd_create("", 0), 0);
    CHECK(last.si_signo == SIGBUS && last.si_code == BUS_ADRERR);

    handle(SIGILL, skip_instruction, 0);
#if defined __aarch64__
    __asm__ volatile("udf #1" ::: "memory");
#elif defined __thumb__
    __asm__ volatile("udf.w #1" ::: "memory");
#else
    __asm__ volatile(".inst 0xe7f000f1" ::: "memory");
#endif
    CHECK(last.si_signo == SIGILL);
}

static void clean_up(void *cleaned)
{
    *(int *)cleaned = 1;
}

static void *wait_for_cancellation(void *cleaned)
{
    pthread_cleanup_push(clean_up, cleaned);
    pause();
    pthread_cleanup_pop(0);
    return NULL;
}

/* glibc cancels by unwinding through the signal frame. */
static void cancellation(void)
{
    int cleaned = 0;
    const pthread_t thread = start_thread(wait_for_cancellation, &cleaned);
    usleep(1000);
    CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED && cleaned);
}

static volatile int finished;

static void *signal_process(void *unused)
{
    while (!finished)
        CHECK(usleep(1000) == 0 && kill(getpid(), SIGUSR1) == 0);
    return unused;
}

static void first_thread_is_preferred(void)
{
    handle(SIGUSR1, note, 0);
    const pthread_t sender = start_thread(signal_process, NULL);
    FAILS(poll(NULL, 0, 20000), EINTR);
    finished = 1;
    join(sender);
}

int main(void)
{
    masks_and_queues();
    on_its_own_stack();
    interruptions();
    registers_survive();
    survived_faults();
    cancellation();
    first_thread_is_preferred();
    return 0;
}
