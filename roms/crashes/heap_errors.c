/* Makes the mistake that its argument names. With a second argument it does the same work right. */
// rom: armel armhf arm64 3ds -fno-builtin -w
// rom dynamic: armel armhf arm64 dynamic
// rom stripped: -s
// rom musl: armhf arm64 musl
// rom musl-stripped: armhf arm64 musl -s
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CASE static __attribute__((noipa)) void

static volatile int wrong; /* 1 or 0 */
static volatile long sink;
static char *volatile kept;

static __attribute__((noipa)) char *make(size_t size)
{
    char *block = malloc(size);
    memset(block, 'x', size);
    return kept = block;
}

static __attribute__((noipa)) void drop(void *block)
{
    free(block);
    sink++;
}

/* NOLINTBEGIN(clang-analyzer-*, bugprone-*): each of these is wrong on purpose. */
CASE write_past(void)
{
    make(13)[12 + wrong] = 1;
}

CASE read_before(void)
{
    sink = ((volatile char *)make(24))[-wrong];
}

CASE straddle(void)
{
#if __ARM_ARCH >= 6
    sink = *(volatile uint32_t *)(make(32) + 28 + 2 * wrong);
#else
    sink = *(volatile uint32_t *)(make(32 - 2 * wrong) + 28);
#endif
}

CASE copy_past(void)
{
    memcpy(make(50), make(100), 50 + 50 * wrong);
    sink++;
}

CASE unterminated(void)
{
    char *text = make(100);
    text[99] = wrong ? 'x' : 0;
    text = memset(text, 'x', 99);
    sink = strlen(text);
}

CASE use_freed(void)
{
    char *block = make(40);
    if (wrong)
        drop(block);
    for (int i = 0; i < 200; i++)
        drop(make(40));
    make(40);
    sink = ((volatile char *)block)[8];
}

CASE use_resized(void)
{
    char *block = make(40);
    char *smaller = kept = realloc(block, 30);
    sink = *(volatile char *)(wrong ? block : smaller);
    if (smaller[29] != 'x')
        abort();
}

CASE free_twice(void)
{
    char *block = make(40);
    drop(block);
    drop(wrong ? block : NULL);
}

CASE free_inside(void)
{
    drop(make(40) + 16 * wrong);
}

CASE free_global(void)
{
    static char table[64];
    drop(wrong ? table : make(1));
}

CASE overlap(void)
{
    char *block = make(64);
    (wrong ? memcpy : memmove)(block, block + 8, 32);
    sink++;
}

CASE write_out(void)
{
    sink = write(1, make(7), 7 + wrong);
}
/* NOLINTEND(clang-analyzer-*, bugprone-*) */

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
#define ROW(name) {#name, name}
        ROW(write_past),   ROW(read_before), ROW(straddle),    ROW(copy_past),
        ROW(unterminated), ROW(use_freed),   ROW(use_resized), ROW(free_twice),
        ROW(free_inside),  ROW(free_global), ROW(overlap),     ROW(write_out),
    };
    wrong = argc == 2;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0 || strcmp(argv[1], "all") == 0)
            cases[i].run();
    }
    return 0;
}
