/* Takes argv[2] megabytes, or as many as it can get, and prints how many that was. */
#include "roms/3ds/check.h"

static void *volatile block;

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    unsigned long taken = 0;
    while (taken < strtoul(argv[2], NULL, 10) && (block = malloc(1 << 20)))
        taken++;
    printf("%lu\n", taken);
    return 0;
}
