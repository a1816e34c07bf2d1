/* Writes whole buffers to descriptors, and keeps one descriptor in reserve for a report. */
#include "frontend/process/descriptor.h"

#include "core/base/containers.h"
#include "hle/host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 64 << 10
};

static int spare = -1;

static int write_until_done(int fd, const char *data, size_t size)
{
    while (size) {
        ssize_t written = write(fd, data, size);
        if (written >= 0) {
            data += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) { /* the guest made the stream that we share non-blocking */
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

int write_whole(int fd, const void *data, size_t size)
{
    sigset_t ours;
    sigset_t before;
    sigemptyset(&ours);
    sigaddset(&ours, SIGPIPE);
    sigaddset(&ours, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &ours, &before);
    int error = write_until_done(fd, data, size);
    if (error == EPIPE || error == EFBIG)
        (void)sigtimedwait(&ours, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int read_bytes(int fd, size_t limit, uint8_t **bytes)
{
    for (ssize_t got = 1; got != 0 && limit > 0;) {
        const size_t size = arrlenu(*bytes), wanted = min_u64(limit, CHUNK_SIZE);
        arrsetcap(*bytes, size + wanted);
        if ((got = read(fd, *bytes + size, wanted)) < 0 && errno != EINTR)
            return errno;
        if (got > 0) {
            arrsetlen(*bytes, size + got);
            limit -= got;
        }
    }
    return 0;
}

int hidden_copy(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return copy < 0 ? -1 : host_hide_descriptor(copy);
}

static int open_placeholder(void)
{
    return open("/", O_PATH | O_CLOEXEC);
}

void keep_spare_descriptor(void)
{
    const int fd = open_placeholder();
    spare = fd < 0 ? -1 : host_hide_descriptor(fd);
}

void ensure_free_descriptor(void)
{
    const int fd = open_placeholder();
    if (fd >= 0) {
        close(fd);
        return;
    }
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    if (spare >= 0)
        host_close_hidden(spare);
    spare = -1;
}
