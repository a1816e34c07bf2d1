// Corners of the kernel's interface where the host's own answer would not be the guest's.
#include "check.h"
#include "roms/crashes/cases.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

enum {
    RW = PROT_READ | PROT_WRITE,
    IMAGE_SIZE = 1 << 20,
    WAITERS = 4,
    NOT_AVAILABLE = 77,
};

static int new_file(const char *name, char byte)
{
    static char bytes[IMAGE_SIZE];
    const int fd = open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    CHECK(write(fd, memset(bytes, byte, sizeof bytes), sizeof bytes) == sizeof bytes);
    return fd;
}

/* What each of these does depends on the file system, but none is ever unknown to Linux. */
static void file_ioctls(void)
{
    const int source = new_file("source", 's'), target = new_file("target", 't');
    int64_t size = 0;
    CHECK(fsync(source) == 0 && ioctl(source, FIOQSIZE, &size) == 0 && size > 0);

    char byte = 0;
    struct file_clone_range range = {.src_fd = source, .src_length = IMAGE_SIZE};
    const int cloned = ioctl(target, FICLONERANGE, &range) == 0;
    CHECK((cloned || errno != ENOTTY) && pread(target, &byte, 1, 0) == 1 && byte == "ts"[cloned]);
    range.src_fd = 900;
    FAILS(ioctl(target, FICLONERANGE, &range), EBADF);

    struct fiemap *map = calloc(1, sizeof *map + sizeof map->fm_extents[0]);
    *map = (struct fiemap){
        .fm_length = IMAGE_SIZE, .fm_flags = FIEMAP_FLAG_SYNC, .fm_extent_count = 1};
    CHECK(ioctl(source, FS_IOC_FIEMAP, map) == 0
              ? map->fm_mapped_extents == 1 && map->fm_extents[0].fe_length > 0
              : errno == EOPNOTSUPP);
    free(map);

    struct file_dedupe_range too_many = {.dest_count = 1000};
    FAILS(ioctl(source, FIDEDUPERANGE, &too_many), ENOMEM);
    struct fsxattr attributes;
    if (ioctl(source, FS_IOC_FSGETXATTR, &attributes) == 0)
        CHECK(ioctl(source, FS_IOC_FSSETXATTR, &attributes) == 0 || errno != ENOTTY);
}

/* On a loop device over an image of its own, which goes away when the program ends. */
static void block_ioctls(void)
{
    char path[32];
    const int image = new_file("image", 'i'), control = open("/dev/loop-control", O_RDWR);
    const int number = ioctl(control, LOOP_CTL_GET_FREE);
    CHECK(number >= 0 || errno != ENOTTY);
    snprintf(path, sizeof path, "/dev/loop%d", number);
    const int device = open(path, O_RDWR);
    struct loop_config config = {.fd = image, .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    if (ioctl(device, LOOP_CONFIGURE, &config) != 0)
        exit(NOT_AVAILABLE);

    unsigned long sectors[2] = {0, 7};
    CHECK(ioctl(device, BLKGETSIZE, sectors) == 0 && sectors[0] == IMAGE_SIZE / 512 &&
          sectors[1] == 7);
    int value = -1;
    CHECK(ioctl(device, BLKROGET, &value) == 0 && value == 0);
    CHECK(ioctl(device, BLKBSZSET, &(int){1024}) == 0 && ioctl(device, BLKBSZGET, &value) == 0 &&
          value == 1024);
    char bytes[2];
    CHECK(ioctl(device, BLKZEROOUT, (uint64_t[]){0, PAGE}) == 0 &&
          ioctl(device, BLKFLSBUF, 0) == 0);
    CHECK(pread(image, bytes, 2, PAGE - 1) == 2 && bytes[0] == 0 && bytes[1] == 'i');
}

static void process_controls(void)
{
    CHECK(prctl(PR_GET_TIMING) == PR_TIMING_STATISTICAL);
    FAILS(prctl(PR_SET_TIMING, PR_TIMING_TIMESTAMP), EINVAL);
    unsigned long given[2];
    CHECK(prctl(0x41555856 /* PR_GET_AUXV */, given, sizeof given, 0, 0) > 0);
    CHECK(memcmp(given, file_text("/proc/self/auxv"), sizeof given) == 0);
}

static void clock_numbers(void)
{
    struct timespec time;
    FAILS(clock_gettime(-1, &time), EINVAL);
    FAILS(clock_getres(-1, &time), EINVAL);
    FAILS(clock_gettime(-5, &time), EINVAL); /* the clock of descriptor 0, which has none */
    CHECK(clock_gettime(-2, &time) == 0);
}

static int event, woken;

static void *wait_exclusively(void *unused)
{
    struct epoll_event wanted = {.events = EPOLLIN | EPOLLEXCLUSIVE};
    const int epoll = epoll_create1(0);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, event, &wanted) == 0);
    CHECK(epoll_wait(epoll, &wanted, 1, 1) >= 0);
    if (epoll_wait(epoll, &wanted, 1, -1) == 1)
        __atomic_add_fetch(&woken, 1, __ATOMIC_RELAXED);
    return unused;
}

