/* usage: measure FILE COMMAND...
 *
 * Runs COMMAND and writes its CPU seconds, wall seconds and peak KiB to FILE. A process's peak
 * memory starts from its parent's, so the parent must be as small as this one. */
#include "core/base/clock.h"

#include <err.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double seconds(struct timeval time)
{
    return time.tv_sec + time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(125, "usage: measure FILE COMMAND...");

    pid_t child;
    int status;
    struct rusage usage;
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    if (posix_spawnp(&child, argv[2], NULL, NULL, argv + 2, environ) != 0 ||
        wait4(child, &status, 0, &usage) < 0)
        errx(125, "cannot run %s", argv[2]);
    double wall = (double)(clock_ns(CLOCK_MONOTONIC) - start) / SECOND_NS;

    FILE *file = fopen(argv[1], "w");
    if (!file)
        err(125, "%s", argv[1]);
    fprintf(file, "%f %f %ld\n", seconds(usage.ru_utime) + seconds(usage.ru_stime), wall,
            usage.ru_maxrss);
    if (fclose(file) != 0)
        err(125, "%s", argv[1]);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
