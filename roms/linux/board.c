/* What depends on the kernel's page size and address bits, and on tags. The argument names a part.
 */
// rom: armhf arm64 -Wl,-z,max-page-size=65536
// rom small: armhf arm64 -Wl,-z,max-page-size=4096
#include "check.h"

#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define WRITABLE (PROT_READ | PROT_WRITE)

static void describe(void)
{
    const size_t page = getauxval(AT_PAGESZ);
    char *first = mmap(NULL, 1, WRITABLE, ANONYMOUS, -1, 0);
    char *pool = mmap(NULL, 4 * page, WRITABLE, ANONYMOUS, -1, 0);
    CHECK((uintptr_t)first % page == 0 && (uintptr_t)pool % page == 0);
    first[page - 1] = pool[page + 1] = pool[2 * page - 1] = 1;
    CHECK(madvise(pool + page, 1, MADV_DONTNEED) == 0 && pool[2 * page - 1] == 0);
    FAILS(munmap(pool + page / 2, page), EINVAL);
    FAILS(mprotect(pool + page / 2, page, PROT_NONE), EINVAL);
    unsigned char present[5] = {[4] = 7};
    CHECK(mincore(pool, 4 * page, present) == 0 && present[4] == 7);
    printf("%zu %d\n", page, 64 - __builtin_clzll((uintptr_t)&page));
}

static int guard_second_4k(void)
{
    return mprotect(map_pages(64, WRITABLE, MAP_PRIVATE) + 4096, 4096, PROT_NONE);
}

#ifdef __aarch64__
static void insist_on_hint(void)
{
    char *wish = (char *)0x200000000000;
    if (mmap(wish, 1 << 20, WRITABLE, ANONYMOUS, -1, 0) != wish)
        abort();
    wish[5]++;
}

static int keep_47_bits(void)
{
    volatile int local = 0;
    volatile uintptr_t packed = (uintptr_t)&local & ((1UL << 47) - 1);
    return *(volatile int *)packed;
}

static void use_tags(void)
{
    const size_t page = getauxval(AT_PAGESZ);
    char *plain = mmap(NULL, page, WRITABLE, ANONYMOUS, -1, 0);
    char *volatile tagged = (char *)((uintptr_t)plain | 0xb4UL << 56);
    strcpy(tagged, "tagged\n");
    for (int i = 0; i < 100000; i++)
        ((volatile int *)tagged)[100 + i % 8]++;
    CHECK(((volatile int *)plain)[107] == 12500);
    FAILS(write(STDOUT_FILENO, tagged, 7), EFAULT);
    CHECK(mprotect(tagged, page, WRITABLE) == 0);
    CHECK(prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) == 0);
    CHECK(prctl(PR_GET_TAGGED_ADDR_CTRL, 0, 0, 0, 0) == PR_TAGGED_ADDR_ENABLE);
    CHECK(writev(STDOUT_FILENO, &(struct iovec){tagged, 7}, 1) == 7);
    CHECK(munmap(tagged, page) == 0);
}
#endif

int main(int argc, char **argv)
{
    const char *part = argv[argc - 1];
    if (strcmp(part, "describe") == 0)
        describe();
    if (strcmp(part, "child") == 0)
        execl(argv[0], argv[0], "describe", NULL);
    if (strcmp(part, "abort") == 0 && guard_second_4k())
        abort();
    if (strcmp(part, "fail") == 0)
        return guard_second_4k() != 0;
    if (strcmp(part, "cope") == 0)
        guard_second_4k();
#ifdef __aarch64__
    if (strcmp(part, "hint") == 0)
        insist_on_hint();
    if (strcmp(part, "pack") == 0)
        return keep_47_bits();
    if (strcmp(part, "tags") == 0)
        use_tags();
#endif
}
