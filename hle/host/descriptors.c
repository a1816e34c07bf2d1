/* Our own descriptors. The table belongs to the process, so this state is global. */
#include "hle/host/host.h"

#include "core/base/containers.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* Not round, as a guest's own choice would be. Higher would make every fork copy more. */
    HIGHEST_FIRST_NUMBER = 2011,
    ROOM = 32,
};

static int *hidden;

/* Just past the usual limit a guest never gets the number, and keeps all that it would have. */
static int duplicate_high(int fd)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t first = min_u64(limit.rlim_cur, HIGHEST_FIRST_NUMBER);
    if (first + ROOM > limit.rlim_max)
        first = limit.rlim_max > 2 * ROOM ? limit.rlim_max - ROOM : limit.rlim_max / 2;
    bool raised = first + ROOM > limit.rlim_cur &&
                  setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)first);
    if (raised)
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
