/*
 * One bug for each cause that a report can name. The first argument chooses it, and a second makes
 * it the correct twin. A comment names each line that a report should point to.
 */
// rom: armel armhf arm64 3ds -fno-stack-protector -U_FORTIFY_SOURCE -w
// rom plain: -O0
// rom dynamic: armhf arm64 dynamic
// rom stripped: armel arm64 3ds -s
// rom guarded: armel armhf arm64 -fstack-protector-all
// rom musl: armhf musl
#include "cases.h"

#include <assert.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __linux__
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#else
#include "roms/3ds/runtime/ctr.h"
#endif

// NOLINTBEGIN: these are the bugs that a linter looks for
#define APART __attribute__((noipa)) static

typedef struct Track {
    struct Track *next;
    const int *volume;
    char title[12];
    int (*play)(void);
} Track;

static bool good;
static const int loud = 11;
static Track *playing;

APART int play_nothing(void)
{
    return 0;
}

APART void pass_time(unsigned rounds)
{
    for (volatile unsigned i = 0; i < rounds; i++)
        continue;
}

APART Track *new_track(void)
{
    Track *track = malloc(sizeof *track); /* made */
    *track = (Track){.volume = &loud, .play = play_nothing};
    return track;
}

APART int volume_of(const Track *track)
{
    return *track->volume - loud;
}

#ifdef __linux__
static struct {
    int number;
    FILE *file;
} * song;

APART void open_song(void)
{
    song = calloc(1, sizeof *song);
    song->file = fopen(good ? "/dev/null" : "songs/missing.ogg", "rb"); /* opened */
}

APART int missing_file(void)
{
    open_song();
    pass_time(1000);
    return fgetc(song->file) != EOF;
}
#else
APART const int *open_mixer(void)
{
    return service_open(good ? "ptm:u" : "mix:U") ? &loud : NULL;
}

APART int missing_file(void)
{
    playing = new_track();
    playing->volume = open_mixer();
    pass_time(1000);
    return volume_of(playing);
}
#endif

APART int out_of_memory(void)
{
    static char *volatile hoard;
#ifdef __linux__
    setrlimit(RLIMIT_DATA, &(struct rlimit){64 << 20, RLIM_INFINITY});
#endif
    for (int i = 0; i < (good ? 2 : 1000); i++) {
        hoard = malloc(4 << 20); /* hoarded */
        *hoard = 1;
    }
    return 0;
}

APART void fill(int *numbers, int count)
{
    for (int i = 0; i < count; i++)
        numbers[i] = 0x60000000 + 0x70707 * (i + 1); /* overrun */
}

APART int overrun_global(void)
{
    static int first[6], second[6];
    static const int *pointers[6];
    int *lower = (uintptr_t)first < (uintptr_t)second ? first : second;
    const int **victim = (uintptr_t)pointers > (uintptr_t)lower ? pointers : NULL;
    if (!victim)
        victim = (const int **)(lower == first ? second : first);
    *(const int *volatile *)victim = &loud;
    fill(lower, good ? 6 : (int *)(victim + 1) - lower);
    return **(const int *volatile *)victim - loud;
}

APART int overrun_block(void)
{
    int *samples = malloc(sizeof(Track)); /* sized */
    playing = new_track();
    fill(samples, good ? 4 : (int *)playing->title - samples);
    return volume_of(playing);
}

APART int overrun_records(void)
{
    int *samples = malloc(2000); /* small */
    char *volatile after = malloc(2000), *volatile last = malloc(2000);
    fill(samples, good ? 500 : 520);
    free(after);
    free(last);
    return 0;
}

APART void set_title(Track *track, const char *title)
{
    strcpy(track->title, title); /* titled */
}

APART int overrun_member(void)
{
    playing = new_track();
    playing->next = new_track();
    set_title(playing, good ? "Intro" : "Intro (extended version)");
    return playing->play() + 1 != 1;
}

APART int sum_of_few(int count)
{
    int few[4];
    fill(few, count);
    return few[0] + few[3];
}

