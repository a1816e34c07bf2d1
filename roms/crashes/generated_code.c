/* Ways to generate code, which forget to flush it unless FIXED. The argument names one. */
// rom fixed: -DFIXED
#include "../linux/check.h"
#include "cases.h"

#define KEPT __attribute__((noipa))
#define WRITABLE (PROT_READ | PROT_WRITE)
#define EXECUTABLE (PROT_READ | PROT_EXEC)

#ifdef __aarch64__
#define RETURNING(value)                                                                           \
    {                                                                                              \
        0x52800000 | (value) << 5, 0xd65f03c0                                                      \
    }
#else
#define RETURNING(value)                                                                           \
    {                                                                                              \
        0xe3a00000 | (value), 0xe12fff1e                                                           \
    }
#endif

KEPT static void emit(char *code, unsigned value)
{
    const uint32_t words[] = RETURNING(value);
    static volatile size_t size = sizeof words;
    memcpy(code, words, size);
    __asm__ volatile("");
}

KEPT static void flush(char *code)
{
    __builtin___clear_cache(code, code + 8);
}

static void flush_if_fixed(char *code)
{
#ifdef FIXED
    flush(code);
#else
    (void)code;
#endif
}

KEPT static void run(char *code, unsigned value)
{
    CHECK(((unsigned (*)(void))code)() == value);
}

static char *map_code(void)
{
    return map_pages(1, WRITABLE | PROT_EXEC, MAP_PRIVATE);
}

static void fresh(void)
{
    char *code = map_code();
    emit(code, 1);
    flush_if_fixed(code);
    run(code, 1);
}

static void patched(void)
{
    char *code = map_code();
    emit(code, 1);
    flush(code);
    for (int i = 0; i < 20000; i++)
        run(code, 1);
    emit(code, 2);
    flush_if_fixed(code);
    run(code, 2);
}

static void short_flush(void)
{
    char *code = map_code();
    emit(code + 60, 1);
    __builtin___clear_cache(code, code + 64);
    flush_if_fixed(code + 60);
    run(code + 60, 1);
}

static void protect_and_run(char *code, unsigned value, int flushes)
{
    CHECK(mprotect(code, PAGE, WRITABLE) == 0);
    emit(code, value);
    (flushes ? flush : flush_if_fixed)(code);
    CHECK(mprotect(code, PAGE, EXECUTABLE) == 0);
    run(code, value);
}

static void protected_once(void)
{
    protect_and_run(map_pages(1, WRITABLE, MAP_PRIVATE), 1, 0);
}

static void protected_twice(void)
{
    char *code = map_pages(1, WRITABLE, MAP_PRIVATE);
    protect_and_run(code, 1, 1);
    protect_and_run(code, 2, 0);
}

static void two_views(void)
{
    const int file = memfd_create("code", 0);
    CHECK(ftruncate(file, 2 * PAGE) == 0);
    char *data = mmap(NULL, 2 * PAGE, WRITABLE, MAP_SHARED, file, 0);
    char *code = mmap(NULL, PAGE, EXECUTABLE, MAP_SHARED, file, PAGE);
    emit(data + PAGE, 1);
    flush_if_fixed(code);
    run(code, 1);
}

static void *run_second(void *code)
{
    run(code, 2);
    return NULL;
}

/* A flush that comes after another thread has run the code is in time, as either may run. */
static void other_thread(void)
{
    char *code = map_code();
    emit(code, 1);
    flush(code);
    emit(code, 2);
    join(start_thread(run_second, code));
    flush_if_fixed(code);
}

/* This is correct: neither data beside the code nor the same code again needs a flush. */
static void unchanged(void)
{
    char *code = map_code();
    emit(code, 1);
    flush(code);
    for (int i = 0; i < 20; i++) {
        code[8]++;
        emit(code, 1);
        run(code, 1);
    }
    CHECK(munmap(code, PAGE) == 0);
}

static const Case rows[] = {ROW(fresh),          ROW(patched),         ROW(short_flush),
                            ROW(protected_once), ROW(protected_twice), ROW(two_views),
                            ROW(other_thread),   ROW(unchanged)};

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        size_t row = 0;
        while (strcmp(rows[row].name, argv[i]) != 0)
            row++;
        rows[row].run();
    }
}
