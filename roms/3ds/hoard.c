/* Takes argv[2] of what argv[1] names, or as many as it can get, and prints how many that was. */
#include "roms/3ds/check.h"

static void sleep_for_good(void *unused)
{
    (void)unused;
    svcSleepThread(FOREVER / 2);
}

static bool take(const char *kind)
{
    if (strcmp(kind, "threads") == 0)
        return threadCreate(sleep_for_good, NULL, 1024, 0x20, -2, true) != NULL;
    if (strcmp(kind, "handles") == 0)
        return SVC_RESULT(SVC_CREATE_EVENT, 0, RESET_ONESHOT) == 0;
    static void *volatile block;
    return (block = malloc(1 << 20)) != NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    unsigned long taken = 0;
    while (taken < strtoul(argv[2], NULL, 10) && take(argv[1]))
        taken++;
    printf("%lu\n", taken);
    return 0;
}
