/* The guest's view of the file system: the host's, looked up once a name, with its own on top. */
#include "hle/host/sandbox/internal.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40,
    EMPTY_FOLDER_LINKS = 2,
    MADE_DEVICE = 0xfa17,
    MADE_BLOCK_SIZE = 4096,
};

static int compare_entries(const Entry *a, const Entry *b)
{
    return strcmp(a->name, b->name);
}

RB_GENERATE(Entries, Entry, link, compare_entries)

static Inode *inode_on_host(Sandbox *box, const char *path, int *error)
{
    struct stat status;
    char target[PATH_MAX];
    if ((*error = (int)RAW(newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW)))
        return NULL;
    Inode *inode = ARENA_NEW(box->arena, Inode);
    *inode = (Inode){.status = status, .host_path = arena_string(box->arena, path), .content = -1};
    if (S_ISLNK(status.st_mode)) {
        const long length = RAW(readlinkat, AT_FDCWD, path, target, sizeof target - 1);
        target[length > 0 ? length : 0] = '\0';
        inode->target = arena_string(box->arena, target);
    }
    return inode;
}

static void put_entry(Inode *folder, Entry *entry, Inode *inode)
{
    entry->inode = inode;
    if (inode) {
        inode->parent = folder;
        inode->name = entry->name;
    }
}

static bool is_folder(const Inode *inode)
{
    return inode && S_ISDIR(inode->status.st_mode);
}

void tree_link(Sandbox *box, const Place *place, Inode *inode)
{
    /* Each subfolder's ".." is a link, on the file systems that count them at all. */
    struct stat *folder = &place->folder->status;
    if (folder->st_nlink >= EMPTY_FOLDER_LINKS)
        folder->st_nlink =
            max_u64(folder->st_nlink + is_folder(inode) - is_folder(place->entry->inode),
                    EMPTY_FOLDER_LINKS);
    inode_touch(box, place->folder);
    put_entry(place->folder, place->entry, inode);
}

static int look_up(Sandbox *box, Inode *folder, const char *name, Entry **entry)
{
    if ((*entry = RB_FIND(Entries, &folder->entries, &(Entry){.name = name})))
        return 0;
    Inode *inode = NULL;
    if (!folder->listed) {
        char path[PATH_MAX];
        int error = -ENAMETOOLONG;
        if (snprintf(path, sizeof path, "%s/%s", folder->host_path[1] ? folder->host_path : "",
                     name) < PATH_MAX)
            inode = inode_on_host(box, path, &error);
        if (error && error != -ENOENT)
            return error;
    }
    *entry = ARENA_NEW(box->arena, Entry);
    (*entry)->name = arena_string(box->arena, name);
    RB_INSERT(Entries, &folder->entries, *entry);
    put_entry(folder, *entry, inode);
    return 0;
}

int tree_list(Sandbox *box, Inode *folder)
{
    if (folder->listed)
        return 0;
    DIR *listing = opendir(folder->host_path);
    if (!listing)
        return -errno;
    Entry *entry;
    for (const struct dirent *next; (next = readdir(listing));) {
        if (strcmp(next->d_name, ".") != 0 && strcmp(next->d_name, "..") != 0)
            look_up(box, folder, next->d_name, &entry);
    }
    closedir(listing);
    folder->listed = true;
    return 0;
}

/* Whether it is /proc/self/fd, which must show the guest's descriptors and not ours. */
static bool holds_descriptors(const Inode *folder)
{
    return folder->host_path && strcmp(folder->name, "fd") == 0 &&
           strncmp(folder->host_path, "/proc/", strlen("/proc/")) == 0;
}

static int step(Sandbox *box, const char *name, Place *place)
{
    Inode *folder = place->inode;
    if (!folder || !S_ISDIR(folder->status.st_mode))
        return folder || place->file ? -ENOTDIR : -ENOENT;
    *place = (Place){.folder = folder};
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
        place->inode = name[1] && folder->parent ? folder->parent : folder;
        return 0;
    }
    if (holds_descriptors(folder)) {
        char *end;
        place->file = file_at(box, strtol(name, &end, 10));
        place->inode = place->file ? place->file->inode : NULL;
        return place->file && !*end ? 0 : -ENOENT;
    }
    const int error = look_up(box, folder, name, &place->entry);
    place->inode = error ? NULL : place->entry->inode;
    return error;
}

static int walk(Sandbox *box, const char *path, bool follow, unsigned *links, Place *place)
{
    if (*path == '/')
        *place = (Place){.inode = box->file_system->root};
    while (*(path += strspn(path, "/"))) {
        char name[NAME_MAX + 1] = {0};
        const size_t length = strcspn(path, "/");
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        memcpy(name, path, length);
        path += length;
        int error = step(box, name, place);
        if (!error && place->inode && place->inode->target && (follow || *path)) {
            const char *target = place->inode->target;
            *place = (Place){.inode = place->folder};
            error = ++*links > MAX_LINKS ? -ELOOP : *target ? 0 : -ENOENT;
            error = error ? error : walk(box, target, true, links, place);
        }
        if (!error && *path && place->inode && !S_ISDIR(place->inode->status.st_mode))
            error = -ENOTDIR;
        if (error)
            return error;
    }
    return 0;
}

