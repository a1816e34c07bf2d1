/* Every way in which control gets from one function to another, for the profiler. */
// rom: armel armhf arm64 3ds
// rom thumb: armel -mthumb -Os
// rom dynamic: armhf arm64 dynamic
#include <setjmp.h>
#include <stdlib.h>

#ifdef __linux__
#include <pthread.h>
#include <signal.h>
#endif

#define APART __attribute__((noipa))

static volatile int sink;
static jmp_buf escape;

APART static void leaf(int rounds)
{
    for (int i = 0; i < rounds; i++)
        sink = i;
}

APART static void tail_caller(int rounds)
{
    leaf(rounds + 1);
}

static void (*volatile chosen)(int) = leaf;

APART static void indirect_tail_caller(int rounds)
{
    chosen(rounds + 1);
}

APART static void recurse(int levels)
{
    if (levels)
        recurse(levels - 1);
    sink++;
}

APART static void choose(int which)
{
    switch (which) {
    case 0:
        sink += 3;
        break;
    case 1:
        sink *= 5;
        break;
    case 2:
        sink ^= 9;
        break;
    case 3:
        sink >>= 1;
        break;
    case 4:
        sink = -sink;
        break;
    default:
        sink = 0;
    }
}

APART static _Noreturn void jump_out(void)
{
    longjmp(escape, 1);
}

APART static void abandoned(void)
{
    leaf(10);
    jump_out();
}

APART static void after_jump(void)
{
    sink++;
}

APART static void last_words(void)
{
    sink++;
}

APART static _Noreturn void never_returns(void)
{
    last_words();
    exit(0);
}

#ifdef __linux__
APART static void handler(int number)
{
    sink = number;
}

APART static void *worker(void *unused)
{
    leaf(10);
    return unused;
}

APART static void use_the_system(void)
{
    pthread_t thread;
    if (signal(SIGUSR1, handler) == SIG_ERR || raise(SIGUSR1) ||
        pthread_create(&thread, NULL, worker, NULL) || pthread_join(thread, NULL))
        exit(1);
}
#endif

int main(void)
{
    leaf(100);
    tail_caller(1000);
    indirect_tail_caller(1000);
    recurse(3);
    for (int i = 0; i < 6; i++)
        choose(i);
    if (!setjmp(escape))
        abandoned();
    after_jump();
#ifdef __linux__
    use_the_system();
#endif
    never_returns();
}
