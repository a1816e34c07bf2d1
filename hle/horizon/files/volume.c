/* Looks up, creates, moves and removes the nodes of a volume's tree. */
#include "hle/horizon/files/volume_internal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    MAX_DEPTH = 128,
    MAX_LINKS = 16,
    MAX_CHILDREN = 65536,
    MEMORY_LIMIT = 1 << 30, /* for all volumes together */
    NODE_COST = 512,
};

Volume *volume_in_memory(Horizon *h)
{
    STATE(h, volumes);
    Volume *volume = ARENA_NEW(h->arena, Volume);
    *volume = (Volume){.horizon = h, .fd = -1};
    volume->root = (Node){.volume = volume, .name = "", .kind = NODE_FOLDER, .listed = true};
    return volume;
}

Volume *volume_on_host(Horizon *h, int folder_fd, bool trusted)
{
    Volume *volume = volume_in_memory(h);
    volume->fd = folder_fd;
    volume->trusted = trusted;
    volume->root.listed = false;
    SLIST_INSERT_HEAD(&h->volumes->on_host, volume, link);
    return volume;
}

void volumes_destroy(Horizon *h)
{
    const Volumes *volumes = STATE(h, volumes);
    const Node *file;
    const Volume *volume;
    LIST_FOREACH (file, &volumes->open_files, open_link)
        CALL(file->volume, SYS_close, file->fd);
    SLIST_FOREACH (volume, &volumes->on_host, link)
        CALL(volume, SYS_close, volume->fd);
}

bool volume_charge(const Volume *volume, int64_t bytes)
{
    uint64_t *used = &volume->horizon->volumes->memory_used;
    if (bytes > 0 && *used + (uint64_t)bytes > MEMORY_LIMIT)
        return false;
    *used += (uint64_t)bytes;
    return true;
}

void node_touch(Node *node)
{
    node->modified = (int64_t)(host_realtime_ns(node->volume->horizon->run->host) / SECOND_NS);
}

/* The host's side. It is only ever given one name at a time, and never follows a link. */

int node_open_on_host(const Node *node, int flags)
{
    const Volume *volume = node->volume;
    flags |= O_CLOEXEC | O_NONBLOCK | (volume->trusted ? 0 : O_NOFOLLOW);
    if (node == &volume->root)
        return (int)CALL(volume, SYS_openat, volume->fd, ".", flags);
    int folder = node->parent ? node_open_on_host(node->parent, O_RDONLY | O_DIRECTORY) : -ENOENT;
    if (folder < 0)
        return folder;
    int fd = (int)CALL(volume, SYS_openat, folder, node->name, flags, 0666);
    CALL(volume, SYS_close, folder);
    return fd;
}

