/* Changes a file by every route but its mapping, and prints a hash of what the mapping shows. */
// rom: armhf arm64
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    SIZE = 3 * PAGE,
};

static void show(const char *step, long result, const volatile char *view, size_t size)
{
    unsigned hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = hash * 31 + view[i];
    printf("%s %ld %x\n", step, result, hash);
    fflush(stdout);
}

#define STEP(call) show(#call, (long)(call), view, SIZE)

int main(int argc, char **argv)
{
    const int fd = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    const int program = open(argv[argc - 1], O_RDONLY);
    if (ftruncate(fd, SIZE) != 0)
        return 1;
    char *view = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, open("data", O_RDONLY), 0);
    const char *copy = mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE, fd, 0);
    STEP(write(fd, "write", 5));
    STEP(pwrite(fd, "across pages", 12, PAGE - 5));
    STEP(sendfile(fd, program, NULL, 100));
    STEP(copy_file_range(fd, &(off64_t){0}, fd, &(off64_t){2 * PAGE}, 50, 0));
    show("private", 0, copy, SIZE);
    STEP(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 20));
    STEP(ftruncate(fd, PAGE + 2) + ftruncate(fd, SIZE));
    STEP(truncate("data", SIZE - 3) + pwrite(open("data", O_WRONLY | O_APPEND), "end", 3, 0));
    STEP(close(open("data", O_WRONLY | O_TRUNC)) + ftruncate(fd, SIZE));

    char *second = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, PAGE);
    STEP(second[PAGE + 1] = 's');
    char *place = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    view = mremap(view, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place);
    STEP(munmap(second, PAGE) + pwrite(fd, "moved", 5, 2 * PAGE + 9));
    STEP(second[PAGE + 2] = 't');
    show("second", 0, second + PAGE, PAGE);
    return 0;
}
