/* Frees an array with the wrong operator. With an argument it uses the right one. */
// rom: armel armhf arm64 -w
// rom stripped: -s
#include <cstdlib>
#include <string>

static int *volatile numbers;

int main(int count, char **)
{
    std::string text(100, 'x'); // NOLINT(bugprone-unused-local-non-trivial-variable)
    numbers = new int[10];
    if (count > 1)
        delete[] numbers;
    else
        delete numbers; /* NOLINT(clang-analyzer-unix.MismatchedDeallocator) */
    numbers = new int;
    if (count > 1)
        delete numbers;
    else
        std::free(numbers); /* NOLINT(clang-analyzer-unix.MismatchedDeallocator) */
    return 0;
}
