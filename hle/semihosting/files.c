/* Serves a program's handles from the host's files, and its console from stdin and stdout. */
#include "hle/semihosting/files.h"

#include "hle/semihosting/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 64 << 10,
    /* The modes of SYS_OPEN are r, w and a, each with and without + and b. */
    MODES_PER_LETTER = 4,
    MODE_COUNT = 3 * MODES_PER_LETTER,
    MODE_PLUS = 2,
};

/* The magic number, then the bits for SH_EXT_EXIT_EXTENDED and SH_EXT_STDOUT_STDERR. */
static const uint8_t features[] = {'S', 'H', 'F', 'B', 3};

static int host_flags(uint64_t mode)
{
    static const int by_letter[] = {O_RDONLY, O_WRONLY | O_CREAT | O_TRUNC,
                                    O_WRONLY | O_CREAT | O_APPEND};
    const int flags = by_letter[mode / MODES_PER_LETTER] | O_CLOEXEC | O_NOCTTY;
    return mode & MODE_PLUS ? (flags & ~O_ACCMODE) | O_RDWR : flags;
}

int64_t semihost_open(Semihost *semihost)
{
    const uint64_t mode = semihost->request.field[1];
    char path[PATH_MAX];
    if (!semihost_copy_string(semihost, semihost->request.field[0], path))
        return -1;
    if (mode >= MODE_COUNT)
        return semihost_result(semihost, -EINVAL, path);
    int number = 1;
    while (number < MAX_HANDLES && semihost->handles[number].kind != HANDLE_CLOSED)
        number++;
    if (number == MAX_HANDLES)
        return semihost_result(semihost, -EMFILE, path);

    Handle *handle = &semihost->handles[number];
    if (strcmp(path, ":tt") == 0) {
        *handle = (Handle){.kind = HANDLE_CONSOLE, .fd = (int)(mode / MODES_PER_LETTER)};
    } else if (strcmp(path, ":semihosting-features") == 0) {
        if (mode >= MODE_PLUS)
            return semihost_result(semihost, -EACCES, path);
        *handle = (Handle){.kind = HANDLE_FEATURES, .fd = -1};
    } else {
        if (!semihost_may_use(semihost, path, true))
            return -1;
        const long fd =
            HOST_CALL(semihost->host, SYS_openat, AT_FDCWD, path, host_flags(mode), DEFFILEMODE);
        if (fd < 0)
            return semihost_result(semihost, fd, path);
        *handle = (Handle){.kind = HANDLE_FILE, .fd = (int)fd};
    }
    return number;
}

/* The one that the first field names. NULL, with EBADF, if it is not open. */
static Handle *requested_handle(Semihost *semihost)
{
    const uint64_t number = semihost->request.field[0];
    if (number < MAX_HANDLES && semihost->handles[number].kind != HANDLE_CLOSED)
        return &semihost->handles[number];
    semihost_result(semihost, -EBADF, "");
    return NULL;
}

static long close_handle(Semihost *semihost, Handle *handle)
{
    const bool is_file = handle->kind == HANDLE_FILE;
    handle->kind = HANDLE_CLOSED;
    return is_file ? HOST_CALL(semihost->host, SYS_close, handle->fd) : 0;
}

int64_t semihost_close(Semihost *semihost)
{
    Handle *handle = requested_handle(semihost);
    return handle ? semihost_result(semihost, close_handle(semihost, handle), "") : -1;
}

void semihost_close_all(Semihost *semihost)
{
    for (size_t i = 0; i < MAX_HANDLES; i++)
        close_handle(semihost, &semihost->handles[i]);
}

/* Gives -EAGAIN rather than block, so that a time limit or a signal can still end the run. */
static long read_when_ready(Semihost *semihost, int fd, void *out, size_t size)
{
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    if (HOST_CALL(semihost->host, SYS_ppoll, &wanted, 1, &(struct timespec){0}) <= 0)
        return -EAGAIN;
    const long result = HOST_CALL(semihost->host, SYS_read, fd, out, size);
    return result == -EINTR ? -EAGAIN : result;
}

static long read_features(Handle *handle, void *out, size_t size)
{
    const size_t start = min_u64(handle->position, sizeof features);
    size = min_u64(size, sizeof features - start);
    memcpy(out, features + start, size);
    handle->position += size;
    return (long)size;
}

/* Like SYS_WRITE, it has no way to report an error but by the count of bytes that are left. */
int64_t semihost_read(Semihost *semihost)
{
    Handle *handle = requested_handle(semihost);
    const GuestAddr buffer = semihost->request.field[1];
    const uint64_t size = semihost->request.field[2];
    if (!handle || !semihost_may_access(semihost, buffer, size, ACCESS_WRITE))
        return (int64_t)size;
    uint8_t chunk[CHUNK_SIZE];
    uint64_t done = 0;
    for (long got = CHUNK_SIZE; got == CHUNK_SIZE && done < size; done += got) {
        const size_t wanted = min_u64(size - done, sizeof chunk);
        got = handle->kind == HANDLE_FEATURES
                  ? read_features(handle, chunk, wanted)
                  : read_when_ready(semihost, handle->fd, chunk, wanted);
        if (got == -EAGAIN && !done)
            return semihost_wait(semihost, handle->fd, POLLIN);
        if (got == -EAGAIN || semihost_result(semihost, got, "") < 0 ||
            !semihost_copy_out(semihost, buffer + done, chunk, got))
            break;
    }
    return (int64_t)(size - done);
}

