/* Sets the earlier file aside, limits the new one, and decides at the end which of them stays. */
#include "frontend/output/streamed_file.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/phrase.h"
#include "frontend/output/inputs.h"
#include "frontend/process/descriptor.h"
#include "hle/host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAST_LIMIT = -1, /* in place of an errno */
    LEAST_CUT = 64 << 10,
    CUT_DIVISOR = 16,
};

static uint64_t size_limit = 16ULL << 30;
static void (*limit_reached)(void);
static OutputFile *watched;
static size_t watched_count;
static int *disk_fillers; /* descriptors; an stb_ds array */

static char *backup_path(const OutputFile *output, BackupKind backup)
{
    const char *name = basename(output->path);
    const size_t kept = min_u64(strlen(name), NAME_MAX - strlen(".faultline-earlier"));
    return alloc_printf("%.*s.faultline-%s", (int)(name + kept - output->path), output->path,
                        backup == BACKUP_EARLIER ? "earlier" : "killed");
}

/* Returns 0 or an errno. */
static int copy_contents(const char *path, int to)
{
    const int from = open(path, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return errno;
    char chunk[16 << 10];
    int error = 0;
    for (ssize_t size; !error && (size = read(from, chunk, sizeof chunk)) != 0;)
        error = size < 0 ? errno : write_whole(to, chunk, size);
    close(from);
    return error;
}

/* For a file that cannot be moved, such as one that is mounted into a container. */
static int copy_to_backup(const OutputFile *output, const char *path)
{
    const int fd = output_create(output, path, O_TRUNC | O_NOFOLLOW, output->path);
    if (fd < 0)
        return errno;
    const int error = copy_contents(output->path, fd);
    close(fd);
    if (error)
        (void)unlink(path);
    return error;
}

/* If the first name is taken, a killed run left both files, and that is the last whole one. */
static int move_to_backup(OutputFile *output)
{
    if (access(output->path, F_OK) != 0)
        return 0;
    char *first = backup_path(output, BACKUP_EARLIER);
    const BackupKind backup = access(first, F_OK) == 0 ? BACKUP_KILLED : BACKUP_EARLIER;
    char *path = backup_path(output, backup);
    output->stream.is_copy = rename(output->path, path) != 0;
    const int error = output->stream.is_copy ? copy_to_backup(output, path) : 0;
    output->stream.backup = error ? BACKUP_NONE : backup;
    free(path);
    free(first);
    return error;
}

/* Whether there was an earlier file, and it is back. */
static bool restore_earlier(OutputFile *output)
{
    if (output->stream.backup == BACKUP_NONE)
        return false;
    char *path = backup_path(output, output->stream.backup);
    bool restored;
    if (!output->stream.is_copy)
        restored = rename(path, output->path) == 0;
    else /* unless it was opened, it is still as it was */
        restored = (!output->is_open ||
                    (ftruncate(output->fd, 0) == 0 && copy_contents(path, output->fd) == 0)) &&
                   unlink(path) == 0;
    free(path);
    output->stream.backup = BACKUP_NONE;
    return restored;
}

static void remove_earlier(OutputFile *output)
{
    for (BackupKind backup = BACKUP_EARLIER; backup <= BACKUP_KILLED; backup++) {
        char *path = backup_path(output, backup);
        if (!inputs_include(path))
            (void)unlink(path);
        free(path);
    }
    output->stream.backup = BACKUP_NONE;
}

bool streamed_file_open(OutputFile *output, Failure *failure)
{
    if (output->is_open)
        return true;
    if (!output_may_replace(output, failure))
        return false;
    const int backup_error = move_to_backup(output);
    if (backup_error)
        return output_failed(output, backup_error, failure);
    char *earlier = backup_path(output, output->stream.backup);
    const int fd = output_create(output, output->path, O_TRUNC | O_APPEND, earlier);
    const int error = errno;
    free(earlier);
    if (fd < 0) {
        streamed_file_cancel(output);
        return output_failed(output, error, failure);
    }
    struct stat status = {0};
    (void)fstat(fd, &status);
    output->stream.device = status.st_dev;
    output->stream.inode = status.st_ino;
    return output_keep_open(output, fd, failure);
}

static bool is_streamed_to(const OutputFile *output, const struct stat *status)
{
    return output->stream.inode == status->st_ino && output->stream.device == status->st_dev &&
           S_ISREG(status->st_mode);
}

static void show_instead(int fd, int flags, int substitute)
{
    (void)dup3(substitute, fd, flags & O_CLOEXEC);
    close(substitute);
}

/* The run goes on writing where the earlier file was, so that comes back only at the end. */
static void show_copy(const OutputFile *output, int fd, int flags)
{
    char *path = backup_path(output, output->stream.backup);
    inputs_add_open(output->fd);
    show_instead(fd, flags, open(path, flags & ~O_CREAT));
    free(path);
}

static void give_way(OutputFile *output)
{
    struct stat status;
    inputs_add_open(output->fd); /* which tells the first process, at its end */
    if (stat(output->path, &status) != 0 || !is_streamed_to(output, &status))
        return;
    if (output->stream.backup == BACKUP_NONE)
        (void)unlink(output->path);
    else
        restore_earlier(output);
}

static bool on_open(int fd, int flags)
{
    const int mode = flags & O_ACCMODE;
    struct stat status = {0};
    for (OutputFile *output = watched; output < watched + watched_count; output++) {
        if (!output->stream.inode || (!status.st_ino && fstat(fd, &status) != 0) ||
            !is_streamed_to(output, &status) || (mode == O_WRONLY && flags & O_APPEND))
            continue;
        if (mode == O_RDONLY && output->stream.backup == BACKUP_NONE) {
            /* A program that read its own recording would never come to the end of it. */
            show_instead(fd, flags, memfd_create("empty", MFD_CLOEXEC));
            return false;
        }
        if (output->stream.is_copy) {
            show_copy(output, fd, flags);
            return false;
        }
        give_way(output);
        return true;
    }
    if (mode != O_WRONLY)
        inputs_add_open(fd);
    return false;
}

void streamed_files_watch_opens(OutputFile *outputs, size_t count)
{
    watched = outputs;
    watched_count = count;
    host_watch_opens(on_open);
}

void streamed_file_set_limit(uint64_t limit, void (*reached)(void))
{
    if (limit)
        size_limit = limit;
    limit_reached = reached;
}

int streamed_file_write(int fd, const void *data, size_t size)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size + size <= size_limit)
        return write_whole(fd, data, size);
    if (limit_reached)
        limit_reached();
    return PAST_LIMIT;
}

