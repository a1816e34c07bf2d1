#include "frontend/output/streamed_file.h"

#include "core/base/alloc.h"
#include "core/explain/diagnose/phrase.h"
#include "frontend/process/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAST_LIMIT = -1 /* in place of an errno */
};

static uint64_t size_limit = 16ULL << 30;
static void (*limit_reached)(void);

/* One name for each path, so that killed runs leave no more than one such file. */
static char *earlier_path(const OutputFile *output)
{
    return alloc_printf("%s.faultline-earlier", output->path);
}

bool streamed_file_open(OutputFile *output, Failure *failure)
{
    if (output->is_open)
        return true;
    char *earlier = earlier_path(output);
    /* One that cannot be moved, such as a container's mount, is emptied where it is. */
    output->has_earlier = rename(output->path, earlier) == 0;
    const bool opened = output_keep_open(
        output, output_create(output, output->path, O_TRUNC | O_APPEND, earlier), failure);
    free(earlier);
    if (!opened)
        streamed_file_cancel(output);
    return opened;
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

/* Whether there was one, and it is back. */
static bool settle_earlier(OutputFile *output, bool restore)
{
    if (!output->has_earlier)
        return false;
    output->has_earlier = false;
    char *earlier = earlier_path(output);
    const bool done = (restore ? rename(earlier, output->path) : unlink(earlier)) == 0;
    free(earlier);
    return restore && done;
}

bool streamed_file_end(OutputFile *output, int error, Failure *failure)
{
    if (settle_earlier(output, error && error != PAST_LIMIT))
        return fail(failure, STATUS_OWN_FAILURE, "cannot write %s: %s; it is left as it was",
                    output->path, strerror(error));
    if (error == PAST_LIMIT)
        return fail(failure, STATUS_OWN_FAILURE,
                    "%s ends early, as it would pass %s; --max-file-size allows more", output->path,
                    phrase_bytes(size_limit).text);
    return !error || output_failed(output, error, failure);
}

void streamed_file_cancel(OutputFile *output)
{
    settle_earlier(output, true);
}