APART int overrun_return(void)
{
    volatile char room[512];
    room[0] = 0;
    return !sum_of_few(good ? 4 : 40) + room[0];
}

APART void stop(Track *track)
{
    free(track); /* freed */
}

APART int use_after_free(void)
{
    playing = new_track();
    char *volatile keeps_heap_apart = malloc(64);
    if (!good)
        stop(playing);
    char *lyrics = malloc(sizeof(Track));
    memset(lyrics, 'z', sizeof(Track));
    __asm__ volatile("" : : "r"(lyrics) : "memory");
    return volume_of(playing);
}

APART int double_free(void)
{
    playing = new_track();
    stop(playing);
    if (!good)
        free(playing); /* again */
    /* newlib checks nothing, and fails only when it hands the block out. */
    Track *volatile one = new_track(), *volatile two = new_track(), *volatile three = new_track();
    return 0;
}

APART int bad_free(void)
{
    char *volatile text = strdup("a name with a leading word");
    char *volatile rest = text + (good ? 0 : 16); /* skipped */
    free(rest);
    return 0;
}

APART int never_written(void)
{
    void *volatile junk = memset(malloc(sizeof(Track)), 'z', sizeof(Track));
    char *volatile keeps_heap_apart = malloc(64);
    free(junk);
    Track *volatile track = malloc(sizeof *track); /* blank */
    if (good)
        track->play = play_nothing;
    return track->play() + 1 != 1;
}

APART int never_set(void)
{
    static Track *volatile queued; /* declared */
    if (good)
        queued = new_track();
    return volume_of(queued);
}

APART void *finish_track(void *unused)
{
    if (!good)
        playing = NULL; /* cleared */
    return unused;
}

APART int cleared_by_thread(void)
{
    playing = new_track();
#ifdef __linux__
    pthread_t thread;
    pthread_create(&thread, NULL, finish_track, NULL);
    pthread_join(thread, NULL);
#else
    threadJoin(threadCreate((void (*)(void *))finish_track, NULL, 4096, 0x30, -2, false), -1);
#endif
    return volume_of(playing);
}

#if UINTPTR_MAX > UINT32_MAX
typedef uint32_t Half;
#else
typedef uint16_t Half;
#endif

APART uintptr_t handle_of(const void *pointer)
{
    return good ? (uintptr_t)pointer : (Half)(uintptr_t)pointer; /* cut */
}

APART int cut_pointer(void)
{
    _Alignas(64) volatile int level = 0;
    return *(int *)handle_of((int *)&level);
}

APART int misfit_format(void)
{
    char line[64];
    volatile long number = 42;
    snprintf(line, sizeof line, good ? "%d. %f %ld" : "%d. %f %s", 1, 0.5, number); /* printed */
    return line[0] != '1';
}

APART int huge_index(void)
{
    static int levels[8];
    volatile int channel = good ? 3 : -0x3000000; /* chosen */
    return *(volatile int *)&levels[channel];
}

APART int endless(void)
{
    volatile unsigned rounds = 0;
    for (volatile unsigned char left = 5; good ? left > 0 : left != 6; left -= good)
        rounds++;
    return 0;
}

APART int slow(void)
{
    pass_time(good ? 1 : -1U);
    return 0;
}

APART int failed_assertion(void)
{
    const char *home = good ? "/" : getenv("NO_SUCH_VARIABLE"); /* asked */
    assert(home);
    return 0;
}

APART int is_playable(const Track *track)
{
    if (track->title[0] < ' ') /* rejected */
        return 0;
    pass_time(1);
    return 1;
}

APART int enqueue(const Track *track)
{
    if (!is_playable(track))
        return -1;
    pass_time(1);
    return 0;
}

APART int distant_assertion(void)
{
    playing = new_track();
    playing->title[0] = good ? 'A' : '\n'; /* mistitled */
    const int result = enqueue(playing);
    assert(result == 0);
    return 0;
}

APART void give_up(void)
{
    abort();
}

