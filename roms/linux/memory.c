// Mappings of each kind, and code that the program writes.
// rom musl: musl
#include "check.h"

#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>

#define RW (PROT_READ | PROT_WRITE)

static void anonymous(void)
{
    char *pages = map_pages(4, RW, MAP_PRIVATE);
    unsigned char resident[4];
    memset(pages, 7, 4 * PAGE);
    CHECK(madvise(pages + PAGE, PAGE, MADV_DONTNEED) == 0 && pages[PAGE] == 0 && pages[0] == 7);
    CHECK(munmap(pages + 2 * PAGE, PAGE) == 0);
    FAILS(mprotect(pages, 4 * PAGE, RW), ENOMEM);
    FAILS(mincore(pages, 4 * PAGE, resident), ENOMEM);
    FAILS(munmap(pages + 1, PAGE), EINVAL);
    FAILS(mmap(pages, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
    FAILS(mmap(NULL, 0, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), EINVAL);
    FAILS(mmap(NULL, -(size_t)PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
    CHECK(mremap(pages, 2 * PAGE, 3 * PAGE, 0) == pages && pages[2 * PAGE] == 0);
    FAILS(mremap(pages, 3 * PAGE, 4 * PAGE, 0), ENOMEM);
    const char *moved = mremap(pages, 3 * PAGE, 64 * PAGE, MREMAP_MAYMOVE);
    CHECK(moved != MAP_FAILED && moved != pages && moved[0] == 7 && moved[63 * PAGE] == 0);
}

static void from_a_file(void)
{
    const int fd = memfd_create("pages", 0);
    char byte = 0;
    CHECK(pwrite(fd, "ab", 2, PAGE) == 2);
    char *shared = mmap(NULL, PAGE, RW, MAP_SHARED, fd, PAGE);
    char *private = mmap(NULL, PAGE, RW, MAP_PRIVATE, fd, PAGE);
    private[0] = 'p';
    shared[1] = 's';
    CHECK(msync(shared, PAGE, MS_SYNC) == 0 && pread(fd, &byte, 1, PAGE + 1) == 1 && byte == 's');
    CHECK(shared[0] == 'a' && private[1] == 'b');
    FAILS(mmap(NULL, PAGE, RW, MAP_SHARED, 99, 0), EBADF);
}

static void system_v(void)
{
    struct shmid_ds segment;
    const int id = shmget(IPC_PRIVATE, 100, 0600);
    char *first = shmat(id, NULL, 0), *second = shmat(id, NULL, SHM_RDONLY);
    CHECK(shmctl(id, IPC_STAT, &segment) == 0 && shmctl(id, IPC_RMID, NULL) == 0);
    CHECK(segment.shm_segsz == 100 && segment.shm_nattch == 2);
    *first = 'v';
    CHECK(*second == 'v' && shmdt(first) == 0 && shmdt(second) == 0);

    const int set = semget(IPC_PRIVATE, 2, 0600), queue = msgget(IPC_PRIVATE, 0600);
    struct {
        long type;
        char text[4];
    } message = {5, "abc"}, received = {0};
    const int raised = semop(set, &(struct sembuf){1, 3, 0}, 1), value = semctl(set, 1, GETVAL);
    const long size = msgsnd(queue, &message, 4, 0) ?: msgrcv(queue, &received, 4, 5, 0);
    CHECK(semctl(set, 0, IPC_RMID) == 0 && msgctl(queue, IPC_RMID, NULL) == 0);
    CHECK(raised == 0 && value == 3);
    CHECK(size == 4 && received.type == 5 && strcmp(received.text, "abc") == 0);
}

static void written_code(void)
{
    char *code = map_pages(1, RW | PROT_EXEC, MAP_PRIVATE);
    int ends[2];
    CHECK(pipe(ends) == 0);
    for (uint32_t value = 1; value < 5; value++) {
#ifdef __aarch64__
        const uint32_t returns_value[] = {0x52800000 | value << 5, 0xd65f03c0};
#else
        const uint32_t returns_value[] = {0xe3a00000 | value, 0xe12fff1e};
#endif
        /* In turn by the program and by the kernel. */
        if (value % 2)
            memcpy(code, returns_value, 8);
        else
            CHECK(write(ends[1], returns_value, 8) == 8 && read(ends[0], code, 8) == 8);
        __builtin___clear_cache(code, code + 8);
        CHECK(((uint32_t(*)(void))code)() == value);
    }
}

static void own_memory(void)
{
    char *page = map_pages(1, PROT_READ, MAP_PRIVATE);
    char byte = 0;
    CHECK(symlink("/proc/self", "me") == 0);
    const int fd = open("me/mem", O_RDWR);
    CHECK(pwrite64(fd, "m", 1, (uintptr_t)page) == 1 && *page == 'm');
    CHECK(pread64(dup(fd), &byte, 1, (uintptr_t)page) == 1 && byte == 'm');
    FAILS(pread64(fd, &byte, 1, 0), EIO);
}

static void limited(void)
{
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){64 << 20, 64 << 20}) == 0);
    FAILS(mmap(NULL, 128 << 20, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
    map_pages(1024, RW, MAP_PRIVATE);
}

int main(void)
{
    anonymous();
    from_a_file();
    system_v();
    written_code();
    own_memory();
    limited();
    return 0;
}
