#include "frontend/output/file.h"

#include "core/base/alloc.h"
#include "core/report/phrase.h"
#include "frontend/termination.h"
#include "hle/host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FILE_MODE = 0666,
    PAST_GROWTH_LIMIT = -1, /* in place of an errno */
};

static uint64_t growth_limit = 16ULL << 30;
static void (*growth_limit_reached)(void);

int hidden_copy(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return copy < 0 ? -1 : host_hide_descriptor(copy);
}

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

void output_limit_growth(uint64_t limit, void (*reached)(void))
{
    if (limit)
        growth_limit = limit;
    growth_limit_reached = reached;
}

int write_growing(int fd, const void *data, size_t size)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size + size <= growth_limit)
        return write_whole(fd, data, size);
    if (growth_limit_reached)
        growth_limit_reached();
    return PAST_GROWTH_LIMIT;
}

char *absolute_path(const char *path)
{
    char *directory = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = directory ? alloc_printf("%s/%s", directory, path) : alloc_string(path);
    free(directory);
    return absolute;
}

bool output_failed(const OutputFile *output, int error, Failure *failure)
{
    if (error == PAST_GROWTH_LIMIT)
        return fail(failure, STATUS_OWN_FAILURE,
                    "%s ends early, as it would pass %s; --max-file-size allows more", output->path,
                    phrase_bytes(growth_limit).text);
    return fail(failure, STATUS_OWN_FAILURE, "cannot write %s: %s", output->path, strerror(error));
}

static char *expand(const char *pattern, const char *program)
{
    const char *slash = strrchr(program, '/');
    char *path = alloc_string("");
    while (*pattern) {
        char *longer = NULL;
        size_t used = 2;
        if (strncmp(pattern, "%n", 2) == 0) {
            longer = alloc_printf("%s%s", path, slash ? slash + 1 : program);
        } else if (strncmp(pattern, "%p", 2) == 0) {
            longer = alloc_printf("%s%d", path, (int)getpid());
        } else {
            longer = alloc_printf("%s%c", path, *pattern);
            used = strncmp(pattern, "%%", 2) == 0 ? 2 : 1;
        }
        free(path);
        path = longer;
        pattern += used;
    }
    return path;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool keep_open(OutputFile *output, int fd, Failure *failure)
{
    if (fd < 0)
        return output_failed(output, errno, failure);
    output->fd = host_hide_descriptor(fd);
    output->is_open = true;
    return true;
}

static bool check_folder(const OutputFile *output, Failure *failure)
{
    char *copy = alloc_string(output->path);
    int error = access(dirname(copy), W_OK | X_OK) == 0 ? 0 : errno;
    free(copy);
    return !error || output_failed(output, error, failure);
}

bool output_prepare(OutputFile *output, const char *program, Failure *failure)
{
    char *expanded = expand(output->pattern, program);
    output->path = absolute_path(strcmp(expanded, "-") == 0 ? "/dev/stdout" : expanded);
    free(expanded);

    struct stat file;
    struct stat other;
    if (stat(output->path, &file) != 0)
        return errno == ENOENT ? check_folder(output, failure)
                               : output_failed(output, errno, failure);
    /* A duplicate shares the position, so that what the guest writes there is kept. */
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fstat(fd, &other) == 0 && same_file(&file, &other))
            return keep_open(output, fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), failure);
    }
    char *real = S_ISREG(file.st_mode) ? realpath(output->path, NULL) : NULL;
    if (!real)
        return keep_open(output, open(output->path, O_WRONLY | O_APPEND | O_CLOEXEC), failure);
    free(output->path);
    output->path = real;
    return access(real, W_OK) == 0 ? check_folder(output, failure)
                                   : output_failed(output, errno, failure);
}

bool output_spares(const OutputFile *output, const char *input, Failure *failure)
{
    struct stat file;
    struct stat other;
    return stat(output->path, &file) != 0 || stat(input, &other) != 0 ||
           !same_file(&file, &other) ||
           fail(failure, STATUS_OWN_FAILURE, "will not write over the input %s", input);
}

bool output_open_stream(OutputFile *output, Failure *failure)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC;
    if (output->is_open)
        return true;
    /* A new file, since someone may already have the old one open. */
    if (output->is_private)
        (void)unlink(output->path);
    int fd = output->is_private ? open(output->path, flags | O_EXCL, S_IRUSR | S_IWUSR)
                                : open(output->path, flags, FILE_MODE);
    return keep_open(output, fd, failure);
}

typedef struct Sink {
    int fd;
    int error;
} Sink;

static ssize_t sink_write(void *cookie, const char *data, size_t size)
{
    Sink *sink = cookie;
    if (!sink->error)
        sink->error = write_whole(sink->fd, data, size);
    return sink->error ? 0 : (ssize_t)size;
}

static int write_through(int fd, OutputWriter *writer, const void *context)
{
    Sink sink = {.fd = fd};
    FILE *stream = fopencookie(&sink, "w", (cookie_io_functions_t){.write = sink_write});
    if (!stream)
        return errno;
    writer(stream, context);
    (void)fclose(stream);
    return sink.error;
}

static int write_and_rename(const OutputFile *output, OutputWriter *writer, const void *context)
{
    char *draft = alloc_printf("%s.%d.tmp", output->path, (int)getpid());
    const sigset_t mask = termination_hold(); /* so that no draft is left behind */
    (void)unlink(draft);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  output->is_private ? S_IRUSR | S_IWUSR : FILE_MODE);
    int error = fd < 0 ? errno : 0;
    if (fd >= 0) {
        struct stat earlier;
        if (stat(output->path, &earlier) == 0)
            (void)fchmod(fd, earlier.st_mode & ACCESSPERMS);
        error = write_through(fd, writer, context);
        if (close(fd) != 0 && !error)
            error = errno;
        if (!error && rename(draft, output->path) != 0)
            error = errno;
        if (error)
            (void)unlink(draft);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    free(draft);
    return error;
}

bool output_replace(const OutputFile *output, OutputWriter *writer, const void *context,
                    Failure *failure)
{
    int error = output->is_open ? write_through(output->fd, writer, context)
                                : write_and_rename(output, writer, context);
    return !error || output_failed(output, error, failure);
}