APART int abort_after_free(void)
{
    playing = new_track();
    playing->title[0] = 'A';
    char *volatile keeps_heap_apart = malloc(64);
    if (!good)
        stop(playing);
    char *volatile lyrics = malloc(sizeof(Track));
    memset(lyrics, 0, sizeof(Track));
    __asm__ volatile("" : : "r"(lyrics) : "memory");
    if (enqueue(playing) < 0)
        give_up();
    return 0;
}

APART void fill_rows(int *cells, int rows, int columns)
{
    for (int row = 0; row < rows; row++) { /* rows */
        for (int column = 0; column < columns; column++)
            *(volatile int *)cells++ = 0x60606060;
    }
}

APART int nested_loops(void)
{
    int *cells = malloc(sizeof(Track));
    playing = new_track();
    fill_rows(cells, good ? 2 : ((int *)playing->title - cells) / 2, 2);
    return volume_of(playing);
}

APART void note(char *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, 64, format, arguments);
    va_end(arguments);
}

APART int forwarded_format(void)
{
    char line[64];
    note(line, good ? "%s %ld" : "%s %s", "track", 42L); /* noted */
    return line[0] != 't';
}

APART int data_as_code(void)
{
    static const uint32_t table[2] __attribute__((section(".text.table"))) = {-1U, -1U};
    int (*volatile handler)(void) = good ? play_nothing : (int (*)(void))table; /* handled */
    return handler() + 1 != 1;
}

APART int after_long_run(void)
{
    playing = new_track();
    if (!good)
        playing->volume = NULL; /* muted */
    pass_time(60000000);
    return volume_of(playing);
}

#ifdef __linux__
APART int unmapped(void)
{
    volatile int *page = mmap(NULL, 65536, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!good)
        munmap((void *)page, 65536); /* unmapped */
    return *page;
}

APART int failed_argument(void)
{
    const int file = open(good ? "/dev/zero" : "songs/index", O_RDONLY);
    return *(volatile char *)mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
}

APART int zero_divisor(void)
{
    volatile int tracks = good; /* counted */
    return 7 / tracks - 7;
}

APART int in_child(void)
{
    open_song();
    if (fork() == 0)
        _exit(fgetc(song->file) != EOF);
    wait(NULL);
    return 0;
}

/* Going back in time must not put a shared file back as it was. */
APART int with_shared_file(void)
{
    FILE *file = fopen("count", "r+");
    char *count = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    open_song();
    ++*count;
    return fgetc(song->file) != EOF;
}
#else
APART int wrong_allocator(void)
{
    char *volatile before = memset(linearAlloc(128), 0x44, 128);
    void *volatile pixels = good ? malloc(128) : linearAlloc(128); /* linear */
    free(pixels);
    return 0;
}
#endif
// NOLINTEND

/* clang-format off */
static const struct {
    const char *name;
    int (*run)(void);
} bugs[] = {
    ROW(missing_file), ROW(out_of_memory), ROW(overrun_global), ROW(overrun_block),
    ROW(overrun_records), ROW(overrun_member), ROW(overrun_return),
    ROW(use_after_free), ROW(double_free), ROW(bad_free), ROW(never_written), ROW(never_set),
    ROW(cleared_by_thread), ROW(cut_pointer), ROW(misfit_format), ROW(huge_index), ROW(endless),
    ROW(slow), ROW(failed_assertion), ROW(after_long_run), ROW(distant_assertion),
    ROW(abort_after_free), ROW(nested_loops), ROW(forwarded_format), ROW(data_as_code),
#ifdef __linux__
    ROW(unmapped), ROW(zero_divisor), ROW(in_child), ROW(with_shared_file), ROW(failed_argument),
#else
    ROW(wrong_allocator),
#endif
};
/* clang-format on */

int main(int argc, char **argv)
{
    good = argc > 2;
    for (size_t i = 0; argc > 1 && i < sizeof bugs / sizeof *bugs; i++) {
        if (strcmp(argv[1], bugs[i].name) == 0)
            return bugs[i].run() ? 3 : 0;
    }
    return 2;
}
