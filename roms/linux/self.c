// What a process learns of itself from /proc and from its sockets.
// rom musl: musl
#include "check.h"

#include <dirent.h>
#include <sys/socket.h>
#include <sys/stat.h>

static void own_program(void)
{
    struct stat status;
    CHECK(lstat("/proc/self/exe", &status) == 0 && S_ISLNK(status.st_mode));
    CHECK(unlink("/proc/self/exe") == -1 && rename("/proc/self/exe", "moved") == -1);
    CHECK(stat("/proc/self/exe", &status) == 0 && S_ISREG(status.st_mode));
    struct stat opened;
    CHECK(fstat(open("/proc/self/exe", O_RDONLY), &opened) == 0 && opened.st_ino == status.st_ino);
}

static int shows(int fd, const char *line)
{
    char text[8192] = {0};
    CHECK(lseek(fd, 0, SEEK_SET) == 0 && read(fd, text, sizeof text - 1) > 0);
    return strstr(text, line) != NULL;
}

static void *find_two_threads(void *fd)
{
    int entries = 0;
    for (DIR *threads = opendir("/proc/self/task"); readdir(threads);)
        entries++;
    CHECK(entries == 2 + 2 && shows(*(int *)fd, "Threads:\t2\n"));
    return NULL;
}

static void credentials(void)
{
    int pair[2];
    struct ucred peer;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof peer)];
    struct msghdr message = {
        .msg_namelen = 5, .msg_control = control, .msg_controllen = sizeof control};
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
    CHECK(getsockopt(pair[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0);
    CHECK(peer.pid == getpid());
    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0);
    CHECK(send(pair[1], "", 0, 0) == 0 && recvmsg(pair[0], &message, 0) == 0);
    memcpy(&peer, CMSG_DATA((struct cmsghdr *)control), sizeof peer);
    CHECK(peer.pid == getpid() && message.msg_namelen == 5);
}

int main(void)
{
    own_program();
    int fd = open("/proc/self/status", O_RDONLY);
    CHECK(shows(fd, "Threads:\t1\n"));
    FAILS(write(fd, "x", 1), EBADF);
    join(start_thread(find_two_threads, &fd));
    credentials();
    return 0;
}
