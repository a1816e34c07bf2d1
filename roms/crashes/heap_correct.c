/* Uses every part of the allocator, and each string function at the very edge of its blocks. */
// rom: armel armhf arm64 3ds -fno-builtin -D_GNU_SOURCE -Wno-deprecated-declarations
// rom dynamic: armel armhf arm64 dynamic
// rom stripped: -s
// rom musl: armel arm64 musl
// rom musl-dynamic: armhf arm64 musl dynamic
// rom musl-stripped: armhf arm64 musl -s
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#ifdef __linux__
#include <locale.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

static volatile size_t sink;

static void require(int condition, int line)
{
    if (!condition) {
        printf("line %d failed\n", line);
        exit(1);
    }
}
#define REQUIRE(condition) require(!!(condition), __LINE__)

/* The string ends where its block does. */
static char *text_of(size_t offset, size_t length)
{
    char *block = malloc(offset + length + 1);
    memset(block, 'a', offset + length);
    block[offset + length] = 0;
    return block + offset;
}

/* NOLINTBEGIN(clang-analyzer-security.*, bugprone-not-null-terminated-result) */
static void use_strings(size_t offset, size_t other_offset, size_t length)
{
    char *a = text_of(offset, length);
    char *b = text_of(other_offset, length);
    REQUIRE(strlen(a) == length && strnlen(a, length + 50) == length);
    REQUIRE(!strchr(a, 'b') && !strrchr(a, 'b') && strchrnul(a, 'b') == a + length);
    REQUIRE(!memchr(a, 'b', length + 1) && memchr(a, 0, length + 50) == a + length);
    REQUIRE(!memrchr(a, 'b', length + 1) && !memmem(a, length + 1, "ab", 2));
    REQUIRE(!strcmp(a, b) && !strncmp(a, b, length + 50) && !memcmp(a, b, length + 1));
    REQUIRE(!strcasecmp(a, b) && !strncasecmp(a, b, length + 50));
    REQUIRE(strspn(a, "ab") == length && strcspn(a, "bc") == length && !strpbrk(a, "bc"));
    REQUIRE(strstr(a, b) == a && !strstr(a, "aab") && !strcasestr(a, "aab"));
    strcpy(a, b);
    stpcpy(a, b);
    strncpy(a, b, length + 1);
    memcpy(a, b, length + 1);
    memmove(a, a + length / 2, length - length / 2);
    a[0] = 0;
    strcat(a, b);
    a[0] = 0;
    strncat(a, b, length + 50);
    sink = (size_t)snprintf(a, length + 1, "%s", b);
    free(strdup(a));
    free(strndup(a, length + 50));
    free(a - offset);
    free(b - other_offset);
}
/* NOLINTEND(clang-analyzer-security.*, bugprone-not-null-terminated-result) */

static void *churn(void *argument)
{
    uint32_t random = (uint32_t)(uintptr_t)argument;
    unsigned char *blocks[64] = {0};
    size_t sizes[64] = {0};
    for (int round = 0; round < 3000; round++) {
        random = random * 1664525 + 1013904223;
        const size_t i = random >> 26;
        const size_t size = 1 + (random >> 4) % (round % 100 ? 300 : 300000);
        REQUIRE(!sizes[i] || (blocks[i][0] == i && blocks[i][sizes[i] - 1] == i));
        if (round % 4) {
            free(blocks[i]);
            blocks[i] = round % 4 == 1   ? malloc(size)
                        : round % 4 == 2 ? calloc(size, 1)
                                         : memalign(64, size);
            REQUIRE(round % 4 != 2 || blocks[i][size - 1] == 0);
            REQUIRE(round % 4 != 3 || (uintptr_t)blocks[i] % 64 == 0);
        } else {
            blocks[i] = realloc(blocks[i], size);
            REQUIRE(!sizes[i] || blocks[i][(size < sizes[i] ? size : sizes[i]) - 1] == i);
        }
        sizes[i] = round % 7 ? size : malloc_usable_size(blocks[i]);
        memset(blocks[i], (int)i, sizes[i]);
    }
    for (size_t i = 0; i < 64; i++)
        free(blocks[i]);
    return NULL;
}

static void use_the_rest(void)
{
    volatile size_t huge = SIZE_MAX - 8;
    char *block = text_of(0, 10);
    REQUIRE(!malloc(huge) && !calloc(huge, 2) && !realloc(block, huge));
    REQUIRE(strlen(block) == 10);
    free(realloc(block, 0)); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
#if defined(__GLIBC__) || !defined(__linux__)
    sink = (size_t)mallinfo().uordblks;
    sink = (size_t)malloc_trim(0);
#endif
#ifdef __linux__
    void *aligned;
    REQUIRE(posix_memalign(&aligned, 256, 100) == 0);
    free(memset(aligned, 0, 100));
    free(memset(aligned_alloc(32, 64), 0, 64));
    free(memset(valloc(10), 0, 10));
    freelocale(newlocale(LC_ALL_MASK, "C.UTF-8", NULL) ?: duplocale(LC_GLOBAL_LOCALE));
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++)
        REQUIRE(pthread_create(&threads[i], NULL, churn, (void *)i) == 0);
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    if (fork() == 0)
        exit(churn(NULL) != NULL);
    int status;
    REQUIRE(wait(&status) > 0 && status == 0);
#endif
}

int main(void)
{
    for (size_t length = 0; length < 150; length += length < 70 ? 1 : 9) {
        for (size_t offset = 0; offset < 17; offset++)
            use_strings(offset, (offset * 5 + length) % 9, length);
    }
    churn(NULL);
    use_the_rest();
    puts("done");
    return 0;
}
