/*
 * Has a little of everything that a program's file can describe, and no C library, so that it is
 * small enough to be a fuzzer's seed. It prints a line and then writes through a null pointer.
 */
// rom: -nostdlib -funwind-tables -fno-builtin -Wl,-z,max-page-size=4096 -Wl,--build-id
// rom: armel:-fno-unwind-tables
// rom clang: armhf arm64 clang -gdwarf-4 -gz -O0
// rom object: -r

typedef struct Node {
    struct Node *next;
    unsigned weight : 5;
    char name[4];
} Node;

__thread int per_thread = 1;
Node last = {.name = "end"};
Node first = {&last, 3, "ok\n"};

static inline void print(const char *text, long size)
{
#ifdef __aarch64__
    register long number __asm__("x8") = 64;
    register long fd __asm__("x0") = 1, from __asm__("x1") = (long)text, count __asm__("x2") = size;
    __asm__ volatile("svc 0" : "+r"(fd) : "r"(number), "r"(from), "r"(count) : "memory");
#else
    register long fd __asm__("r0") = 1, from __asm__("r1") = (long)text, count __asm__("r2") = size;
    __asm__ volatile("mov ip, r7; movs r7, #4; svc 0; mov r7, ip"
                     : "+r"(fd)
                     : "r"(from), "r"(count)
                     : "ip", "cc", "memory");
#endif
}

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) unsigned descend(volatile Node *node, int depth)
{
    volatile Node copy = {node->next, 1, ""};
    if (depth == 0)
        node->next->next->weight = 1;
    return depth < 0 ? 0 : descend(&copy, depth - 1) + copy.weight;
}

/* The unwind tables and the linker choose these names. */
// NOLINTBEGIN
void __aeabi_unwind_cpp_pr0(void)
{
}

void __aeabi_unwind_cpp_pr1(void)
{
}

void _start(void)
{
    print(first.name, 3);
    descend(&first, 3);
}
// NOLINTEND
