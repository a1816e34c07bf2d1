/* A correct program that handles partly uninitialised data in every way that is legal. */
// rom: -pthread -fno-builtin
// rom plain: -O0
// rom vector: armhf arm64 -O3 armhf:-mfpu=neon
// rom dynamic: dynamic
// rom stripped: -s
// rom musl: arm64 armhf musl
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

#define APART __attribute__((noipa))
#define CHECK(condition) ((condition) ? (void)0 : (void)printf("line %d failed\n", __LINE__))

enum {
    ROOM = 160
};

/* Leaves rubbish in a block, so that nothing depends on fresh memory being zero. */
APART static char *rubbish(size_t size)
{
    static unsigned seed;
    char *block = malloc(size);
    for (size_t i = 0; i < size; i++)
        block[i] = "\0ab#\xff"[(seed = seed * 1103515245 + 12345) / 65536 % 5];
    __asm__ volatile("" : : "r"(block) : "memory");
    free(block);
    return malloc(size);
}

APART static void terminated(char *text, char *other, size_t length)
{
    CHECK(strlen(text) == length && strnlen(text, ROOM) == length);
    CHECK(!strchr(text, '#') && !strrchr(text, '#') && strchrnul(text, '#') == text + length);
    CHECK(!length || (strchr(text, 'a') == text && strrchr(text, 'a') == text + length - 1));
    CHECK(stpcpy(other, text) == other + length);
    CHECK(!strcmp(text, other) && !strncmp(text, other, ROOM) && !strcasecmp(text, other));
    CHECK(strspn(text, "ab") == length && strcspn(text, "#!") == length && !strpbrk(text, "#!"));
    CHECK(!strstr(text, "a#") && !strstr(text, "aaa#aaa"));
    strcat(other, "b");
    CHECK(strcmp(text, other) < 0 && strcmp(other, text) > 0 && strncmp(other, text, ROOM) > 0);
    strncpy(other, text, length + 3);
    CHECK(!other[length + 2]);
}

APART static void counted(char *text, char *other, size_t length)
{
    CHECK(!memchr(text, '#', length) && !memrchr(text, '#', length));
    CHECK(strnlen(text, length) == length);
    memmove(other, text, length + 9);
    CHECK(!memcmp(text, other, length) && !strncmp(text, other, length));
    char *copy = strndup(text, length);
    char line[ROOM];
    CHECK(snprintf(line, sizeof line, "%.*s", (int)length, text) == (int)length);
    CHECK(!strcmp(line, copy));
    free(copy);
}

static void strings(void)
{
    for (size_t length = 0; length < 70; length += 1 + length / 20) {
        for (size_t offset = 0; offset < 32; offset += 1 + offset / 4) {
            char *blocks[] = {rubbish(ROOM), rubbish(ROOM), rubbish(ROOM)};
            char *text = memset(blocks[0] + offset, 'a', length);
            counted(text, blocks[1] + (offset * length) % 16, length);
            text[length] = 0;
            terminated(text, blocks[2] + (offset + length % 3) % 32, length);
            for (size_t i = 0; i < 3; i++)
                free(blocks[i]);
        }
    }
    wchar_t *wide = wcscpy((wchar_t *)rubbish(ROOM), L"wide");
    CHECK(wcslen(wide) == 4 && !wcschr(wide, L'#'));
    free(wide);
}

typedef struct Padded {
    char tag;
    long long number;
    unsigned short low : 3, unset : 5, high : 4;
    signed int negative : 7;
    float real;
} Padded;

APART static Padded make(int number)
{
    Padded made;
    made.tag = 't';
    made.number = number;
    made.low = 5;
    made.high = (unsigned short)number & 15;
    made.negative = -3;
    made.real = (float)number;
    return made;
}

static int by_number(const void *a, const void *b)
{
    return (int)(((const Padded *)a)->number - ((const Padded *)b)->number);
}

static void structures(void)
{
    Padded *all = NULL;
    for (int i = 0; i < 40; i++) {
        // NOLINTNEXTLINE(bugprone-suspicious-realloc-usage): memory does not run out here
        all = realloc(all, (size_t)(i + 1) * sizeof *all);
        all[i] = make(39 - i);
    }
    qsort(all, 40, sizeof *all, by_number);
    for (int i = 0; i < 40; i++) {
        all[i].low++;
        CHECK(all[i].tag == 't' && all[i].low == 6 && all[i].high == (i & 15));
        CHECK(all[i].negative < 0 && all[i].real == (float)i && all[i].low > 2);
    }
    free(all);
}

typedef struct Pixel {
    unsigned char red, green, blue, unset;
} Pixel;

APART static void brighten(Pixel *restrict to, const Pixel *restrict from, int count)
{
    for (int i = 0; i < count; i++) {
        to[i].red = from[i].blue / 2;
        to[i].green = (unsigned char)(from[i].green * 3 + 1);
        to[i].blue = from[i].red > 9 ? from[i].red : 9;
        to[i].unset = from[i].unset + 1;
    }
}

APART static unsigned blend(unsigned set, unsigned unset, int use_set)
{
    return (use_set ? set : unset) + ((unset & 0xff00) >> 16) + ((unset | 1) & 1);
}

APART static unsigned lowest_set_bit(unsigned word)
{
    return word & -word;
}

static void arithmetic(void)
{
    Pixel *pixels = (Pixel *)rubbish(128 * sizeof *pixels);
    CHECK(blend(4, *(unsigned *)pixels, 1) == 5);
    CHECK(lowest_set_bit(*(unsigned *)pixels << 8 | 6) == 2);
    for (int i = 0; i < 64; i++)
        pixels[i].red = pixels[i].green = pixels[i].blue = (unsigned char)i;
    brighten(pixels + 64, pixels, 64);
    for (int i = 0; i < 64; i++)
        CHECK(pixels[64 + i].red == i / 2 && pixels[64 + i].green == i * 3 + 1 &&
              pixels[64 + i].blue >= 9);
    free(pixels);
}

static sigjmp_buf escape;
static volatile int handled;

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    handled += info->si_signo == number && make(number).number == number;
    if (number == SIGUSR2)
        siglongjmp(escape, 1);
}

static void *in_thread(void *result)
{
    structures();
    *(Padded *)result = make(7);
    return NULL;
}

static void system_calls(void)
{
    struct sigaction action;
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO;
    sigemptyset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    raise(SIGUSR1);
    if (!sigsetjmp(escape, 1))
        raise(SIGUSR2);
    CHECK(handled == 2);

    int ends[2];
    char bytes[16];
    struct stat status;
    struct pollfd ready;
    CHECK(pipe(ends) == 0 && write(ends[1], "four", 4) == 4 && fcntl(ends[0], F_GETFD) == 0);
    ready.fd = ends[0];
    ready.events = POLLIN;
    CHECK(poll(&ready, 1, 0) == 1 && ready.revents == POLLIN);
    CHECK(read(ends[0], bytes, sizeof bytes) == 4 && bytes[3] == 'r');
    CHECK(fstat(ends[0], &status) == 0 && S_ISFIFO(status.st_mode));

    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        Padded result;
        pthread_create(&thread, NULL, in_thread, &result);
        structures();
        pthread_join(thread, NULL);
        CHECK(result.number == 7);
    }

    free(rubbish(1 << 18));
    char *zeroed = calloc(1, 1 << 18);
    char *mapped = mmap(NULL, 1 << 18, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!zeroed[999] && !mapped[999]);
    free(zeroed);
}

int main(void)
{
    strings();
    structures();
    arithmetic();
    system_calls();
    puts("done");
    return 0;
}
