// Something of each kind that has a name. The tests find lines by the comments on them.
// rom: dynamic
// rom clang: clang -gz
#include <cstdio>

thread_local int first_local = 2;
alignas(32) thread_local int wide_local[4];
char zeroed[100000];

namespace shapes
{
struct Box {
    volatile int side;
    int area(int scale) const;
};

static inline __attribute__((always_inline)) int squared(const volatile int &value)
{
    return value * value; // inlined
}

__attribute__((noinline)) int Box::area(int scale) const
{
    return squared(side) * scale; // caller
}
} // namespace shapes

int main(int argc, char **argv)
{
    shapes::Box box{argc};
    puts(argv[0]);
    return box.area(zeroed[argc]) + wide_local[argc] + shapes::squared(box.side) - 1;
}
