/* The guest's descriptors, and opening what they lead to. */
#include "hle/host/sandbox/internal.h"

#include <dirent.h>
#include <linux/close_range.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define KEPT_FLAGS (O_ACCMODE | O_APPEND | O_NONBLOCK)
/* All that O_PATH does not ignore. */
#define PATH_FLAGS (O_PATH | O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW)

OpenFile *file_at(const Sandbox *box, long fd)
{
    return (size_t)fd < box->file_system->slot_count ? box->file_system->slots[fd].file : NULL;
}

static void drop(Sandbox *box, OpenFile *file)
{
    if (--file->users > 0)
        return;
    box_release(box, file->fd);
    if (file->inode) {
        file->inode->opens--;
        inode_collect(box, file->inode);
    }
    arena_free(box->arena, file->listing);
    arena_free(box->arena, file);
}

static long put_at(Sandbox *box, long fd, OpenFile *file, bool close_on_exec)
{
    FileSystem *file_system = box->file_system;
    if ((size_t)fd >= file_system->slot_count) {
        file_system->slot_count = fd + 1;
        file_system->slots =
            arena_resize(box->arena, file_system->slots, file_system->slot_count * sizeof(Slot));
    }
    OpenFile *earlier = file_system->slots[fd].file;
    file_system->slots[fd] = (Slot){file, close_on_exec};
    if (file)
        file->users++;
    if (earlier) {
        file_locks_release(box, earlier, earlier->users == 1);
        drop(box, earlier);
    }
    return fd;
}

static long put_from(Sandbox *box, long fd, OpenFile *file, bool close_on_exec)
{
    while (file_at(box, fd))
        fd++;
    return fd < MAX_DESCRIPTORS ? put_at(box, fd, file, close_on_exec) : -EMFILE;
}

long file_install(Sandbox *box, long fd, FileKind kind, Inode *inode, bool close_on_exec)
{
    if (fd < 0)
        return fd;
    OpenFile *file = ARENA_NEW(box->arena, OpenFile);
    *file = (OpenFile){.kind = kind, .fd = box_hold(box, fd), .users = 1, .inode = inode};
    if (inode)
        inode->opens++;
    const long result = put_from(box, 0, file, close_on_exec);
    drop(box, file);
    return result;
}

/* With a position of its own. */
static long reopen(int fd, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return host_system_call(SYS_openat,
                            HOST_ARGUMENTS(AT_FDCWD, path, (flags & KEPT_FLAGS) | O_CLOEXEC));
}

static long open_on_host(const char *path)
{
    return RAW(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW);
}

static int copy_from_host(Sandbox *box, const Inode *inode, int content)
{
    if (!box_charge(box, inode->status.st_size))
        return -ENOSPC;
    const long original = open_on_host(inode->host_path);
    if (original < 0)
        return (int)original;
    const int error = inode->status.st_size ? box_copy_content(content, (int)original) : 0;
    close((int)original);
    return error;
}

/* Those who have the host's file open must see what is written from now on. */
static void move_readers(Sandbox *box, const Inode *inode)
{
    for (size_t i = 0; inode->opens && i < box->file_system->slot_count; i++) {
        OpenFile *file = box->file_system->slots[i].file;
        if (!file || file->inode != inode || file->kind != FILE_ON_HOST)
            continue;
        const int fd = box_hold(box, reopen(inode->content, O_RDONLY));
        if (fd < 0)
            continue;
        lseek(fd, lseek(file->fd, 0, SEEK_CUR), SEEK_SET);
        box_release(box, file->fd);
        file->fd = fd;
        file->kind = FILE_IN_MEMORY;
    }
}

int file_take_over(Sandbox *box, Inode *inode, bool keep_bytes)
{
    box->changed = true;
    if (inode->content >= 0) {
        box_note_access(box, inode, USE_CHANGES);
        return keep_bytes ? 0 : (int)RAW(ftruncate, inode->content, 0);
    }
    const int content = box_hold(box, RAW(memfd_create, "throwaway", MFD_CLOEXEC));
    if (content < 0)
        return content;
    const int error = keep_bytes && inode->host_path ? copy_from_host(box, inode, content) : 0;
    if (error) {
        box_release(box, content);
        return error;
    }
    inode->content = content;
    LIST_INSERT_HEAD(&box->file_system->contents, inode, with_content);
    move_readers(box, inode);
    return 0;
}

static bool is_stateless_device(const struct stat *status)
{
    /* null, zero, full, random and urandom */
    const unsigned memory_devices = 1, minors = 1 << 3 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 9;
    return S_ISCHR(status->st_mode) && major(status->st_rdev) == memory_devices &&
           minor(status->st_rdev) < 32 && (minors >> minor(status->st_rdev) & 1);
}

