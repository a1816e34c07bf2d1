/* Random guests must not reach the host, even through a fault in the throwaway layer. */
#include "tests/fuzz/targets.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_loopback_in_use(void)
{
    struct ifreq request = {.ifr_name = "lo"};
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    REQUIRE(ioctl(fd, SIOCGIFFLAGS, &request) == 0);
    close(fd);
    return request.ifr_flags & IFF_UP;
}

void require_confinement(void)
{
    /* A new network namespace has its loopback down, and a new PID namespace counts from 1. */
    if (geteuid() == 0 || has_loopback_in_use() || getppid() != 1)
        fatal("the targets run only through scripts/fuzz, which cuts them off from the host");
    require_untouched_host();
}

void require_untouched_host(void)
{
    DIR *folder = opendir(".");
    REQUIRE(folder);
    size_t entries = 0;
    while (readdir(folder))
        entries++;
    closedir(folder);
    REQUIRE(entries == 2); /* "." and ".." */
}

void require_throwaway(const Run *run)
{
    Host *host = run->host;
    /* This comes first and touches nothing, so the rest is tried only on the layer. */
    REQUIRE(sandbox_refuses(host, "fork"));
    REQUIRE(HOST_CALL(host, SYS_socket, AF_UNIX, SOCK_DGRAM) == -EACCES);
    REQUIRE(HOST_CALL(host, SYS_kill, getpid(), 0) == -EPERM);
    long fd = HOST_CALL(host, SYS_openat, AT_FDCWD, "file", O_CREAT | O_WRONLY, 0666);
    REQUIRE(HOST_CALL(host, SYS_write, fd, "contents", 8) == 8);
    REQUIRE(HOST_CALL(host, SYS_close, fd) == 0);
    require_untouched_host();
}
