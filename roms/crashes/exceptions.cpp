// Throws through frames with destructors, then reads through null two calls below main.
// rom: -fno-optimize-sibling-calls
// rom fixed: -DFIXED
// rom unoptimised: -O0
#include <cstdio>
#include <stdexcept>
#include <string>

static volatile int sink;

__attribute__((noinline)) static void descend(int depth)
{
    const std::string owned(40, 'x');
    if (depth == 0)
        throw std::runtime_error(owned);
    descend(depth - 1);
}

extern "C" __attribute__((noinline)) void inner()
{
#ifndef FIXED
    sink = *reinterpret_cast<volatile int *>(static_cast<size_t>(sink * 0));
#endif
    sink = sink + 1;
}

extern "C" __attribute__((noinline)) void throws()
{
    for (int round = 0; round < 100; round++) {
        try {
            descend(round % 6);
        } catch (const std::runtime_error &) {
            if (round == 99)
                inner();
        }
    }
}

int main()
{
    throws();
    return std::puts("done") < 0;
}
