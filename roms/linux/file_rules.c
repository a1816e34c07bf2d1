// The man pages' rules for names, times, locks and errors, in an empty working directory. Linux
// itself and the throwaway layer must both keep them.
#include "check.h"

#include <pthread.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

static struct stat status_at(const char *path)
{
    struct stat status;
    CHECK(lstat(path, &status) == 0);
    return status;
}

static void vacancies(void)
{
    FAILS(mkdir("", 0700), ENOENT);
    FAILS(mkdir("loop/below", 0700), ELOOP);
    FAILS(mkdirat(99, "below", 0700), EBADF);
    FAILS(mkdir(".", 0700), EEXIST);
    FAILS(mkdir("file/", 0700), EEXIST);
    FAILS(mkdir("file/below", 0700), ENOTDIR);
}

static void last_slashes_and_dots(void)
{
    FAILS(open("new/", O_WRONLY | O_CREAT, 0600), EISDIR);
    FAILS(open("folder", O_RDONLY | O_CREAT, 0600), EISDIR);
    FAILS(symlink("file", "new/"), ENOENT);
    FAILS(link("file", "new/"), ENOENT);
    FAILS(rename("file", "new/"), ENOTDIR);
    FAILS(rmdir("link/"), ENOTDIR);
    FAILS(unlink("link/"), ENOTDIR);
    FAILS(rmdir("folder/."), EINVAL);
    FAILS(rmdir("folder/.."), ENOTEMPTY);
    FAILS(unlink("folder/."), EISDIR);
    FAILS(rename("folder/.", "new"), EBUSY);
    CHECK(mkdir("new//", 0700) == 0 && rename("new/", "newer/") == 0 && rmdir("newer/") == 0);
}

