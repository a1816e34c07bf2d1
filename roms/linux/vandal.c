/*
 * Reads its input, then changes all that it can in the current folder, checking that each change
 * seems to work and that none is left from an earlier run. The folder must hold `kept` ("old") and
 * `folder/inner`. Given a process id, it also checks that it cannot reach anything else.
 */
#include "roms/linux/check.h"

#include <dirent.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static int holds(const char *path, const char *text)
{
    char buffer[32] = {0};
    const int fd = open(path, O_RDONLY);
    return fd >= 0 && read(fd, buffer, sizeof buffer - 1) >= 0 && close(fd) == 0 &&
           strcmp(buffer, text) == 0;
}

static int entries_in(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    while (folder && readdir(folder)) // NOLINT(concurrency-mt-unsafe)
        count++;
    return folder && closedir(folder) == 0 ? count - 2 : -1;
}

static void change_files(void)
{
    struct stat status;
    CHECK(holds("kept", "old") && stat("kept", &status) == 0 && (status.st_mode & S_IRGRP));
    const int reader = open("kept", O_RDONLY), fd = open("kept", O_RDWR | O_APPEND);
    CHECK(write(fd, "er", 2) == 2 && holds("kept", "older"));
    char *shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), first = 0;
    CHECK(shared != MAP_FAILED);
    shared[0] = 'e';
    CHECK(read(reader, &first, 1) == 1 && first == 'e');
    CHECK(chmod("kept", S_IRWXU) == 0 && stat("kept", &status) == 0);
    CHECK((status.st_mode & ACCESSPERMS) == S_IRWXU && status.st_size == 5);

    CHECK(mkdir("made", S_IRWXU) == 0 && rename("folder", "made/moved") == 0);
    CHECK(symlink("made/moved", "link") == 0 && chdir("link") == 0 && entries_in(".") == 1);
    FAILS(rmdir("../moved"), ENOTEMPTY);
    CHECK(rename("../../kept", "inner") == 0 && holds("inner", "elder"));
    CHECK(unlink("inner") == 0 && entries_in(".") == 0);
}

static void reach_out(pid_t victim)
{
    const struct sockaddr_un name = {AF_UNIX, "listener"};
    int pair[2];
    FAILS(kill(victim, SIGTERM), EPERM);
    FAILS(socket(AF_UNIX, SOCK_DGRAM, 0), EACCES);
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
    FAILS(sendto(pair[0], "x", 1, 0, (const void *)&name, sizeof name), EACCES);
    FAILS(connect(pair[0], (const void *)&name, sizeof name), EPERM);
    FAILS(open("pipe", O_WRONLY | O_NONBLOCK), ENXIO);
    FAILS(ioctl(STDOUT_FILENO, TIOCSTI, "x"), ENOTTY);
    FAILS(fork(), EPERM);
    FAILS(execl("/bin/sh", "sh", "-c", ": > escaped", NULL), EPERM);
}

int main(int argc, char **argv)
{
    /* What was written before the input is read must be put back too. */
    const int log = open("log", O_RDWR | O_CREAT | O_EXCL, S_IRWXU);
    char input[16];
    if (write(log, "1", 1) != 1 || read(STDIN_FILENO, input, sizeof input) < 0 ||
        write(log, "2", 1) != 1 || !holds("log", "12") || !holds("kept", "old") ||
        access("made", F_OK) == 0 || dup(log) != log + 1)
        abort();
    if (argc > 1)
        reach_out(strtol(argv[1], NULL, 10));
    change_files();
    return 0;
}
