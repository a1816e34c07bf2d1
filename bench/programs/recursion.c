/* Calls and returns, with little between them. */
// rom: armel armhf arm64 native 3ds
// rom armv6k: armel -march=armv6k -mfpu=vfp -mfloat-abi=softfp
// rom signed: arm64 native arm64:-mbranch-protection=standard
// rom: -O1
#include "bench.h"

static uint32_t fibonacci(uint32_t n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static uint32_t place_queens(uint32_t board, uint32_t columns, uint32_t left, uint32_t right)
{
    uint32_t solutions = columns == board;
    for (uint32_t open = board & ~(columns | left | right); open; open &= open - 1) {
        uint32_t queen = open & -open;
        solutions +=
            place_queens(board, columns | queen, (left | queen) << 1, (right | queen) >> 1);
    }
    return solutions;
}

int main(void)
{
    return finish(fold(fibonacci(37), place_queens((1 << 13) - 1, 0, 0, 0)));
}
