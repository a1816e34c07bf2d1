// Signed return addresses, under recursion, an exception and a longjmp. The faulty one then
// overruns an array, so that its caller's return address fails authentication.
// rom: arm64 -O1 -fno-stack-protector -mbranch-protection=standard
// rom fixed: -DFIXED
// rom v83: -march=armv8.3-a
// rom v83-fixed: -march=armv8.3-a -DFIXED
#include <csetjmp>
#include <cstdio>
#include <cstring>

#ifdef FIXED
static volatile size_t length = 16;
#else
static volatile size_t length = 32;
#endif
static std::jmp_buf escape;

extern "C" __attribute__((noipa)) int descend(int depth, bool throws)
{
    if (depth == 0 && throws)
        throw 7;
    if (depth == 0)
        std::longjmp(escape, 1);
    volatile int kept = descend(depth - 1, throws);
    return kept;
}

extern "C" __attribute__((noipa)) void fill_name()
{
    char name[16];
    std::memset(name, 'A', length);
    std::printf("%.4s\n", name);
}

extern "C" __attribute__((noipa)) int greet()
{
    fill_name();
    return 0;
}

int main()
{
    try {
        descend(5, true);
    } catch (int thrown) {
        std::printf("caught %d\n", thrown);
    }
    if (!setjmp(escape))
        descend(5, false);
    return greet() * 2;
}
