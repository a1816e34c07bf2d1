/* The calls that read or change names and metadata. None of the changes leaves the tree. */
#include "hle/host/sandbox/internal.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* For a call that starts with a folder and a path, given its AT_ flags. */
static int find(Sandbox *box, const long *arguments, long flags, Place *place)
{
    return tree_find(box, (int)arguments[0], pointer(arguments[1]),
                     (flags & AT_SYMLINK_NOFOLLOW ? 0 : LOOKUP_FOLLOW) |
                         (flags & AT_EMPTY_PATH ? LOOKUP_EMPTY : 0),
                     place);
}

long box_fstatat(Sandbox *box, const long *arguments)
{
    struct stat *status = pointer(arguments[2]), content;
    Place place;
    const int error = find(box, arguments, arguments[3], &place);
    if (error || !place.inode)
        return error ? error : RAW(fstat, place.file->looks_like ?: place.file->fd, status);
    box_note_access(box, place.inode, USE_LOOKS);
    *status = place.inode->status;
    if (place.inode->content >= 0 && fstat(place.inode->content, &content) == 0) {
        status->st_size = content.st_size;
        status->st_blocks = content.st_blocks;
    }
    return 0;
}

long box_fstat(Sandbox *box, const long *arguments)
{
    if (!file_at(box, arguments[0]))
        return -EBADF;
    return box_fstatat(box, HOST_ARGUMENTS(arguments[0], "", arguments[1], AT_EMPTY_PATH));
}

