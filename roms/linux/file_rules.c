// The man pages' rules for names, times and errors, in an empty working directory. Linux itself
// and the throwaway layer must both keep them.
#include "check.h"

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
    if (geteuid() != 0)
        permissions();
    socket_pair();
    removed_working_folder();
    return 0;
}
