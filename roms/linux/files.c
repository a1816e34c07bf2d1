// Files and directories, in the working directory. Plain glibc has 32-bit offsets and times on ARM.
// rom musl: musl
#include "check.h"

#include <dirent.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <termios.h>

static void contents(void)
{
    char head[4] = "", tail[8] = "";
    const int fd = open("a", O_RDWR | O_CREAT | O_EXCL, 0600);
    CHECK(writev(fd, (struct iovec[]){{"hello ", 6}, {NULL, 0}, {"world", 5}}, 3) == 11);
    CHECK(preadv(fd, (struct iovec[]){{head, 3}, {tail, 7}}, 2, 2) == 9);
    CHECK(strcmp(head, "llo") == 0 && strcmp(tail, " world") == 0);
    const int copy = creat("copy", 0600);
    off_t offset = 6;
    CHECK(sendfile(copy, fd, &offset, 100) == 5 && offset == 11);
    CHECK(strcmp(file_text("copy"), "world") == 0);

    const int64_t far = 5LL << 30;
    struct stat64 status;
    CHECK(pwrite64(fd, "x", 1, far) == 1 && lseek64(fd, 0, SEEK_END) == far + 1);
    CHECK(fstat64(fd, &status) == 0 && status.st_size == far + 1);
    CHECK(ftruncate64(fd, far - 1) == 0 && lseek64(fd, 0, SEEK_END) == far - 1);
    CHECK(ftruncate(fd, 11) == 0 && close(fd) == 0 && close(copy) == 0);
}

static void names(void)
{
    struct stat status;
    struct statvfs mounted;
    char target[8] = "";
    CHECK(symlink("a", "link") == 0 && readlink("link", target, sizeof target) == 1);
    FAILS(open("link", O_RDONLY | O_NOFOLLOW), ELOOP);
    FAILS(open("a", O_RDONLY | O_DIRECTORY), ENOTDIR);
    CHECK(lstat("link", &status) == 0 && S_ISLNK(status.st_mode));
    CHECK(link("a", "b") == 0 && rename("b", "c") == 0 && chmod("c", 0640) == 0);
    CHECK(utimensat(AT_FDCWD, "c", (struct timespec[]){{1, 2}, {1000000000, 345}}, 0) == 0);
    CHECK(stat("link", &status) == 0 && status.st_nlink == 2 && status.st_size == 11);
    CHECK(status.st_mode == (S_IFREG | 0640) && status.st_uid == getuid());
    CHECK(status.st_mtim.tv_sec == 1000000000 && status.st_mtim.tv_nsec == 345);
    CHECK(statvfs(".", &mounted) == 0 && mounted.f_namemax == 255);
}

static void directories(void)
{
    enum {
        FILES = 2000
    };
    char name[256];
    CHECK(mkdir("d", 0700) == 0);
    for (int i = 0; i < FILES; i++) {
        snprintf(name, sizeof name, "d/%d", i);
        CHECK(close(creat(name, 0600)) == 0);
    }
    DIR *folder = opendir("d");
    long middle = 0;
    int count = 0;
    errno = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (++count == FILES / 2)
            middle = telldir(folder);
        if (count == FILES / 2 + 1)
            snprintf(name, sizeof name, "%s", entry->d_name);
    }
    CHECK(errno == 0 && count == FILES + 2);
    seekdir(folder, middle);
    CHECK(strcmp(readdir(folder)->d_name, name) == 0 && closedir(folder) == 0);
}

static void locks(void)
{
    const int fd = open("a", O_RDWR);
    struct flock lock = {.l_type = F_WRLCK, .l_start = 3, .l_len = 4};
    CHECK(fcntl(fd, F_SETLKW, &lock) == 0 && flock(fd, LOCK_EX) == 0);
    const pid_t child = fork();
    if (child == 0) {
        lock = (struct flock){.l_type = F_RDLCK};
        CHECK(fcntl(fd, F_GETLK, &lock) == 0 && lock.l_pid == getppid());
        CHECK(lock.l_start == 3 && lock.l_len == 4);
        FAILS(flock(open("a", O_RDONLY), LOCK_SH | LOCK_NB), EWOULDBLOCK);
        _exit(0);
    }
    CHECK(status_of(child) == 0 && close(fd) == 0);
}

static void terminal(void)
{
    const int master = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(grantpt(master) == 0 && unlockpt(master) == 0);
    const int line = open(ptsname(master), O_RDWR | O_NOCTTY);
    struct termios modes;
    struct winsize size = {.ws_row = 24, .ws_col = 80};
    char byte = 0;
    CHECK(ioctl(master, TIOCSWINSZ, &size) == 0);
    size.ws_col = 0;
    CHECK(ioctl(line, TIOCGWINSZ, &size) == 0 && size.ws_col == 80);
    CHECK(tcgetattr(line, &modes) == 0 && (modes.c_lflag & ICANON));
    cfmakeraw(&modes);
    CHECK(tcsetattr(line, TCSANOW, &modes) == 0 && write(master, "k", 1) == 1);
    CHECK(read(line, &byte, 1) == 1 && byte == 'k' && !isatty(STDIN_FILENO));
    CHECK(close(line) == 0 && close(master) == 0);
}

static void only_its_own_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    CHECK(count == 2 + 3 + 1 && closedir(folder) == 0);
    for (int fd = 3; fd < 2048; fd++)
        FAILS(fcntl(fd, F_GETFD), EBADF);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){5, 5}) == 0 && dup(0) == 3 && dup(0) == 4);
    FAILS(dup(0), EMFILE);
}

int main(void)
{
    contents();
    names();
    directories();
    locks();
    terminal();
    only_its_own_descriptors();
    return 0;
}