long file_open(Sandbox *box, Inode *inode, int flags)
{
    const mode_t mode = inode->status.st_mode;
    const bool close_on_exec = flags & O_CLOEXEC;
    if (flags & O_PATH)
        return file_install(box,
                            RAW(openat, AT_FDCWD, inode->host_path ? inode->host_path : "/",
                                O_PATH | O_CLOEXEC | O_NOFOLLOW),
                            FILE_PATH, inode, close_on_exec);
    const bool writes = flags & (O_ACCMODE | O_TRUNC);
    if (S_ISDIR(mode)) {
        if (writes || (flags & O_CREAT))
            return -EISDIR;
        return file_install(box, open_on_host(inode->host_path ? inode->host_path : "/"),
                            FILE_FOLDER, inode, close_on_exec);
    }
    if (is_stateless_device(&inode->status))
        return file_install(
            box,
            RAW(openat, AT_FDCWD, inode->host_path, (flags & KEPT_FLAGS) | O_CLOEXEC | O_NOFOLLOW),
            FILE_DEVICE, inode, close_on_exec);
    if (!S_ISREG(mode))
        return S_ISLNK(mode) ? -ELOOP : box_refuse(box, "opening a device or a named pipe", ENXIO);
    if (!writes && inode->content < 0 && inode->host_path)
        return file_install(box, open_on_host(inode->host_path), FILE_ON_HOST, inode,
                            close_on_exec);
    const int error =
        writes || inode->content < 0 ? file_take_over(box, inode, !(flags & O_TRUNC)) : 0;
    if (error)
        return error;
    if (flags & O_TRUNC)
        inode_touch(box, inode);
    return file_install(box, reopen(inode->content, flags), FILE_IN_MEMORY, inode, close_on_exec);
}

static int access_needed(int flags)
{
    return ((flags & O_ACCMODE) != O_WRONLY ? R_OK : 0) |
           (flags & (O_ACCMODE | O_TRUNC) ? W_OK : 0);
}

long box_openat(Sandbox *box, const long *arguments)
{
    const int flags = (int)arguments[2] & (arguments[2] & O_PATH ? PATH_FLAGS : ~0);
    const bool nameless = (flags & O_TMPFILE) == O_TMPFILE;
    if (nameless && (flags & O_ACCMODE) == O_RDONLY)
        return -EINVAL;
    const bool exclusive = (flags & O_CREAT) && (flags & O_EXCL);
    Place place;
    int error = tree_find(box, (int)arguments[0], pointer(arguments[1]),
                          (exclusive || (flags & O_NOFOLLOW) ? 0 : LOOKUP_FOLLOW) |
                              (flags & O_CREAT ? LOOKUP_MISSING : 0),
                          &place);
    if (error)
        return error;
    /* A stream has one position, however it is reached. A repeat's stdin may stand for one. */
    if (place.file && (!place.inode || S_ISFIFO(place.inode->status.st_mode)))
        return put_from(box, 0, place.file, flags & O_CLOEXEC);
    if (place.inode && exclusive)
        return -EEXIST;
    if (place.inode && (flags & O_DIRECTORY) && !S_ISDIR(place.inode->status.st_mode))
        return -ENOTDIR;

    if (!place.inode && ends_in_slash(pointer(arguments[1])))
        return -EISDIR;
    if (place.inode && !nameless) {
        error = flags & O_PATH ? 0 : inode_allows(place.inode, access_needed(flags));
        return error ? error : file_open(box, place.inode, flags);
    }
    if ((error = inode_allows(place.inode ? place.inode : place.folder, W_OK)))
        return error;
    const mode_t mode = S_IFREG | (arguments[3] & ALLPERMS & ~box->file_system->umask);
    return file_open(box, tree_create(box, nameless ? &(Place){0} : &place, mode), flags);
}

long box_memfd_create(Sandbox *box, const long *arguments)
{
    return file_open(box, tree_create(box, &(Place){0}, S_IFREG | ACCESSPERMS),
                     O_RDWR | (arguments[1] & MFD_CLOEXEC ? O_CLOEXEC : 0));
}

long box_truncate(Sandbox *box, const long *arguments)
{
    Place place;
    int error = tree_find(box, AT_FDCWD, pointer(arguments[0]), LOOKUP_FOLLOW, &place);
    if (error)
        return error;
    if (!place.inode || !S_ISREG(place.inode->status.st_mode))
        return place.inode && S_ISDIR(place.inode->status.st_mode) ? -EISDIR : -EINVAL;
    if (arguments[1] < 0)
        return -EINVAL;
    if ((error = inode_allows(place.inode, W_OK)) ||
        (error = file_take_over(box, place.inode, arguments[1] != 0)))
        return error;
    inode_touch(box, place.inode);
    return RAW(ftruncate, place.inode->content, arguments[1]);
}

long box_close(Sandbox *box, const long *arguments)
{
    if (!file_at(box, arguments[0]))
        return -EBADF;
    put_at(box, arguments[0], NULL, false);
    return 0;
}

long box_close_range(Sandbox *box, const long *arguments)
{
    const uint32_t first = arguments[0], last = arguments[1];
    for (size_t fd = first; fd <= last && fd < box->file_system->slot_count; fd++) {
        const bool stays = arguments[2] & CLOSE_RANGE_CLOEXEC;
        put_at(box, (long)fd, stays ? file_at(box, (long)fd) : NULL, stays);
    }
    return first > last ? -EINVAL : 0;
}

