/* Shows the frontend each file that the run opens, so that no output replaces one of them. */
#include "hle/host/internal.h"

#include "core/base/alloc.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static OpenWatcher *watcher;

void host_watch_opens(OpenWatcher *new_watcher)
{
    watcher = new_watcher;
}

long opens_note(long fd, const long arguments[6])
{
    const int flags = (int)arguments[2];
    if (!watcher || fd < 0 || flags & (O_PATH | O_DIRECTORY) || !watcher((int)fd, flags))
        return fd;
    close((int)fd);
    fd = host_system_call(SYS_openat, arguments);
    if (fd >= 0)
        (void)watcher((int)fd, flags);
    return fd;
}

static void pretend_to_read(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    const long fd =
        host_raw_call(SYS_openat, HOST_ARGUMENTS(AT_FDCWD, path, O_RDONLY | O_NONBLOCK));
    if (fd >= 0)
        close((int)fd);
}

void host_note_arguments(char *const *arguments)
{
    for (; watcher && *arguments; arguments++) {
        pretend_to_read(*arguments);
        /* This is for `dd if=FILE`, and for the shell command that system() and popen() pass. */
        char *words = alloc_string(*arguments);
        for (char *rest = words, *word; (word = strsep(&rest, " \t\n=<>|&;()'\""));)
            pretend_to_read(word);
        free(words);
    }
}
