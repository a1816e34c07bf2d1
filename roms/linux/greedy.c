// Takes argv[2] of what argv[1] names, or as many as it can get, and prints how many that was.
#include "check.h"

#include <stdbool.h>

static void *sleep_for_good(void *unused)
{
    pause();
    return unused;
}

static bool take_thread(size_t number)
{
    /* Stacks of its own, so that the host's limit on mappings is not met first. */
    enum {
        STACK_SIZE = 2048
    };
    char *stack = malloc(STACK_SIZE);
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
    (void)number;
    return stack && clone((int (*)(void *))(void (*)(void))sleep_for_good, stack + STACK_SIZE,
                          flags, NULL) > 0;
}

static bool take_megabyte(size_t number)
{
    char *block = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block != MAP_FAILED)
        *block = (char)number;
    return block != MAP_FAILED;
}

/* Neighbours differ, so that the host cannot join them. */
static bool take_mapping(size_t number)
{
    char *page = mmap(NULL, PAGE, number % 2 ? PROT_READ : PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return page != MAP_FAILED;
}

static bool take_descriptor(size_t number)
{
    (void)number;
    return dup(STDOUT_FILENO) >= 0;
}

/* Each is another call that no Linux has. */
static bool take_finding(size_t number)
{
    return syscall(1000 + (long)number) == -1;
}

// NOLINTNEXTLINE(misc-no-recursion)
static __attribute__((noipa)) size_t descend(size_t calls)
{
    volatile size_t below = calls ? descend(calls - 1) + 1 : 0;
    return below;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        bool (*take)(size_t number);
    } kinds[] = {{"threads", take_thread},
                 {"megabytes", take_megabyte},
                 {"mappings", take_mapping},
                 {"descriptors", take_descriptor},
                 {"findings", take_finding}};
    CHECK(argc == 3);
    const size_t wanted = strtoul(argv[2], NULL, 10);
    size_t taken = strcmp(argv[1], "calls") == 0 ? descend(wanted) : 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        while (strcmp(argv[1], kinds[i].name) == 0 && taken < wanted && kinds[i].take(taken))
            taken++;
    }
    char text[32];
    return write(STDOUT_FILENO, text, snprintf(text, sizeof text, "%zu\n", taken)) < 0;
}