/* For a call that takes a folder, a name and one more argument. */
static int call_in_folder(const Node *folder, long number, const char *name, long argument)
{
    if (!is_on_host(folder))
        return 0;
    int fd = node_open_on_host(folder, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;
    int result = (int)CALL(folder->volume, number, fd, name, argument, 0666);
    CALL(folder->volume, SYS_close, fd);
    return result;
}

static int rename_on_host(const Node *node, const Node *folder, const char *name)
{
    if (!is_on_host(node))
        return 0;
    int from = node_open_on_host(node->parent, O_RDONLY | O_DIRECTORY);
    if (from < 0)
        return from;
    int to = node_open_on_host(folder, O_RDONLY | O_DIRECTORY);
    int result = to < 0 ? to : (int)CALL(node->volume, SYS_renameat, from, node->name, to, name);
    CALL(node->volume, SYS_close, from);
    if (to >= 0)
        CALL(node->volume, SYS_close, to);
    return result;
}

/* The tree. */

static int compare_names(const char *a, const char *b)
{
    int order = strcasecmp(a, b);
    return order ? order : strcmp(a, b);
}

static int by_name(const void *a, const void *b)
{
    return compare_names((*(Node *const *)a)->name, (*(Node *const *)b)->name);
}

static size_t position_of(const Node *folder, const char *name)
{
    size_t low = 0;
    for (size_t high = folder->child_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_names(folder->children[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A host folder may hold names that differ only in case. The exact one comes first. */
static Node *child_named(const Node *folder, const char *name)
{
    size_t at = position_of(folder, name);
    if (at < folder->child_count && strcasecmp(folder->children[at]->name, name) == 0)
        return folder->children[at];
    return at > 0 && strcasecmp(folder->children[at - 1]->name, name) == 0
               ? folder->children[at - 1]
               : NULL;
}

Node *node_child_after(const Node *folder, const char *name)
{
    size_t at = name ? position_of(folder, name) : 0;
    if (name && at < folder->child_count && strcmp(folder->children[at]->name, name) == 0)
        at++;
    return at < folder->child_count ? folder->children[at] : NULL;
}

static Node *node_new(Node *folder, const char *name, NodeKind kind)
{
    Arena *arena = folder->volume->horizon->arena;
    Node *node = ARENA_NEW(arena, Node);
    *node = (Node){.volume = folder->volume,
                   .parent = folder,
                   .name = arena_string(arena, name),
                   .kind = kind,
                   .fd = -1};
    return node;
}

void node_free(Node *node)
{
    Arena *arena = node->volume->horizon->arena;
    volume_charge(node->volume, -(int64_t)(node->capacity + NODE_COST));
    arena_free(arena, node->name);
    arena_free(arena, node->data);
    arena_free(arena, node->children);
    arena_free(arena, node);
}

static void attach(Node *folder, Node *node)
{
    size_t at = position_of(folder, node->name);
    (void)ARENA_APPEND(folder->volume->horizon->arena, folder->children, folder->child_count);
    memmove(&folder->children[at + 1], &folder->children[at],
            (folder->child_count - 1 - at) * sizeof(Node *));
    folder->children[at] = node;
    node->parent = folder;
}

static void detach(Node *node)
{
    Node *folder = node->parent;
    size_t at = position_of(folder, node->name);
    memmove(&folder->children[at], &folder->children[at + 1],
            (--folder->child_count - at) * sizeof(Node *));
    node->parent = NULL;
}

/* Devices, pipes and sockets stay unseen. */
static void add_host_entry(Node *folder, int fd, const char *name)
{
    const Volume *volume = folder->volume;
    struct stat status;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        CALL(volume, SYS_newfstatat, fd, name, &status, volume->trusted ? 0 : AT_SYMLINK_NOFOLLOW))
        return;
    char target[PATH_MAX];
    long length = S_ISLNK(status.st_mode)
                      ? CALL(volume, SYS_readlinkat, fd, name, target, sizeof target - 1)
                      : 0;
    if (length <= 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return;
    Node *node = node_new(folder, name,
                          length > 0                ? NODE_LINK
                          : S_ISDIR(status.st_mode) ? NODE_FOLDER
                                                    : NODE_FILE);
    node->size = node->kind == NODE_FILE ? (uint64_t)status.st_size : 0;
    node->modified = status.st_mtime;
    if (length > 0) {
        target[length] = '\0';
        node->data = (uint8_t *)arena_string(volume->horizon->arena, target);
    }
    volume->horizon->volumes->memory_used += NODE_COST;
    *ARENA_APPEND(volume->horizon->arena, folder->children, folder->child_count) = node;
}

int node_list(Node *folder)
{
    if (folder->kind != NODE_FOLDER)
        return -ENOTDIR;
    if (folder->listed)
        return 0;
    int fd = node_open_on_host(folder, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;
    _Alignas(struct dirent64) char entries[8192];
    for (long size;
         (size = CALL(folder->volume, SYS_getdents64, fd, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen)
            add_host_entry(folder, fd, entries + at + offsetof(struct dirent64, d_name));
    }
    CALL(folder->volume, SYS_close, fd);
    if (folder->child_count)
        qsort(folder->children, folder->child_count, sizeof(Node *), by_name);
    folder->listed = true;
    return 0;
}

/* Paths. */

static int follow(Node **node, unsigned *links);

/* Goes from `node` along the first `length` bytes of `path`. */
static int walk(Node **node, const char *path, size_t length, unsigned *links)
{
    for (const char *end = path + length; path < end; path++) {
        char name[NAME_MAX + 1];
        size_t size = min_u64(strcspn(path, "/"), (size_t)(end - path));
        if (size > NAME_MAX)
            return -ENAMETOOLONG;
        (void)snprintf(name, sizeof name, "%.*s", (int)size, path);
        path += size;
        if (size == 0 || strcmp(name, ".") == 0)
            continue;
        int error = follow(node, links);
        if (error || (error = node_list(*node)))
            return error;
        bool up = strcmp(name, "..") == 0;
        *node = up ? (*node)->parent : child_named(*node, name);
        if (!*node)
            return up ? -EINVAL : -ENOENT;
    }
    return 0;
}

static int follow(Node **node, unsigned *links)
{
    while ((*node)->kind == NODE_LINK) {
        const char *target = (const char *)(*node)->data;
        *node = (*node)->parent;
        if (++*links > MAX_LINKS || target[0] == '/' || walk(node, target, strlen(target), links))
            return -ENOENT;
    }
    return 0;
}

int node_resolve(Node *node, Node **target)
{
    *target = node;
    return follow(target, &(unsigned){0});
}

int volume_find_entry(Volume *volume, const char *path, Node **node)
{
    *node = &volume->root;
    return walk(node, path, strlen(path), &(unsigned){0});
}

int volume_find(Volume *volume, const char *path, Node **node)
{
    int error = volume_find_entry(volume, path, node);
    return error ? error : node_resolve(*node, node);
}

static unsigned depth_of(const Node *node)
{
    return node->parent ? 1 + depth_of(node->parent) : 0;
}

bool volume_allows_in_name(char c)
{
    return (unsigned char)c >= ' ' && !strchr("\"*:<>?\\|", c);
}

void volume_imply_folder(Volume *volume, const char *name)
{
    if (node_list(&volume->root) || child_named(&volume->root, name) ||
        !volume_charge(volume, NODE_COST))
        return;
    Node *node = node_new(&volume->root, name, NODE_FOLDER);
    node->listed = node->implied = true;
    node_touch(node);
    attach(&volume->root, node);
}

/* Call before the host is asked to change the node or what it holds. */
static int create_on_host(Node *node)
{
    int error = node->implied ? call_in_folder(node->parent, SYS_mkdirat, node->name, 0777) : 0;
    node->implied = error && error != -EEXIST;
    return node->implied ? error : 0;
}

/* Finds the folder in which `path` could come to be. `name` has room for NAME_MAX. */
static int find_vacancy(Volume *volume, const char *path, const Node *mover, Node **folder,
                        char *name)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    if (end - start > NAME_MAX)
        return -ENAMETOOLONG;
    (void)snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - start), path + start);
    *folder = &volume->root;
    int error = walk(folder, path, start, &(unsigned){0});
    if (error || (error = node_resolve(*folder, folder)) || (error = node_list(*folder)))
        return error;
    const Node *present = child_named(*folder, name);
    if (!name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        (present && present != mover))
        return -EEXIST;
    for (const char *c = name; *c; c++) {
        if (!volume_allows_in_name(*c))
            return -EINVAL;
    }
    if (depth_of(*folder) >= MAX_DEPTH)
        return -ENAMETOOLONG;
    return (*folder)->child_count < MAX_CHILDREN ? create_on_host(*folder) : -ENOSPC;
}

int volume_create(Volume *volume, const char *path, NodeKind kind, Node **node)
{
    char name[NAME_MAX + 1];
    Node *folder;
    int error = find_vacancy(volume, path, NULL, &folder, name);
    if (error)
        return error;
    if (!volume_charge(volume, NODE_COST))
        return -ENOSPC;
    int result = kind == NODE_FOLDER
                     ? call_in_folder(folder, SYS_mkdirat, name, 0777)
                     : call_in_folder(folder, SYS_openat, name, O_WRONLY | O_CREAT | O_EXCL);
    if (result < 0) {
        volume_charge(volume, -NODE_COST);
        return result;
    }
    if (kind == NODE_FILE && is_on_host(folder))
        CALL(volume, SYS_close, result);
    *node = node_new(folder, name, kind);
    (*node)->listed = true;
    node_touch(*node);
    attach(folder, *node);
    return 0;
}

static unsigned height_of(const Node *node)
{
    unsigned height = 0;
    for (size_t i = 0; i < node->child_count; i++)
        height = max_u64(height, 1 + height_of(node->children[i]));
    return height;
}

int node_move(Node *node, const char *path)
{
    char name[NAME_MAX + 1];
    Node *folder;
    int error = find_vacancy(node->volume, path, node, &folder, name);
    if (error)
        return error;
    for (const Node *above = folder; above; above = above->parent) {
        if (above == node)
            return -EINVAL;
    }
    if (depth_of(folder) + height_of(node) >= MAX_DEPTH)
        return -ENAMETOOLONG;
    if ((error = create_on_host(node)) || (error = rename_on_host(node, folder, name)))
        return error;
    detach(node);
    arena_free(node->volume->horizon->arena, node->name);
    node->name = arena_string(node->volume->horizon->arena, name);
    attach(folder, node);
    return 0;
}

int node_remove(Node *node)
{
    bool is_folder = node->kind == NODE_FOLDER;
    if (!node->parent)
        return -EINVAL;
    int error = is_folder ? node_list(node) : 0;
    if (error || node->child_count > 0)
        return error ? error : -ENOTEMPTY;
    if (!node->implied)
        error =
            call_in_folder(node->parent, SYS_unlinkat, node->name, is_folder ? AT_REMOVEDIR : 0);
    if (error)
        return error;
    detach(node);
    if (node->opens == 0)
        node_free(node);
    return 0;
}

int node_empty(Node *folder)
{
    int error = node_list(folder);
    while (!error && folder->child_count > 0) {
        Node *child = folder->children[folder->child_count - 1];
        error = child->kind == NODE_FOLDER ? node_empty(child) : 0;
        if (!error)
            error = node_remove(child);
    }
    return error;
}