static struct statx_timestamp timestamp(struct timespec time)
{
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

long box_statx(Sandbox *box, const long *arguments)
{
    struct stat status = {0};
    const long error =
        box_fstatat(box, HOST_ARGUMENTS(arguments[0], arguments[1], &status, arguments[2]));
    *(struct statx *)pointer(arguments[4]) = (struct statx){
        .stx_mask = STATX_BASIC_STATS,
        .stx_blksize = status.st_blksize,
        .stx_nlink = status.st_nlink,
        .stx_uid = status.st_uid,
        .stx_gid = status.st_gid,
        .stx_mode = status.st_mode,
        .stx_ino = status.st_ino,
        .stx_size = status.st_size,
        .stx_blocks = status.st_blocks,
        .stx_atime = timestamp(status.st_atim),
        .stx_ctime = timestamp(status.st_ctim),
        .stx_mtime = timestamp(status.st_mtim),
        .stx_rdev_major = major(status.st_rdev),
        .stx_rdev_minor = minor(status.st_rdev),
        .stx_dev_major = major(status.st_dev),
        .stx_dev_minor = minor(status.st_dev),
    };
    return error;
}

long box_statfs(Sandbox *box, const long *arguments)
{
    Place place;
    const int error = tree_find(box, AT_FDCWD, pointer(arguments[0]), LOOKUP_FOLLOW, &place);
    const Inode *inode = place.inode;
    while (inode && !inode->host_path)
        inode = inode->parent;
    return error ? error : RAW(statfs, inode ? inode->host_path : "/", arguments[1]);
}

long box_faccessat2(Sandbox *box, const long *arguments)
{
    if (arguments[2] & ~(R_OK | W_OK | X_OK))
        return -EINVAL;
    Place place;
    const int error = find(box, arguments, arguments[3], &place);
    return error || !place.inode ? error : inode_allows(place.inode, (int)arguments[2]);
}

long box_faccessat(Sandbox *box, const long *arguments)
{
    return box_faccessat2(box, HOST_ARGUMENTS(arguments[0], arguments[1], arguments[2], 0));
}

long box_readlinkat(Sandbox *box, const long *arguments)
{
    char path[PATH_MAX] = "/dev/null";
    Place place;
    int error = find(box, arguments, AT_SYMLINK_NOFOLLOW, &place);
    if (error)
        return error;
    if (place.file && place.inode)
        error = tree_path(place.inode, path);
    else if (!place.file && !place.inode->target)
        error = -EINVAL;
    if (error || arguments[3] <= 0)
        return error ? error : -EINVAL;
    const char *target = place.file ? path : place.inode->target;
    const size_t length = strnlen(target, arguments[3]);
    memcpy(pointer(arguments[2]), target, length);
    return (long)length;
}

long box_getcwd(Sandbox *box, const long *arguments)
{
    char path[PATH_MAX];
    const Inode *current = box->file_system->current;
    const int error = current->status.st_nlink ? tree_path(current, path) : -ENOENT;
    if (error || strlen(path) >= (size_t)arguments[1])
        return error ? error : -ERANGE;
    return (long)strlen(memcpy(pointer(arguments[0]), path, strlen(path) + 1)) + 1;
}

static long enter(Sandbox *box, const long *arguments, long flags)
{
    Place place;
    const int error = find(box, arguments, flags, &place);
    if (error || !place.inode || !S_ISDIR(place.inode->status.st_mode))
        return error ? error : -ENOTDIR;
    const int refusal = inode_allows(place.inode, X_OK);
    if (!refusal)
        box->file_system->current = place.inode;
    return refusal;
}

long box_chdir(Sandbox *box, const long *arguments)
{
    return enter(box, HOST_ARGUMENTS(AT_FDCWD, arguments[0]), 0);
}

long box_fchdir(Sandbox *box, const long *arguments)
{
    return enter(box, HOST_ARGUMENTS(arguments[0], ""), AT_EMPTY_PATH);
}

long box_umask(Sandbox *box, const long *arguments)
{
    const mode_t earlier = box->file_system->umask;
    box->file_system->umask = arguments[0] & ACCESSPERMS;
    return earlier;
}

/* The last name of a path, itself: a link is not followed even where slashes come after it. */
static int find_name(Sandbox *box, const long *arguments, unsigned lookup, Place *place)
{
    const char *given = pointer(arguments[1]);
    char path[PATH_MAX];
    *place = (Place){0};
    if (!given)
        return -EFAULT;
    int length = snprintf(path, sizeof path, "%s", given);
    if (length >= PATH_MAX)
        return -ENAMETOOLONG;
    while (length > 1 && path[length - 1] == '/')
        path[--length] = '\0';
    return tree_find(box, (int)arguments[0], path, lookup, place);
}

/* Whether the guest may give the name, or take it away. "." and ".." are not its to change. */
static int may_change(const Place *place)
{
    return place->entry ? inode_allows(place->folder, W_OK) : -EBUSY;
}

static bool fits_path(mode_t type, long path)
{
    return S_ISDIR(type) || !ends_in_slash(pointer(path));
}

static int find_vacancy(Sandbox *box, const long *arguments, mode_t type, Place *place)
{
    const int error = find_name(box, arguments, LOOKUP_MISSING, place);
    if (error || place->inode || place->file)
        return error ? error : -EEXIST;
    return fits_path(type, arguments[1]) ? may_change(place) : -ENOENT;
}

static long make(Sandbox *box, const long *arguments, mode_t type)
{
    Place place;
    const int error = find_vacancy(box, arguments, type, &place);
    if (!error)
        tree_create(box, &place, type | (arguments[2] & ALLPERMS & ~box->file_system->umask));
    return error;
}

long box_mkdirat(Sandbox *box, const long *arguments)
{
    return make(box, arguments, S_IFDIR);
}

long box_mknodat(Sandbox *box, const long *arguments)
{
    if ((arguments[2] & S_IFMT) && !S_ISREG(arguments[2]))
        return box_refuse(box, "making a device or a named pipe", EPERM);
    return make(box, arguments, S_IFREG);
}

long box_symlinkat(Sandbox *box, const long *arguments)
{
    const char *target = pointer(arguments[0]);
    Place place;
    const int error = *target ? find_vacancy(box, arguments + 1, S_IFLNK, &place) : -ENOENT;
    if (error)
        return error;
    Inode *link = tree_create(box, &place, S_IFLNK | ACCESSPERMS);
    link->target = arena_string(box->arena, target);
    link->status.st_size = (off_t)strlen(target);
    return 0;
}

long box_linkat(Sandbox *box, const long *arguments)
{
    const long flags = arguments[4];
    if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    Place from, to;
    int error =
        find(box, arguments, flags | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW), &from);
    if (error || (error = find_vacancy(box, arguments + 2, S_IFREG, &to)))
        return error;
    if (!from.inode || S_ISDIR(from.inode->status.st_mode))
        return -EPERM;
    from.inode->status.st_nlink++;
    tree_link(box, &to, from.inode);
    return 0;
}

static int remove_name(Sandbox *box, const Place *place, bool as_folder)
{
    Inode *inode = place->inode;
    if (S_ISDIR(inode->status.st_mode) != as_folder)
        return as_folder ? -ENOTDIR : -EISDIR;
    const int error = as_folder ? tree_list(box, inode) : 0;
    if (error)
        return error;
    for (Entry *entry = RB_MIN(Entries, &inode->entries); entry;
         entry = RB_NEXT(Entries, &inode->entries, entry)) {
        if (entry->inode)
            return -ENOTEMPTY;
    }
    tree_link(box, place, NULL);
    inode->status.st_nlink = as_folder ? 0 : inode->status.st_nlink - 1;
    inode_collect(box, inode);
    return 0;
}