int64_t semihost_readc(Semihost *semihost)
{
    uint8_t byte = 0;
    const long got = read_when_ready(semihost, STDIN_FILENO, &byte, 1);
    if (got == -EAGAIN)
        return semihost_wait(semihost, STDIN_FILENO, POLLIN);
    return semihost_result(semihost, got, "") == 1 ? byte : -1;
}

/* Returns how many bytes were not written. */
static int64_t write_from_guest(Semihost *semihost, int fd, GuestAddr buffer, uint64_t size)
{
    uint64_t *done = &semihost->request.bytes_done;
    uint8_t chunk[CHUNK_SIZE];
    while (*done < size) {
        const size_t step = min_u64(size - *done, sizeof chunk);
        if (!semihost_copy_in(semihost, buffer + *done, chunk, step))
            break;
        const long written = HOST_CALL(semihost->host, SYS_write, fd, chunk, step);
        /* The program could never learn that its reader has left, and might print for ever. */
        if (written == -EPIPE)
            scheduler_end(semihost->run->scheduler, OUTCOME_CRASH, SIGPIPE);
        if (written != -EINTR && written != -EAGAIN && semihost_result(semihost, written, "") <= 0)
            break;
        *done += written > 0 ? written : 0;
        if (written < (long)step)
            return semihost_wait(semihost, fd, POLLOUT);
    }
    return (int64_t)(size - *done);
}

int64_t semihost_write(Semihost *semihost)
{
    const uint64_t *field = semihost->request.field;
    const Handle *handle = requested_handle(semihost);
    return handle ? write_from_guest(semihost, handle->fd, field[1], field[2]) : (int64_t)field[2];
}

int64_t semihost_writec(Semihost *semihost)
{
    return write_from_guest(semihost, STDOUT_FILENO, semihost->request.parameter, 1);
}

int64_t semihost_write0(Semihost *semihost)
{
    const GuestAddr text = semihost->request.parameter;
    uint64_t length = 0;
    for (char byte = 0;; length++) {
        if (!semihost_copy_in(semihost, text + length, &byte, 1))
            return -1;
        if (!byte)
            return write_from_guest(semihost, STDOUT_FILENO, text, length);
    }
}

int64_t semihost_seek(Semihost *semihost)
{
    Handle *handle = requested_handle(semihost);
    if (!handle)
        return -1;
    handle->position = semihost->request.field[1];
    if (handle->kind == HANDLE_FEATURES)
        return 0;
    const long result =
        HOST_CALL(semihost->host, SYS_lseek, handle->fd, handle->position, SEEK_SET);
    return result < 0 ? semihost_fail(semihost, (int)-result) : 0;
}

int64_t semihost_flen(Semihost *semihost)
{
    const Handle *handle = requested_handle(semihost);
    if (!handle)
        return -1;
    if (handle->kind == HANDLE_FEATURES)
        return sizeof features;
    struct stat status = {0};
    long error = HOST_CALL(semihost->host, SYS_fstat, handle->fd, &status);
    if (semihost->word_size == sizeof(int32_t) && status.st_size > INT32_MAX)
        error = -EOVERFLOW;
    return semihost_result(semihost, error ? error : status.st_size, "");
}

int64_t semihost_istty(Semihost *semihost)
{
    const Handle *handle = requested_handle(semihost);
    struct termios settings;
    if (!handle)
        return -1;
    if (HOST_CALL(semihost->host, SYS_ioctl, handle->fd, TCGETS, &settings) == 0)
        return 1;
    semihost->error = ENOTTY;
    return 0;
}

static bool read_entry_path(Semihost *semihost, unsigned field, char path[PATH_MAX])
{
    return semihost_copy_string(semihost, semihost->request.field[field], path) &&
           semihost_may_use(semihost, path, false);
}

int64_t semihost_remove(Semihost *semihost)
{
    char path[PATH_MAX];
    if (!read_entry_path(semihost, 0, path))
        return -1;
    long result = HOST_CALL(semihost->host, SYS_unlinkat, AT_FDCWD, path, 0);
    if (result == -EISDIR)
        result = HOST_CALL(semihost->host, SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR);
    return semihost_result(semihost, result, path);
}

int64_t semihost_rename(Semihost *semihost)
{
    char from[PATH_MAX], to[PATH_MAX];
    if (!read_entry_path(semihost, 0, from) || !read_entry_path(semihost, 2, to))
        return -1;
    return semihost_result(
        semihost, HOST_CALL(semihost->host, SYS_renameat, AT_FDCWD, from, AT_FDCWD, to), from);
}

/* The name is in the current folder, as the program could not open one in /tmp. */
int64_t semihost_tmpnam(Semihost *semihost)
{
    const uint64_t *field = semihost->request.field;
    const long pid = host_is_seeded(semihost->host) ? 0 : HOST_CALL(semihost->host, SYS_getpid, 0);
    char name[32];
    const size_t size = snprintf(name, sizeof name, "tmp-%lx-%02x", pid, (uint8_t)field[1]) + 1;
    if (size > field[2])
        return semihost_result(semihost, -ENAMETOOLONG, "");
    return semihost_copy_out(semihost, field[0], name, size) ? 0 : -1;
}