/* Linux too wakes them all if they have yet to wait, so it gets more time with each try. */
static void exclusive_waiters(void)
{
    for (int milliseconds = 20; milliseconds < 5000; milliseconds *= 3) {
        pthread_t waiters[WAITERS];
        event = eventfd(0, 0);
        woken = 0;
        for (int i = 0; i < WAITERS; i++)
            waiters[i] = start_thread(wait_exclusively, NULL);
        CHECK(poll(NULL, 0, milliseconds) == 0 && eventfd_write(event, 1) == 0);
        CHECK(poll(NULL, 0, milliseconds) == 0);
        const int first = __atomic_load_n(&woken, __ATOMIC_RELAXED);
        while (__atomic_load_n(&woken, __ATOMIC_RELAXED) < WAITERS)
            CHECK(eventfd_write(event, 1) == 0 && poll(NULL, 0, 1) == 0);
        for (int i = 0; i < WAITERS; i++)
            join(waiters[i]);
        if (first == 1)
            return;
    }
    CHECK(!"only one waiter woke");
}

static void descriptor_count(void)
{
    const int limit = getdtablesize();
    int count = 0;
    for (int fd = 0; fd < limit; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    for (int fd; (fd = dup(0)) >= 0; count++)
        CHECK(fd < limit);
    CHECK(errno == EMFILE && count == limit);
}

static int is_listed_as(const char *pages, const char *permissions)
{
    char line[64];
    snprintf(line, sizeof line, "%08lx-%08lx %s", (unsigned long)pages, (unsigned long)pages + PAGE,
             permissions);
    return strstr(file_text("/proc/self/maps"), line) != NULL;
}

static void listed_permissions(void)
{
    char *page = map_pages(1, PROT_WRITE, MAP_SHARED);
    CHECK(is_listed_as(page, "-w-s"));
    CHECK(mprotect(page, PAGE, RW) == 0 && is_listed_as(page, "rw-s"));
    page = map_pages(3, RW, MAP_PRIVATE) + PAGE;
    CHECK(mprotect(page, PAGE, PROT_EXEC) == 0 && is_listed_as(page, "--xp"));
}

static long kilobytes(const char *key)
{
    return strtol(strstr(file_text("/proc/self/status"), key) + strlen(key), NULL, 10);
}

static void memory_sizes(void)
{
    const long all = kilobytes("VmSize:"), data = kilobytes("VmData:");
    CHECK(all < 16 << 10 && map_pages(1024, RW, MAP_PRIVATE) &&
          map_pages(1024, PROT_READ, MAP_PRIVATE));
    CHECK(kilobytes("VmSize:") == all + 8192 && kilobytes("VmData:") == data + 4096);
    CHECK(strtol(file_text("/proc/self/statm"), NULL, 10) == all / 4 + 2048);
}

static void leave_quietly(int signal)
{
    _exit(signal != SIGSEGV);
}

static void growing_mapping(void)
{
    char *room = map_pages(1024, RW, MAP_PRIVATE);
    CHECK(munmap(room + PAGE, 1023 * PAGE) == 0);
    volatile char *top = mmap(room + 1023 * PAGE, PAGE, RW,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0);
    for (int page = 1; page < 100; page += 7)
        top[-page * PAGE] = page;
    CHECK(top[-8 * PAGE] == 8 && top[-9 * PAGE] == 0);
    const pid_t child = fork();
    if (child == 0) { /* It keeps its distance from the mapping below. */
        signal(SIGSEGV, leave_quietly);
        *(volatile char *)(room + 2 * PAGE) = 1;
        _exit(1);
    }
    CHECK(status_of(child) == 0);
}

static void queued_signals(void)
{
    mask_signal(SIG_BLOCK, SIGRTMIN);
    CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){5, 5}) == 0);
    int queued = 0;
    while (queued < 100 && sigqueue(getpid(), SIGRTMIN, (union sigval){0}) == 0)
        queued++;
    CHECK(queued <= 5 && errno == EAGAIN && kill(getpid(), SIGRTMIN) == 0);
}

