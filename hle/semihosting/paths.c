/* Works out where a path leads, and whether the program may go there. */
#include "hle/semihosting/paths.h"

#include "core/base/containers.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_LINKS = 40 /* as in Linux */
};

/* Neither has a link, a dot or a slash at its end, so the root is the empty string. */
static bool is_within(const char *path, const char *folder)
{
    const size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

/*
 * Adds each name of `path` to `place`, following links. This is not left to realpath, since the
 * file need not exist, and a throwaway run has files that the host does not.
 */
static bool walk(Host *host, char place[PATH_MAX], const char *path, bool follows_last_link,
                 unsigned *links_left)
{
    if (path[0] == '/')
        place[0] = '\0';
    while (*(path += strspn(path, "/"))) {
        const char *name = path;
        const size_t length = strcspn(name, "/"), before = strlen(place);
        path += length;
        if (length <= 2 && strncmp(name, "..", length) == 0) {
            if (length == 2 && before)
                *strrchr(place, '/') = '\0';
            continue;
        }
        if (before + 1 + length >= PATH_MAX)
            return false;
        (void)snprintf(place + before, PATH_MAX - before, "/%.*s", (int)length, name);
        /* faultline's own memory and descriptors are there. */
        if (is_within(place, "/proc"))
            return false;
        if (!*path && !follows_last_link)
            break;
        char target[PATH_MAX] = {0};
        if (HOST_CALL(host, SYS_readlinkat, AT_FDCWD, place, target, sizeof target - 1) <= 0)
            continue;
        place[before] = '\0';
        if (!(*links_left)-- || !walk(host, place, target, true, links_left))
            return false;
    }
    return true;
}

static bool resolve(Host *host, const char *path, bool follows_last_link, char place[PATH_MAX])
{
    unsigned links_left = MAX_LINKS;
    if (HOST_CALL(host, SYS_getcwd, place, PATH_MAX) < 0 || place[0] != '/')
        return false;
    if (!place[1])
        place[0] = '\0';
    return walk(host, place, path, follows_last_link, &links_left);
}

static bool is_allowed_by(Host *host, const char *place, const char *allowed)
{
    char folder[PATH_MAX];
    return allowed && resolve(host, allowed, true, folder) && is_within(place, folder);
}

bool semihost_may_use(Semihost *semihost, const char *path, bool follows_last_link)
{
    const RunOptions *options = semihost->run->options;
    const char **folders = options->semihosting_options.folders;
    Host *host = semihost->host;
    char place[PATH_MAX];
    if (resolve(host, path, follows_last_link, place)) {
        bool allowed = is_allowed_by(host, place, ".") ||
                       is_allowed_by(host, place, options->sandbox.input_path);
        for (size_t i = 0; !allowed && i < arrlenu(folders); i++)
            allowed = is_allowed_by(host, place, folders[i]);
        if (allowed)
            return true;
    }
    semihost_refuse(semihost, EACCES, "`--allow-folder DIR` lets the program use the files in DIR",
                    "%s was refused: %s does not lead to a place below the current folder",
                    semihost->request.operation->name, path);
    return false;
}
