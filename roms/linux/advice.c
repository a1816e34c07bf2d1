// What madvise, mlock and their kin do to pages, in a process and in its children.
// rom musl: musl
#include "check.h"

#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/shm.h>

#define RW (PROT_READ | PROT_WRITE)

static int is_mapped(char *page)
{
    return msync(page, PAGE, MS_ASYNC) == 0;
}

static long locked_pages(void)
{
    const char *line = strstr(file_text("/proc/self/status"), "VmLck:");
    return strtol(line + strlen("VmLck:"), NULL, 10) * 1024 / PAGE;
}

static void kept_from_children(void)
{
    char *pages = memset(map_pages(4, RW, MAP_PRIVATE), 7, 4 * PAGE);
    CHECK(madvise(pages, 2 * PAGE, MADV_DONTFORK) == 0 && madvise(pages, 1, MADV_DOFORK) == 0);
    CHECK(madvise(pages + 2 * PAGE, 2 * PAGE, MADV_WIPEONFORK) == 0);
    CHECK(madvise(pages + 3 * PAGE, PAGE, MADV_KEEPONFORK) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(pages[0] == 7 && !is_mapped(pages + PAGE));
        CHECK(pages[2 * PAGE] == 0 && pages[3 * PAGE] == 7);
        pages[2 * PAGE] = 1;
        child = fork();
        _exit(child ? status_of(child) : pages[2 * PAGE]);
    }
    CHECK(status_of(child) == 0 && pages[PAGE] == 7 && pages[2 * PAGE] == 7);
    FAILS(madvise(map_pages(1, RW, MAP_SHARED), PAGE, MADV_WIPEONFORK), EINVAL);
    FAILS(madvise(map_pages(1, RW, MAP_SHARED), PAGE, MADV_FREE), EINVAL);
}

static void holes_and_residents(void)
{
    char *pages = memset(map_pages(3, RW, MAP_PRIVATE), 7, 3 * PAGE);
    unsigned char resident[2];
    CHECK(madvise(pages, PAGE, MADV_DONTNEED) == 0 && mincore(pages, 2 * PAGE, resident) == 0);
    /* A seed hides what the host keeps in memory, and gives an id that Linux never does. */
    CHECK((resident[0] == 0 || getpid() == 1 << 22) && resident[1] == 1);
    CHECK(munmap(pages + PAGE, PAGE) == 0);
    FAILS(madvise(pages, 3 * PAGE, MADV_DONTNEED), ENOMEM);
    CHECK(pages[2 * PAGE] == 0);
    FAILS(msync(pages, PAGE, MS_SYNC | MS_ASYNC), EINVAL);
    FAILS(mlock(pages, 3 * PAGE), ENOMEM);
    CHECK(munlockall() == 0);
    FAILS(mmap(NULL, PAGE, RW, MAP_SHARED_VALIDATE | MAP_SYNC, memfd_create("", 0), 0), EOPNOTSUPP);
}

static void locks(void)
{
    char *pages = map_pages(2, RW, MAP_PRIVATE);
    CHECK(mlock(pages + PAGE - 1, 2) == 0 && locked_pages() == 2);
    FAILS(madvise(pages, PAGE, MADV_DONTNEED), EINVAL);
    FAILS(msync(pages, PAGE, MS_INVALIDATE), EBUSY);
    pages = mremap(pages, 2 * PAGE, 5 * PAGE, MREMAP_MAYMOVE);
    CHECK(locked_pages() == 5 && munlock(pages, PAGE) == 0 && locked_pages() == 4);
    CHECK(munmap(pages, 5 * PAGE) == 0 && locked_pages() == 0);
    CHECK(map_pages(3, RW, MAP_PRIVATE | MAP_LOCKED) && locked_pages() == 3);

    FAILS(mlockall(MCL_ONFAULT), EINVAL);
    CHECK(mlockall(MCL_FUTURE) == 0 && map_pages(1, RW, MAP_PRIVATE) && locked_pages() == 4);
    CHECK(mprotect(map_pages(2, PROT_NONE, MAP_PRIVATE), 2 * PAGE, RW) == 0 && locked_pages() == 6);
    const pid_t child = fork();
    if (child == 0)
        _exit(map_pages(1, RW, MAP_PRIVATE) && locked_pages());
    CHECK(status_of(child) == 0 && munlockall() == 0 && locked_pages() == 0);
    /* Some containers allow only 64 KiB. */
    CHECK(mlockall(MCL_CURRENT) == 0 ? locked_pages() > 32 : errno == ENOMEM && !locked_pages());
    CHECK(munlockall() == 0);
}

static void limited_locks(void)
{
    const uid_t nobody = 65534;
    char *pages = map_pages(3, RW, MAP_PRIVATE);
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){2 * PAGE, 2 * PAGE}) == 0);
    if (geteuid() == 0 && seteuid(nobody) != 0)
        return;
    FAILS(mlock(pages, 3 * PAGE), ENOMEM);
    FAILS(mlockall(MCL_CURRENT), ENOMEM);
    FAILS(mmap(NULL, 3 * PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0), EAGAIN);
    CHECK(mlock(pages, 2 * PAGE) == 0);
    FAILS(mremap(pages, 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE), EAGAIN);
    CHECK(pages[PAGE] == 0 && seteuid(getuid()) == 0);
}

static void segment_in_pieces(void)
{
    const int id = shmget(IPC_PRIVATE, 2 * PAGE, 0600);
    char *pages = shmat(id, NULL, 0);
    CHECK(shmctl(id, IPC_RMID, NULL) == 0 && mprotect(pages, PAGE, PROT_READ) == 0);
    FAILS(shmdt(pages + PAGE), EINVAL);
    CHECK(shmdt(pages) == 0 && !is_mapped(pages + PAGE));
}

static void readable_is_executable(void)
{
    char line[32];
    CHECK(personality(READ_IMPLIES_EXEC) != -1);
    const char *page = map_pages(1, PROT_READ, MAP_SHARED);
    snprintf(line, sizeof line, "%lx r-xs", (unsigned long)page + PAGE);
    CHECK(strstr(file_text("/proc/self/maps"), line) != NULL);
}

int main(void)
{
    kept_from_children();
    holes_and_residents();
    locks();
    limited_locks();
    segment_in_pieces();
    readable_is_executable();
    return 0;
}