static void bad_flags(void)
{
    FAILS(dup3(0, 9, O_APPEND), EINVAL);
    FAILS(unlinkat(AT_FDCWD, "file", 1), EINVAL);
    FAILS(linkat(AT_FDCWD, "file", AT_FDCWD, "new", 1), EINVAL);
    FAILS(access("file", 8), EINVAL);
    FAILS(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
    FAILS(renameat2(AT_FDCWD, "file", AT_FDCWD, "link", RENAME_NOREPLACE | RENAME_EXCHANGE),
          EINVAL);
    FAILS(utimensat(AT_FDCWD, "file", (struct timespec[]){{0, 0}, {0, 1000000000}}, 0), EINVAL);
}

static void paths_alone(void)
{
    struct stat status;
    char byte;
    const int link = open("link", O_PATH | O_NOFOLLOW), file = open("file", O_PATH | O_TRUNC);
    CHECK(fstat(link, &status) == 0 && S_ISLNK(status.st_mode));
    FAILS(read(file, &byte, 1), EBADF);
    FAILS(open("new", O_PATH | O_CREAT, 0600), ENOENT);
    CHECK(close(openat(open("folder", O_PATH), "../file", O_RDONLY)) == 0);
    CHECK(lchmod("file", 0640) == 0 && status_at("file").st_mode == (S_IFREG | 0640));
    FAILS(lchmod("link", 0640), EOPNOTSUPP);
}

/* Whether its time has moved since the last call. */
static int was_modified(const char *path)
{
    const time_t then = status_at(path).st_mtime;
    CHECK(utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
    return then != 1;
}

static void modification_times(void)
{
    CHECK(was_modified("file") && was_modified("folder"));
    const int fd = open("file", O_WRONLY);
    CHECK(!was_modified("file"));
    CHECK(write(fd, "text", 4) == 4 && was_modified("file"));
    CHECK(ftruncate(fd, 3) == 0 && was_modified("file"));
    CHECK(truncate("file", 2) == 0 && was_modified("file"));
    CHECK(close(open("file", O_WRONLY | O_TRUNC)) == 0 && was_modified("file"));
    CHECK(close(creat("folder/a", 0600)) == 0 && was_modified("folder"));
    CHECK(rename("folder/a", "folder/b") == 0 && was_modified("folder"));
    CHECK(unlink("folder/b") == 0 && was_modified("folder"));
}

/* `find` takes a folder with two links to hold no others. Some file systems always say one. */
static void folder_links(void)
{
    const nlink_t empty = status_at("folder").st_nlink;
    CHECK(mkdir("folder/a", 0700) == 0 && status_at("folder").st_nlink != 2);
    CHECK(rename("folder/a", "a") == 0 && status_at("folder").st_nlink == empty);
    CHECK(rename("a", "folder/a") == 0 && status_at("folder").st_nlink != 2);
    CHECK(rmdir("folder/a") == 0 && status_at("folder").st_nlink == empty);
}

static void permissions(void)
{
    CHECK(chmod("file", 0200) == 0 && chmod("folder", 0600) == 0);
    FAILS(open("file", O_RDONLY), EACCES);
    FAILS(open("file", O_RDWR), EACCES);
    FAILS(chdir("folder"), EACCES);
    CHECK(close(open("file", O_WRONLY)) == 0 && chmod("folder", 0700) == 0);
}

static void socket_pair(void)
{
    int ends[2];
    char byte = 0;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && send(ends[0], "k", 1, 0) == 1);
    CHECK(recv(ends[1], &byte, 1, 0) == 1 && byte == 'k');
}

static int lock_bytes(int fd, int command, short type, int start, int length)
{
    return fcntl64(fd, command,
                   &(struct flock64){.l_type = type, .l_start = start, .l_len = length});
}

static void locks(void)
{
    const int one = open("file", O_RDWR), other = open("file", O_RDWR);
    CHECK(flock(one, LOCK_SH) == 0 && flock(other, LOCK_SH) == 0);
    FAILS(flock(other, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    CHECK(lock_bytes(one, F_OFD_SETLK, F_WRLCK, 10, 30) == 0);
    CHECK(lock_bytes(one, F_OFD_SETLK, F_UNLCK, 20, 10) == 0);
    CHECK(lock_bytes(other, F_OFD_SETLK, F_WRLCK, 20, 10) == 0);
    FAILS(lock_bytes(other, F_OFD_SETLK, F_RDLCK, 0, 11), EAGAIN);
    struct flock64 holder = {.l_type = F_RDLCK, .l_start = 35};
    CHECK(fcntl64(other, F_OFD_GETLK, &holder) == 0 && holder.l_type == F_WRLCK);
    CHECK(holder.l_start == 30 && holder.l_len == 10 && holder.l_pid == -1);

    const int copy = dup(one);
    CHECK(close(one) == 0);
    FAILS(flock(other, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    CHECK(close(copy) == 0 && flock(other, LOCK_EX | LOCK_NB) == 0);
    CHECK(lock_bytes(other, F_OFD_SETLK, F_WRLCK, 0, 0) == 0 && close(other) == 0);
}

static void *count_under_lock(void *counter)
{
    const int fd = open("file", O_RDONLY);
    for (int i = 0; i < 5; i++) {
        CHECK(flock(fd, LOCK_EX) == 0);
        const int seen = *(int *)counter;
        sched_yield();
        *(int *)counter = seen + 1;
        CHECK(flock(fd, LOCK_UN) == 0);
    }
    CHECK(close(fd) == 0);
    return NULL;
}

static void waiting_for_a_lock(void)
{
    pthread_t thread;
    int counter = 0;
    CHECK(pthread_create(&thread, NULL, count_under_lock, &counter) == 0);
    count_under_lock(&counter);
    CHECK(pthread_join(thread, NULL) == 0 && counter == 10);
}

static void removed_working_folder(void)
{
    char path[PAGE];
    CHECK(chdir("folder") == 0 && rmdir("../folder") == 0);
    CHECK(!getcwd(path, sizeof path) && errno == ENOENT);
}

int main(void)
{
    CHECK(mkdir("folder", 0700) == 0 && close(creat("file", 0600)) == 0);
    CHECK(symlink("folder", "link") == 0 && symlink("loop", "loop") == 0);
    vacancies();
    last_slashes_and_dots();
    bad_flags();
    paths_alone();
    modification_times();
    folder_links();
    locks();
    waiting_for_a_lock();
    if (geteuid() != 0)
        permissions();
    socket_pair();
    removed_working_folder();
    return 0;
}
