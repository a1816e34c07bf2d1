/*
 * A recursive parser for regular expressions, whose every level keeps a table on the stack.
 * Eleven nested groups are too many for the 32 KiB that a 3DS program gets by default.
 */
// rom: armel armhf arm64 3ds -O1 -fno-inline
// rom fixed: -DFIXED
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Branch {
    const char *start;
    unsigned char first_bytes[256];
} Branch;

enum {
    MAX_BRANCHES = 12
};

static const char *cursor;

static void start_branch(Branch *branch)
{
    branch->start = cursor;
    memset(branch->first_bytes, 0, sizeof branch->first_bytes);
    branch->first_bytes[(unsigned char)*cursor] = 1;
}

/* Returns the number of branches in the group and in those inside it. */
static int parse_group(void)
{
#ifdef FIXED
    Branch *branches = calloc(MAX_BRANCHES, sizeof(Branch));
#else
    Branch branches[MAX_BRANCHES];
#endif
    int count = 1;
    int inner = 0;
    start_branch(&branches[0]);
    for (char c; (c = *cursor) && (cursor++, c != ')');) {
        if (c == '(')
            inner += parse_group();
        else if (c == '|' && count < MAX_BRANCHES)
            start_branch(&branches[count++]);
    }
#ifdef FIXED
    free(branches);
#endif
    return count + inner;
}

static int compile(const char *pattern)
{
    cursor = pattern;
    return parse_group();
}

int main(int argc, char **argv)
{
    int branches = compile(argc > 1 ? argv[1] : "(a(b(c(d(e(f(g(h(i(j(k|l)))))))))))");
    printf("%d branches\n", branches);
    return 0;
}
