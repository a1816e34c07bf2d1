// Calls that never return, for a debugger to step over.
// rom: -O0
// rom dynamic: dynamic
#include <csetjmp>
#include <sys/random.h>

static std::jmp_buf landing;
static int escapes;

static void jump()
{
    std::longjmp(landing, 1);
}

static void fail()
{
    throw 1;
}

static void caught()
{
    escapes++;
}

int main()
{
    static int seed;
    if (getrandom(&seed, sizeof seed, 0) != sizeof seed)
        return 1;
    if (setjmp(landing) == 0)
        jump();
    else
        caught();
    try {
        fail();
    } catch (int) {
        caught();
    }
    return escapes != 2;
}