static void *send_rest(void *fd)
{
    CHECK(poll(NULL, 0, 20) == 0 && write((intptr_t)fd, "cd", 2) == 2);
    return NULL;
}

static void whole_peek(void)
{
    struct sockaddr_in name = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr *address = (struct sockaddr *)&name;
    const int listener = socket(AF_INET, SOCK_STREAM, 0), sender = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, address, sizeof name) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, address, &(socklen_t){sizeof name}) == 0);
    CHECK(connect(sender, address, sizeof name) == 0 && write(sender, "ab", 2) == 2);
    const int receiver = accept(listener, NULL, NULL);
    char bytes[8];
    const pthread_t thread = start_thread(send_rest, (void *)(intptr_t)sender);
    CHECK(recv(receiver, bytes, 4, MSG_PEEK | MSG_WAITALL) == 4 && close(sender) == 0);
    CHECK(recv(receiver, bytes, 8, MSG_PEEK | MSG_WAITALL) == 4);
    join(thread);
}

static int sleeper;

static void *sleep_for_ever(void *unused)
{
    __atomic_store_n(&sleeper, gettid(), __ATOMIC_RELAXED);
    pause();
    return unused;
}

static void thread_states(void)
{
    char path[64];
    start_thread(sleep_for_ever, NULL);
    for (int tries = 0; tries < 2000; tries++) {
        CHECK(poll(NULL, 0, 1) == 0 && strstr(file_text("/proc/thread-self/stat"), ") R "));
        snprintf(path, sizeof path, "/proc/self/task/%d/stat",
                 __atomic_load_n(&sleeper, __ATOMIC_RELAXED));
        if (access(path, R_OK) == 0 && strstr(file_text(path), ") S "))
            return;
    }
    CHECK(!"the thread is shown asleep");
}

static void own_file(void)
{
    FAILS(open("/proc/self/exe", O_RDWR), ETXTBSY);
    FAILS(open("/proc/self/exe", O_WRONLY | O_TRUNC), ETXTBSY);
    FAILS(truncate("/proc/self/exe", 0), ETXTBSY);
    CHECK(memcmp(file_text("/proc/self/exe"), "\177ELF", 4) == 0);
}

static void large_file(void)
{
    struct stat64 status;
    CHECK(ftruncate64(open("large", O_RDWR | O_CREAT | O_LARGEFILE, 0600), 1LL << 31) == 0);
    const long fd = syscall(SYS_openat, AT_FDCWD, "large", O_RDONLY);
    CHECK(sizeof(long) == 4 ? fd < 0 && errno == EOVERFLOW : fd >= 0);
    if (sizeof(long) == 4)
        FAILS(syscall(SYS_openat, AT_FDCWD, "large", O_WRONLY | O_TRUNC), EOVERFLOW);
    CHECK(stat64("large", &status) == 0 && status.st_size == 1LL << 31 && unlink("large") == 0);
}

static const Case parts[] = {
    ROW(file_ioctls),       ROW(block_ioctls),     ROW(process_controls),   ROW(clock_numbers),
    ROW(exclusive_waiters), ROW(descriptor_count), ROW(listed_permissions), ROW(memory_sizes),
    ROW(growing_mapping),   ROW(queued_signals),   ROW(whole_peek),         ROW(own_file),
    ROW(large_file),        ROW(thread_states),
};

int main(int argc, char **argv)
{
    size_t i = 0;
    while (argc == 2 && i < COUNT_OF(parts) && strcmp(parts[i].name, argv[1]) != 0)
        i++;
    CHECK(argc == 2 && i < COUNT_OF(parts));
    parts[i].run();
    return 0;
}
