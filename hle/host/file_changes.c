/* For a recording: which bytes of which file a host call has changed. */
#include "hle/host/internal.h"

#include "core/tools/recorder/file_views.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    AT_POSITION = -1 /* in place of an offset, as in pwritev2 */
};

static void note_range(Host *host, long fd, uint64_t start, uint64_t end)
{
    struct stat file;
    if (fstat(sandbox_descriptor(host, fd), &file) == 0)
        file_views_note_change(host->listener, &file, start, end);
}

/* `offset` is where the call was asked to write. O_APPEND overrides it. */
static void note_write(Host *host, long guest_fd, int64_t offset, uint64_t size, bool appends)
{
    const int fd = sandbox_descriptor(host, guest_fd);
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode))
        return;
    uint64_t end = offset + size;
    if (offset == AT_POSITION)
        end = lseek(fd, 0, SEEK_CUR);
    else if (appends || fcntl(fd, F_GETFL) & O_APPEND)
        end = file.st_size;
    file_views_note_change(host->listener, &file, end - size, end);
}

static void note_fallocate(Host *host, const long arguments[6])
{
    const long mode = arguments[1];
    const bool shifts = mode & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE);
    const uint64_t length = mode & ~FALLOC_FL_KEEP_SIZE ? arguments[3] : 0;
    note_range(host, arguments[0], arguments[2], shifts ? UINT64_MAX : arguments[2] + length);
}

void file_changes_note_call(Host *host, long number, const long arguments[6], long result)
{
    struct stat file;
    if (result < 0 || !file_views_exist(host->listener))
        return;
    switch (number) {
    case SYS_write:
    case SYS_writev:
    case SYS_sendfile:
        note_write(host, arguments[0], AT_POSITION, result, false);
        break;
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
        note_write(host, arguments[0], arguments[3], result,
                   number == SYS_pwritev2 && arguments[5] & RWF_APPEND);
        break;
    case SYS_splice:
    case SYS_copy_file_range: /* these leave their offset after what they wrote */
        note_write(host, arguments[2],
                   arguments[3] ? *(const int64_t *)arguments[3] - result : AT_POSITION, result,
                   false);
        break;
    case SYS_fallocate:
        note_fallocate(host, arguments);
        break;
    case SYS_ftruncate:
        note_range(host, arguments[0], 0, 0);
        break;
    case SYS_openat:
        if (arguments[2] & O_TRUNC)
            note_range(host, result, 0, 0);
        break;
    case SYS_truncate:
        if (stat((const char *)arguments[0], &file) == 0)
            file_views_note_change(host->listener, &file, 0, 0);
        break;
    default:
        break;
    }
}