int tree_find(Sandbox *box, int from, const char *path, unsigned lookup, Place *place)
{
    *place = (Place){.inode = box->file_system->current};
    if (!path)
        return -EFAULT;
    if (!*path && !(lookup & LOOKUP_EMPTY))
        return -ENOENT;
    if (*path != '/' && from != AT_FDCWD) {
        if (!(place->file = file_at(box, from)))
            return -EBADF;
        place->inode = place->file->inode;
    }
    const int error = walk(box, path, lookup & LOOKUP_FOLLOW, &(unsigned){0}, place);
    if (error || place->inode || place->file)
        return error;
    return (lookup & LOOKUP_MISSING) && place->entry && place->folder->status.st_nlink ? 0
                                                                                       : -ENOENT;
}

int tree_make_way(Sandbox *box, const char *path, Place *place)
{
    char above[PATH_MAX];
    for (const char *end = strchr(path + 1, '/'); end; end = strchr(end + 1, '/')) {
        snprintf(above, sizeof above, "%.*s", (int)(end - path), path);
        if (!tree_find(box, AT_FDCWD, above, LOOKUP_FOLLOW | LOOKUP_MISSING, place) &&
            !place->inode && place->entry)
            tree_create(box, place, S_IFDIR | 0755);
    }
    const int error = tree_find(box, AT_FDCWD, path, LOOKUP_MISSING, place);
    if (!error && (!place->entry || is_folder(place->inode)))
        return -EISDIR;
    return error;
}

Inode *tree_create(Sandbox *box, const Place *place, mode_t mode)
{
    const struct timespec time = timespec_of(host_realtime_ns(box->host));
    Inode *inode = ARENA_NEW(box->arena, Inode);
    *inode = (Inode){.name = "", .content = -1, .listed = true};
    inode->status = (struct stat){
        .st_dev = MADE_DEVICE,
        .st_ino = ++box->file_system->inodes_made,
        .st_mode = mode,
        .st_nlink = (place->entry != NULL) + S_ISDIR(mode),
        .st_uid = geteuid(),
        .st_gid = getegid(),
        .st_blksize = MADE_BLOCK_SIZE,
        .st_atim = time,
        .st_mtim = time,
        .st_ctim = time,
    };
    if (place->entry)
        tree_link(box, place, inode);
    return inode;
}

int tree_path(const Inode *inode, char *path)
{
    size_t length = 0;
    for (const Inode *part = inode; part->parent && length < PATH_MAX; part = part->parent)
        length += strlen(part->name) + 1;
    if (length >= PATH_MAX)
        return -ENAMETOOLONG;
    memcpy(path, "/", 2);
    path[length ? length : 1] = '\0';
    for (; inode->parent; inode = inode->parent) {
        const size_t size = strlen(inode->name);
        length -= size + 1;
        path[length] = '/';
        memcpy(path + length + 1, inode->name, size); // NOLINT(bugprone-not-null-terminated-result)
    }
    return 0;
}

void inode_touch(Sandbox *box, Inode *inode)
{
    inode->status.st_mtim = inode->status.st_ctim = timespec_of(host_realtime_ns(box->host));
}

int inode_allows(const Inode *inode, int access)
{
    const mode_t mode = inode->status.st_mode;
    if (inode->host_path && !inode->mode_changed && !inode->target)
        return (int)RAW(faccessat, AT_FDCWD, inode->host_path, access);
    int allowed = (int)((mode & S_IRWXU) >> 6);
    if (geteuid() == 0)
        allowed = R_OK | W_OK | (S_ISDIR(mode) || (mode & 0111) ? X_OK : 0);
    return access & ~allowed ? -EACCES : 0;
}

void inode_collect(Sandbox *box, Inode *inode)
{
    if (inode->content < 0 || inode->opens || inode->status.st_nlink)
        return;
    box_release(box, inode->content);
    inode->content = -1;
    LIST_REMOVE(inode, with_content);
}

void tree_start(Sandbox *box)
{
    FileSystem *file_system = box->file_system;
    char current[PATH_MAX];
    Place place = {0};
    file_system->root = inode_on_host(box, "/", &(int){0});
    file_system->root->name = "";
    const bool found = getcwd(current, sizeof current) &&
                       tree_find(box, AT_FDCWD, current, LOOKUP_FOLLOW, &place) == 0;
    file_system->current = found ? place.inode : tree_create(box, &(Place){0}, S_IFDIR | 0755);
}