long box_unlinkat(Sandbox *box, const long *arguments)
{
    const bool as_folder = arguments[2] == AT_REMOVEDIR;
    Place place;
    int error = arguments[2] && !as_folder ? -EINVAL : find_name(box, arguments, 0, &place);
    if (error)
        return error;
    if (!place.entry && !place.file) /* "." or ".." */
        return !as_folder ? -EISDIR : place.inode == place.folder ? -EINVAL : -ENOTEMPTY;
    if ((error = may_change(&place)))
        return error;
    return fits_path(place.inode->status.st_mode, arguments[1])
               ? remove_name(box, &place, as_folder)
               : -ENOTDIR;
}

static bool is_within(const Inode *inode, const Inode *folder)
{
    while (inode && inode != folder)
        inode = inode->parent;
    return inode != NULL;
}

long box_renameat2(Sandbox *box, const long *arguments)
{
    const long flags = arguments[4];
    const bool exchanges = flags & RENAME_EXCHANGE;
    if (flags && flags != RENAME_EXCHANGE && flags != RENAME_NOREPLACE)
        return -EINVAL;
    Place from, to;
    int error = find_name(box, arguments, 0, &from);
    if (error || (error = find_name(box, arguments + 2, exchanges ? 0 : LOOKUP_MISSING, &to)) ||
        (error = may_change(&from)) || (error = may_change(&to)))
        return error;
    if (!fits_path(from.inode->status.st_mode, arguments[1]) ||
        !fits_path((exchanges ? to.inode : from.inode)->status.st_mode, arguments[3]))
        return -ENOTDIR;
    if (to.inode && (flags & RENAME_NOREPLACE))
        return -EEXIST;
    if (from.inode == to.inode)
        return 0;
    if (is_within(to.folder, from.inode) || (exchanges && is_within(from.folder, to.inode)))
        return -EINVAL;
    if (to.inode && !exchanges &&
        (error = remove_name(box, &to, S_ISDIR(from.inode->status.st_mode))))
        return error;
    tree_link(box, &from, exchanges ? to.inode : NULL);
    tree_link(box, &to, from.inode);
    return 0;
}

long box_renameat(Sandbox *box, const long *arguments)
{
    return box_renameat2(box,
                         HOST_ARGUMENTS(arguments[0], arguments[1], arguments[2], arguments[3], 0));
}

static long change_mode(Sandbox *box, const long *arguments, long flags)
{
    Place place;
    const int error = find(box, arguments, flags, &place);
    if (error || !place.inode)
        return error;
    place.inode->status.st_mode =
        (place.inode->status.st_mode & S_IFMT) | (arguments[2] & ALLPERMS);
    place.inode->mode_changed = true;
    return 0;
}

long box_fchmodat(Sandbox *box, const long *arguments)
{
    return change_mode(box, arguments, 0);
}

long box_fchmod(Sandbox *box, const long *arguments)
{
    return change_mode(box, HOST_ARGUMENTS(arguments[0], "", arguments[1]), AT_EMPTY_PATH);
}

long box_fchownat(Sandbox *box, const long *arguments)
{
    Place place;
    const int error = find(box, arguments, arguments[4], &place);
    if (!error && place.inode && (int)arguments[2] != -1)
        place.inode->status.st_uid = arguments[2];
    if (!error && place.inode && (int)arguments[3] != -1)
        place.inode->status.st_gid = arguments[3];
    return error;
}

long box_fchown(Sandbox *box, const long *arguments)
{
    return box_fchownat(
        box, HOST_ARGUMENTS(arguments[0], "", arguments[1], arguments[2], AT_EMPTY_PATH));
}

static bool is_time(struct timespec time)
{
    return (uint64_t)time.tv_nsec < SECOND_NS || time.tv_nsec == UTIME_NOW ||
           time.tv_nsec == UTIME_OMIT;
}

long box_utimensat(Sandbox *box, const long *arguments)
{
    const struct timespec *given = pointer(arguments[2]);
    if (given && !(is_time(given[0]) && is_time(given[1])))
        return -EINVAL;
    Place place;
    const int error = arguments[1]
                          ? find(box, arguments, arguments[3], &place)
                          : find(box, HOST_ARGUMENTS(arguments[0], ""), AT_EMPTY_PATH, &place);
    if (error || !place.inode)
        return error;
    struct timespec *times[] = {&place.inode->status.st_atim, &place.inode->status.st_mtim};
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        if (!given || given[i].tv_nsec == UTIME_NOW)
            *times[i] = timespec_of(host_realtime_ns(box->host));
        else if (given[i].tv_nsec != UTIME_OMIT)
            *times[i] = given[i];
    }
    return 0;
}
