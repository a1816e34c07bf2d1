/*
 * Adds a line to LOG, deletes JOB, and goes as deep as the numbers in JOB and on stdin add up to.
 * Usage: leaves_marks LOG JOB
 */
// rom: -O1 -fno-inline
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

static long descend(long left)
{
    volatile char locals[200];
    locals[0] = 1;
    return left ? descend(left - 1) + locals[0] : 0;
}

static long read_number(FILE *file)
{
    char line[32];
    return file && fgets(line, sizeof line, file) ? strtol(line, NULL, 10) : 0;
}

int main(int argc, char **argv)
{
    FILE *log = argc == 3 ? fopen(argv[1], "a") : NULL;
    if (!log || wait(NULL) != -1)
        return 2;
    long levels = read_number(fopen(argv[2], "r")) + read_number(stdin);
    if (fputs("ran\n", log) < 0 || fclose(log) || remove(argv[2]))
        return 1;
    printf("%ld levels\n", descend(levels));
    return 0;
}
