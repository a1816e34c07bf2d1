// Every shape of frame that compilers make, and every way of leaving one.
// rom: dynamic
// rom gcc-o0: -O0
// rom gcc-o2: -O2
// rom gcc-os: -Os -static
// rom clang-o0: clang -O0
// rom clang-o2: clang -O2
// rom clang-os: clang -Os
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#define APART __attribute__((noinline))

static volatile int sink;
static thread_local int per_thread;
static jmp_buf jump;
static ucontext_t outer, inner;

APART static int use(volatile void *pointer)
{
    return sink = sink + (pointer != nullptr);
}

APART static int early_exit(int n)
{
    if (n < 2)
        return n;
    return early_exit(n - 1) ^ early_exit(n - 2) ^ use(&n);
}

APART static int large(int n)
{
    volatile char bytes[70000];
    bytes[n] = 1;
    return use(bytes) + per_thread++;
}

APART static int growing(int n)
{
    alignas(64) volatile char aligned[64];
    return use(alloca(n + 1)) + use(aligned);
}

APART static double variadic(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += va_arg(arguments, double) * use(&sum);
    va_end(arguments);
    return sum;
}

APART static int choose(int n)
{
    switch (n) {
    case 0:
        return large(n);
    case 1:
        return growing(n) + 1;
    case 2:
        return sink / (sink | 1);
    case 3:
        return (int)variadic(3, 1.0, 2.0, 3.0);
    case 4:
        return early_exit(n);
    default:
        return 0;
    }
}

struct Guard {
    ~Guard()
    {
        use(this);
    }
};

APART static void leave(int how)
{
    Guard guard;
    if (how)
        throw how;
}

APART static void leap()
{
    longjmp(jump, 1);
}

static void handler(int number)
{
    choose(number % 5);
}

static void coroutine()
{
    swapcontext(&inner, &outer);
    choose(1);
}

static void *worker(void *argument)
{
    choose(0);
    return argument;
}

int main()
{
    for (int i = 0; i < 120; i++)
        choose(i % 6);
    for (int i = 0; i < 3; i++) {
        try {
            leave(i);
        } catch (int how) {
            use(&how);
        }
    }
    if (!setjmp(jump))
        leap();
    signal(SIGUSR1, handler);
    raise(SIGUSR1);

    static char stack[65536];
    getcontext(&inner);
    inner.uc_stack = {stack, 0, sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, coroutine, 0);
    swapcontext(&outer, &inner);
    swapcontext(&outer, &inner);

    pthread_t thread;
    if (pthread_create(&thread, nullptr, worker, nullptr) != 0 ||
        pthread_join(thread, nullptr) != 0)
        return 1;
    printf("%d %f\n", sink, variadic(1, 0.5));
    return 0;
}
