/* Makes each semihosting call directly, and checks the answer. It prints the line that fails. */
// rom hlt: newlib newlibthumb -DUSE_HLT
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined __aarch64__
#define TRAP "hlt 0xf000"
#define REGISTER(number) "x" #number
#else
#define REGISTER(number) "r" #number
#if defined USE_HLT && defined __thumb__
#define TRAP ".inst.n 0xbabc"
#elif defined USE_HLT
#define TRAP ".inst 0xe10f0070"
#elif defined __thumb__
#define TRAP "svc 0xab"
#else
#define TRAP "svc 0x123456"
#endif
#endif

enum {
    OPEN = 1,
    CLOSE,
    WRITEC,
    WRITE0,
    WRITE,
    READ,
    READC,
    ISERROR,
    ISTTY,
    SEEK,
    FLEN = 0xc,
    TMPNAM,
    REMOVE,
    RENAME,
    CLOCK,
    TIME,
    SYSTEM,
    ERRNO,
    GET_CMDLINE = 0x15,
    HEAPINFO,
    ELAPSED = 0x30,
    TICKFREQ,
};

enum {
    MODE_READ = 0,
    MODE_UPDATE = 2,
    MODE_WRITE = 4,
    MODE_APPEND = 8,
    HOST_ENOENT = 2,
    HOST_EBADF = 9,
};

#define CHECK(condition) check(condition, __LINE__)
#define CALL(operation, ...) call(operation, (long[]){__VA_ARGS__})
#define NAME(text) (long)(text), (long)strlen(text)

static long call(long operation, const void *parameter)
{
    register long result __asm__(REGISTER(0)) = operation;
    register const void *block __asm__(REGISTER(1)) = parameter;
    __asm__ volatile(TRAP : "+r"(result), "+r"(block) : : "memory");
    return result;
}

static void check(int holds, int line)
{
    if (holds)
        return;
    printf("line %d\n", line);
    exit(1);
}

static long open_file(const char *name, long mode)
{
    return CALL(OPEN, (long)name, mode, (long)strlen(name));
}

static void check_files(void)
{
    char text[16] = {0};
    long file = open_file("first", MODE_WRITE);
    CHECK(file > 0 && CALL(WRITE, file, NAME("abcdef")) == 0 && CALL(ISTTY, file) == 0);
    CHECK(CALL(CLOSE, file) == 0);
    CHECK(CALL(CLOSE, file) == -1 && call(ERRNO, NULL) == HOST_EBADF);
    file = open_file("first", MODE_UPDATE);
    CHECK(CALL(FLEN, file) == 6 && CALL(SEEK, file, 2) == 0 && CALL(WRITE, file, NAME("C")) == 0);
    CHECK(CALL(SEEK, file, 1) == 0 && CALL(READ, file, (long)text, 8) == 3);
    CHECK(strcmp(text, "bCdef") == 0 && CALL(READ, file, (long)text, 8) == 8);
    CHECK(CALL(CLOSE, file) == 0 && CALL(RENAME, NAME("first"), NAME("second")) == 0);
    CHECK(open_file("first", MODE_READ) == -1 && call(ERRNO, NULL) == HOST_ENOENT);
    CHECK(CALL(REMOVE, NAME("second")) == 0);
    CHECK(CALL(REMOVE, NAME("second")) != 0 && open_file("third", 12) == -1);

    char name[200];
    CHECK(CALL(TMPNAM, (long)name, 7, 2) == -1 && CALL(TMPNAM, (long)name, 7, sizeof name) == 0);
    CHECK(CALL(CLOSE, open_file(name, MODE_WRITE)) == 0 && CALL(REMOVE, NAME(name)) == 0);
}

static void check_features(void)
{
    char bytes[8];
    const long file = open_file(":semihosting-features", MODE_READ);
    CHECK(CALL(FLEN, file) == 5 && CALL(READ, file, (long)bytes, sizeof bytes) == 3);
    CHECK(memcmp(bytes, "SHFB\3", 5) == 0);
    CHECK(CALL(SEEK, file, 3) == 0 && CALL(READ, file, (long)bytes, 1) == 0 && bytes[0] == 'B');
    CHECK(CALL(CLOSE, file) == 0 && open_file(":semihosting-features", MODE_WRITE) == -1);
}

static void check_surroundings(void)
{
    uint64_t before = 0, after = 0;
    CHECK(call(ELAPSED, &before) == 0 && call(CLOCK, NULL) >= 0 && call(ELAPSED, &after) == 0);
    CHECK(after > before && call(TICKFREQ, NULL) == 1000000000);
    CHECK((unsigned long)call(TIME, NULL) > 1700000000);
    CHECK(CALL(ISERROR, -1) && !CALL(ISERROR, 1));

    char line[1000];
    long block[] = {(long)line, sizeof line};
    CHECK(call(GET_CMDLINE, block) == 0 && block[1] == (long)strlen(line));
    uintptr_t memory[4] = {0};
    CALL(HEAPINFO, (long)memory);
    CHECK(memory[0] < memory[1] && memory[3] < (uintptr_t)line && (uintptr_t)line < memory[2]);
}

/* These are the calls that qemu-user answers differently, or that draw a warning. */
static long do_odd_call(const char *task, const char *operand)
{
    if (strcmp(task, "console") == 0) {
        const char typed = (char)call(READC, NULL);
        call(WRITEC, &typed);
        return call(WRITE0, operand);
    }
    if (strcmp(task, "system") == 0)
        return CALL(SYSTEM, NAME(operand)) >> 8;
    if (strcmp(task, "rename") == 0)
        return CALL(RENAME, NAME("moved"), NAME(operand));
    if (strcmp(task, "wild") == 0)
        return CALL(WRITE, open_file(":tt", MODE_WRITE), 16, 5);
    return call(strtol(operand, NULL, 0), NULL);
}

int main(int argc, char **argv)
{
    if (argc >= 3)
        return (int)(do_odd_call(argv[argc - 2], argv[argc - 1]) & 0x7f);
    check_files();
    check_features();
    check_surroundings();
    CHECK(CALL(WRITE, open_file(":tt", MODE_WRITE), NAME("out\n")) == 0);
    CHECK(CALL(WRITE, open_file(":tt", MODE_APPEND), NAME("error\n")) == 0);
    return 0;
}
