/* Makes the mistake that its argument names. With a second argument it does the same work right. */
// rom: armel armhf arm64 3ds -fno-builtin -w
// rom dynamic: armel armhf arm64 dynamic
// rom unoptimised: -O0
// rom stripped: -s
// rom musl: armhf arm64 musl
// rom musl-stripped: armhf arm64 musl -s
#include "cases.h"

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

int table[8], after_table[8];

CASE index_global(void)
{
    for (volatile int i = 0; i < 8 + wrong; i++)
        table[i] = 1;
}

CASE index_local(void)
{
    volatile char name[13];
    for (volatile int i = 0; i < 13 + wrong; i++)
        name[i] = 1;
}

CASE copy_to_local(void)
{
    char name[21];
    memcpy(name, make(40), 21 + wrong);
    sink = name[0];
}

static __attribute__((noipa)) char **make_pair(void)
{
    char **pair = (char **)make(2 * sizeof(char *));
    pair[1] = make(100);
    kept = NULL;
    return pair;
}

/* Old pointers on the stack would hide the leak. */
CASE scrub(void)
{
    volatile char frame[2048];
    for (size_t i = 0; i < sizeof frame; i++)
        frame[i] = 0;
}

CASE lose_pairs(void)
{
    static char **volatile pairs[3];
    for (volatile int i = 0; i < 3; i++)
        pairs[wrong ? 0 : i] = make_pair();
    scrub();
}

/* As valgrind.h makes one. */
static uintptr_t client_request(uintptr_t code, void *first, uintptr_t second, uintptr_t third)
{
    const volatile uintptr_t words[6] = {code, (uintptr_t)first, second, third};
#ifdef __aarch64__
    register uintptr_t answer __asm__("x3") = 0;
    register const volatile uintptr_t *request __asm__("x4") = words;
    __asm__ volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61;"
                     "orr x10, x10, x10"
                     : "+r"(answer)
                     : "r"(request)
                     : "memory");
#else
    register uintptr_t answer __asm__("r3") = 0;
    register const volatile uintptr_t *request __asm__("r4") = words;
    __asm__ volatile("mov r12, r12, ror #3; mov r12, r12, ror #13; mov r12, r12, ror #29;"
                     "mov r12, r12, ror #19; orr r10, r10, r10"
                     : "+r"(answer)
                     : "r"(request)
                     : "memory");
#endif
    return answer;
}

CASE use_pooled(void)
{
    enum {
        CREATE_MEMPOOL = 0x1303,
        MEMPOOL_ALLOC = 0x1305,
        MEMPOOL_FREE
    };
    char *pool = make(256);
    client_request(CREATE_MEMPOOL, pool, 0, 0);
    client_request(MEMPOOL_ALLOC, pool, (uintptr_t)pool, 24);
    if (wrong)
        client_request(MEMPOOL_FREE, pool, (uintptr_t)pool, 0);
    *(volatile char *)pool = 1;
}

CASE descend(int depth)
{
    volatile char frame[256];
    frame[0] = 0;
    if (depth)
        descend(depth - 1);
    sink = frame[0];
}

CASE run_coroutine(void)
{
    descend(wrong ? 100 : 10);
    _exit(0);
}

CASE switch_stack(void)
{
    char *top = make(8192) + 8192;
#ifdef __aarch64__
    __asm__ volatile("mov sp, %0; blr %1" : : "r"(top), "r"(run_coroutine) : "memory");
#else
    __asm__ volatile("mov sp, %0; blx %1" : : "r"(top), "r"(run_coroutine) : "memory");
#endif
}

CASE write_out(void)
{
    sink = write(1, make(7), 7 + wrong);
}
/* NOLINTEND(clang-analyzer-*, bugprone-*) */

int main(int argc, char **argv)
{
    static const Case cases[] = {
        ROW(write_past), ROW(read_before), ROW(straddle),     ROW(copy_past),   ROW(unterminated),
        ROW(use_freed),  ROW(use_resized), ROW(free_twice),   ROW(free_inside), ROW(free_global),
        ROW(overlap),    ROW(write_out),   ROW(index_global), ROW(index_local), ROW(copy_to_local),
        ROW(lose_pairs), ROW(use_pooled),  ROW(switch_stack),
    };
    wrong = argc == 2;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0 || strcmp(argv[1], "all") == 0)
            cases[i].run();
    }
    return 0;
}