long box_dup(Sandbox *box, const long *arguments)
{
    OpenFile *file = file_at(box, arguments[0]);
    return file ? put_from(box, 0, file, false) : -EBADF;
}

long box_dup3(Sandbox *box, const long *arguments)
{
    OpenFile *file = file_at(box, arguments[0]);
    if (arguments[0] == arguments[1] || (arguments[2] & ~O_CLOEXEC))
        return -EINVAL;
    if (!file || (size_t)arguments[1] >= MAX_DESCRIPTORS)
        return -EBADF;
    return put_at(box, arguments[1], file, arguments[2] & O_CLOEXEC);
}

long box_fcntl(Sandbox *box, const long *arguments)
{
    OpenFile *file = file_at(box, arguments[0]);
    const long command = arguments[1], value = arguments[2];
    if (!file)
        return -EBADF;
    Slot *slot = &box->file_system->slots[arguments[0]];
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return (size_t)value < MAX_DESCRIPTORS ? put_from(box, value, file, command != F_DUPFD)
                                               : -EINVAL;
    case F_GETFD:
        return slot->close_on_exec;
    case F_SETFD:
        slot->close_on_exec = value & FD_CLOEXEC;
        return 0;
    case F_GETFL:
        return RAW(fcntl, file->fd, command) & (file->kind == FILE_ON_HOST ? ~O_NONBLOCK : ~0);
    case F_SETFL:
        box->changed = true;
        return file->kind == FILE_IN_MEMORY || file->kind == FILE_STREAM
                   ? RAW(fcntl, file->fd, command, value & KEPT_FLAGS)
                   : 0;
    case F_GETPIPE_SZ:
    case F_SETPIPE_SZ:
        return file->kind == FILE_STREAM ? RAW(fcntl, file->fd, command, value) : -EBADF;
    case F_GETLK:
    case F_OFD_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return file_locks_control(box, file, (int)command, pointer(value));
    default:
        return box_refuse(box, "fcntl for signals, leases or seals", EINVAL);
    }
}

long box_lseek(Sandbox *box, const long *arguments)
{
    OpenFile *file = file_at(box, arguments[0]);
    if (!file || file->kind == FILE_OUTPUT)
        return file ? -ESPIPE : -EBADF;
    if (file->kind != FILE_FOLDER) {
        if (arguments[2] != SEEK_SET && arguments[2] != SEEK_CUR)
            box_note_access(box, file->inode, USE_LOOKS);
        return RAW(lseek, file->fd, arguments[1], arguments[2]);
    }
    const long position = arguments[1] + (arguments[2] == SEEK_CUR ? (long)file->position : 0);
    if (position < 0)
        return -EINVAL;
    file->position = position;
    return position;
}

static int take_listing(Sandbox *box, OpenFile *file)
{
    Inode *folder = file->inode;
    const int error = tree_list(box, folder);
    file->listing_size = 0;
    for (Entry *entry = RB_MIN(Entries, &folder->entries); entry && !error;
         entry = RB_NEXT(Entries, &folder->entries, entry)) {
        if (!entry->inode)
            continue;
        file->listing =
            arena_resize(box->arena, file->listing, ++file->listing_size * sizeof(Entry *));
        file->listing[file->listing_size - 1] = entry;
    }
    return error;
}

long box_getdents64(Sandbox *box, const long *arguments)
{
    OpenFile *file = file_at(box, arguments[0]);
    if (!file || file->kind != FILE_FOLDER)
        return file ? -ENOTDIR : -EBADF;
    const int error = file->position == 0 || !file->listing ? take_listing(box, file) : 0;
    if (error)
        return error;
    Inode *folder = file->inode;
    const Entry dots[] = {{.name = ".", .inode = folder},
                          {.name = "..", .inode = folder->parent ? folder->parent : folder}};
    long used = 0;
    for (; file->position < COUNT_OF(dots) + file->listing_size; file->position++) {
        const size_t at = file->position;
        const Entry *entry = at < COUNT_OF(dots) ? &dots[at] : file->listing[at - COUNT_OF(dots)];
        if (!entry->inode)
            continue;
        const size_t name_size = strlen(entry->name) + 1;
        const struct dirent64 record = {
            .d_ino = entry->inode->status.st_ino,
            .d_off = (off64_t)at + 1,
            .d_reclen = align_up(offsetof(struct dirent64, d_name) + name_size, 8),
            .d_type = IFTODT(entry->inode->status.st_mode),
        };
        if (record.d_reclen > arguments[2] - used)
            return used ? used : -EINVAL;
        char *out = memcpy((char *)pointer(arguments[1]) + used, &record, record.d_reclen);
        memcpy(out + offsetof(struct dirent64, d_name), entry->name, name_size);
        used += record.d_reclen;
    }
    return used;
}
