/* Our own descriptors. The table belongs to the process, so this state is global. */
#include "hle/host/host.h"

#include "core/base/containers.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* Past this, the host's table of descriptors would grow enough to slow start-up and forks. */
    HIGHEST_FIRST_NUMBER = 1 << 15,
    /* For use below a higher limit. It is not round, as a guest's own choice would be. */
    NUMBER_AMONG_GUESTS = 2011,
    DESCRIPTOR_STEP = 6,
};

static int *hidden;

/*
 * Past the soft limit a guest never gets the number, so it can use all that its limit promises.
 * Where the hard limit leaves no room there, the soft limit comes down by a few.
 */
static int duplicate_high(int fd)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur > HIGHEST_FIRST_NUMBER)
        return fcntl(fd, F_DUPFD_CLOEXEC, NUMBER_AMONG_GUESTS);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)limit.rlim_cur);
    if (moved < 0 && limit.rlim_cur > 2 * DESCRIPTOR_STEP) {
        moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)limit.rlim_cur - DESCRIPTOR_STEP);
        limit.rlim_cur -= moved < 0 ? 0 : DESCRIPTOR_STEP;
    }
    setrlimit(RLIMIT_NOFILE, &limit);
    return moved;
}

int host_hide_descriptor(int fd)
{
    int moved = duplicate_high(fd);
    if (moved >= 0)
        close(fd);
    else if (fcntl(fd, F_SETFD, FD_CLOEXEC) == 0)
        moved = fd;
    else
        return -1;
    arrput(hidden, moved);
    return moved;
}

static ptrdiff_t index_of(int fd)
{
    for (ptrdiff_t i = 0; i < arrlen(hidden); i++)
        if (hidden[i] == fd)
            return i;
    return -1;
}

bool host_descriptor_is_hidden(int fd)
{
    return index_of(fd) >= 0;
}

void host_reveal_descriptor(int fd)
{
    ptrdiff_t index = index_of(fd);
    if (index >= 0)
        arrdelswap(hidden, index);
}

void host_close_hidden(int fd)
{
    host_reveal_descriptor(fd);
    close(fd);
}
