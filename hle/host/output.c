/* For a recording: which bytes reach the guest's first stdout and stderr, under any descriptor. */
#include "hle/host/internal.h"

#include "core/base/containers.h"
#include "core/machine/machine.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* 1, 2, or 0 for any other file. */
static int stream_of(const Host *host, long fd)
{
    return (uint32_t)fd < arrlenu(host->streams) ? host->streams[(uint32_t)fd] : 0;
}

static void set_stream(Host *host, long fd, int stream)
{
    if (stream == stream_of(host, fd))
        return;
    while (arrlenu(host->streams) <= (uint32_t)fd)
        arrput(host->streams, 0);
    host->streams[(uint32_t)fd] = (uint8_t)stream;
}

void host_follow_output(Host *host, Machine *machine)
{
    host->listener = machine;
    arrfree(host->streams);
    for (int fd = STDOUT_FILENO; machine && fd <= STDERR_FILENO; fd++)
        set_stream(host, fd, fd);
}

RecordedStreams host_streams_for_exec(const Host *host)
{
    RecordedStreams streams = {0};
    for (int fd = 0; fd < (int)COUNT_OF(streams.of_descriptor); fd++)
        if (stream_of(host, fd) && fcntl(fd, F_GETFD) == 0)
            streams.of_descriptor[fd] = host->streams[fd];
    return streams;
}

void host_inherit_streams(Host *host, const RecordedStreams *streams)
{
    for (int fd = 0; fd < (int)COUNT_OF(streams->of_descriptor); fd++)
        set_stream(host, fd, streams->of_descriptor[fd]);
}

void host_may_wait(Host *host)
{
    if (host->listener)
        machine_before_wait(host->listener);
}

bool output_bypasses_us(Host *host, long number, const long arguments[6])
{
    if (number == SYS_sendfile)
        return stream_of(host, arguments[0]);
    if (number == SYS_tee)
        return stream_of(host, arguments[1]);
    return (number == SYS_splice || number == SYS_copy_file_range) && stream_of(host, arguments[2]);
}

static void note_written(Host *host, long fd, const struct iovec *parts, size_t size)
{
    int stream = stream_of(host, fd);
    for (; stream && size; parts++) {
        size_t step = min_u64(size, parts->iov_len);
        machine_note_output(host->listener, stream, parts->iov_base, step);
        size -= step;
    }
}

static int stream_at_path(Host *host, const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (strncmp(path, folders[i], strlen(folders[i])) == 0)
            return stream_of(host, strtol(path + strlen(folders[i]), NULL, 10));
    if (strcmp(path, "/dev/stdout") == 0)
        return stream_of(host, STDOUT_FILENO);
    return strcmp(path, "/dev/stderr") == 0 ? stream_of(host, STDERR_FILENO) : 0;
}

static void note_closed(Host *host, uint32_t first, uint32_t last)
{
    for (size_t fd = first; fd <= last && fd < arrlenu(host->streams); fd++)
        host->streams[fd] = 0;
}

void output_note_call(Host *host, long number, const long arguments[6], long result)
{
    long fd = arguments[0];
    bool duplicates =
        number == SYS_dup || number == SYS_dup3 ||
        (number == SYS_fcntl && (arguments[1] == F_DUPFD || arguments[1] == F_DUPFD_CLOEXEC));
    if (result < 0)
        return;
    if (number == SYS_write)
        note_written(host, fd, &(struct iovec){(void *)arguments[1], result}, result);
    else if (number == SYS_writev || number == SYS_pwritev2)
        note_written(host, fd, (const struct iovec *)arguments[1], result);
    else if (number == SYS_sendmsg)
        note_written(host, fd, ((const struct msghdr *)arguments[1])->msg_iov, result);
    else if (number == SYS_close)
        set_stream(host, fd, 0);
    else if (number == SYS_close_range && !(arguments[2] & CLOSE_RANGE_CLOEXEC))
        note_closed(host, (uint32_t)fd, (uint32_t)arguments[1]);
    else if (number == SYS_openat)
        set_stream(host, result, stream_at_path(host, (const char *)arguments[1]));
    else if (duplicates)
        set_stream(host, result, stream_of(host, fd));
}