bool streamed_files_free_disk_space(void)
{
    bool gave = false;
    for (size_t i = 0; i < arrlenu(disk_fillers); i++) {
        const off_t size = lseek(disk_fillers[i], 0, SEEK_END);
        const off_t cut = (off_t)min_u64(size, max_u64(size / CUT_DIVISOR, LEAST_CUT));
        gave |= size > 0 && ftruncate(disk_fillers[i], size - cut) == 0;
    }
    return gave;
}

bool streamed_file_end(OutputFile *output, int error, Failure *failure)
{
    const bool is_ours = output->stream.inode != 0;
    if (is_ours && inputs_include_open(output->fd)) {
        if (output->stream.is_copy)
            restore_earlier(output);
        return output_failed(output, OUTPUT_IS_INPUT, failure);
    }
    if (error && error != PAST_LIMIT && restore_earlier(output)) {
        if (is_ours && !output->stream.is_copy) /* it has no name now, but would keep its room */
            (void)!ftruncate(output->fd, 0);
        return fail(failure, STATUS_OWN_FAILURE, "cannot write %s: %s; it is left as it was",
                    output->path, strerror(error));
    }
    if (is_ours && output_disk_is_full(error)) {
        arrput(disk_fillers, output->fd);
        (void)streamed_files_free_disk_space(); /* for our stderr, which may be a file there */
    }
    if (error && error != PAST_LIMIT)
        return output_failed(output, error, failure);
    if (is_ours)
        remove_earlier(output);
    return !error || fail(failure, STATUS_OWN_FAILURE,
                          "%s ends early, as it would pass %s; --max-file-size allows more",
                          output->path, phrase_bytes(size_limit).text);
}

void streamed_file_cancel(OutputFile *output)
{
    restore_earlier(output);
}
