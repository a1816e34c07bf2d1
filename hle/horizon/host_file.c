/* Opens and reads the files that the user named. */
#include "hle/horizon/host_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

bool host_file_open(Horizon *h, const char *path, HostFile *file, Failure *failure)
{
    long fd = HOST_CALL(h->run->host, SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail(failure, fd == -ENOENT ? STATUS_NO_SUCH_FILE : STATUS_CANNOT_LOAD,
                    "cannot open %s: %s", path, strerror((int)-fd));
    struct stat status = {0};
    HOST_CALL(h->run->host, SYS_fstat, fd, &status);
    *file = (HostFile){(int)fd, (uint64_t)status.st_size, S_ISDIR(status.st_mode)};
    return true;
}

void host_file_close(Horizon *h, HostFile *file)
{
    HOST_CALL(h->run->host, SYS_close, file->fd);
    file->fd = -1;
}

bool host_file_read(Horizon *h, const HostFile *file, uint64_t offset, void *out, size_t size)
{
    return HOST_CALL(h->run->host, SYS_pread64, file->fd, out, size, offset) == (long)size;
}
