/*
 * Translates paths. A guest's path is the host's, unless the sysroot has that file or it names the
 * process itself.
 */
#include "hle/linux/base/ids.h"
#include "hle/linux/files/files.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_LINKS = 40
};

/* A sysroot has empty folders of these names, which must not hide the real ones. */
static const char *const host_folders[] = {"/proc", "/dev",  "/sys",     "/tmp",
                                           "/run",  "/home", "/var/tmp", "/root"};

/* What follows `folder` and its slash in `path`, or NULL. */
static const char *within(const char *path, const char *folder)
{
    const size_t length = strlen(folder);
    if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + (path[length] == '/');
}

static const char *after_number(const char *path, long *number)
{
    char *end;
    if (!isdigit((unsigned char)*path))
        return NULL;
    *number = strtol(path, &end, 10);
    return within(end, "");
}

const char *path_in_own_proc(const Process *process, const char *path, int *tid)
{
    const char *name = within(path, "/proc"), *rest;
    long id = 0;
    *tid = 0;
    if (!name)
        return NULL;
    if ((rest = within(name, "thread-self"))) {
        *tid = process->running ? process->running->tid : 0;
        return rest;
    }
    if (!(rest = within(name, "self")) && (!(rest = after_number(name, &id)) ||
                                           (id != process->host_pid && id != process_id(process))))
        return NULL;
    const char *of_thread = within(rest, "task");
    if (of_thread && (of_thread = after_number(of_thread, &id)) &&
        (id == process->host_pid || thread_with_id(process, id))) {
        *tid = id;
        return of_thread;
    }
    return rest;
}

static bool rewrite_own_proc(Process *process, char *path, PathUse use)
{
    int tid;
    long fd;
    const char *rest = path_in_own_proc(process, path, &tid);
    const char *in_descriptors = rest ? within(rest, "fd") : within(path, "/dev/fd");
    char rewritten[PATH_MAX];
    if (!in_descriptors && rest)
        in_descriptors = within(rest, "fdinfo");
    if (in_descriptors && after_number(in_descriptors, &fd) && host_descriptor_is_hidden(fd))
        snprintf(rewritten, sizeof rewritten, "/proc/self/fd/closed");
    else if (rest && strcmp(rest, "exe") == 0 && !(use & PATH_NO_FOLLOW))
        snprintf(rewritten, sizeof rewritten, "%s", process->executable);
    else if (rest && (*rest || tid || process->seeded_pid))
        snprintf(rewritten, sizeof rewritten, "/proc/self%s%s", *rest || tid ? "/" : "", rest);
    else
        return false;
    memcpy(path, rewritten, strlen(rewritten) + 1);
    return true;
}

static bool may_be_in_sysroot(const Process *process, const char *path)
{
    if (!process->sysroot || path[0] != '/' || !path[strspn(path, "/.")])
        return false;
    if (process->sysroot_only_has_libraries)
        return strncmp(path, "/lib", strlen("/lib")) == 0;
    for (size_t i = 0; i < COUNT_OF(host_folders); i++) {
        const char *rest = within(path, host_folders[i]);
        if (rest && !*rest)
            return false;
    }
    return true;
}

/* A link to an absolute path, as musl's loader often is, means that path in the sysroot. */
static void follow_links(Process *process, char *path)
{
    for (unsigned i = 0; i < MAX_LINKS; i++) {
        char target[PATH_MAX], next[PATH_MAX];
        struct stat status;
        const long length =
            HOST_CALL(process->host, SYS_readlinkat, AT_FDCWD, path, target, sizeof target - 1);
        if (length <= 0)
            return;
        target[length] = '\0';
        const bool absolute = target[0] == '/';
        const int folder = absolute ? (int)strlen(process->sysroot) : strrchr(path, '/') + 1 - path;
        if (snprintf(next, sizeof next, "%.*s%s", folder, path, target) >= PATH_MAX)
            return;
        if (HOST_CALL(process->host, SYS_newfstatat, AT_FDCWD, next, &status,
                      AT_SYMLINK_NOFOLLOW) != 0)
            return;
        memcpy(path, next, strlen(next) + 1);
    }
}

void path_to_host(Process *process, char *path, PathUse use)
{
    char inside[PATH_MAX];
    struct stat status;
    if (path[0] != '/' || (process->executable && rewrite_own_proc(process, path, use)) ||
        (use & PATH_ON_HOST) || !may_be_in_sysroot(process, path) ||
        snprintf(inside, sizeof inside, "%s%s", process->sysroot, path) >= PATH_MAX ||
        HOST_CALL(process->host, SYS_newfstatat, AT_FDCWD, inside, &status, AT_SYMLINK_NOFOLLOW) !=
            0)
        return;
    if (S_ISLNK(status.st_mode) && use == PATH_FOLLOW)
        follow_links(process, inside);
    memcpy(path, inside, strlen(inside) + 1);
}

const char *path_followed(Call *call, unsigned index)
{
    const char *path = call->data[index], *sysroot = call->process->sysroot;
    if (strcmp(path, "/proc/self/exe") == 0)
        return call->process->executable;
    if (!sysroot || !within(path, sysroot))
        return path;
    char *followed = memcpy(call_scratch(call, PATH_MAX), path, strlen(path) + 1);
    follow_links(call->process, followed);
    return followed;
}
