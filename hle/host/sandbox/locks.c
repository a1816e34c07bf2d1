/*
 * File locks among the guest's own descriptors. The host never hears of them, so they hold up no
 * other process, and they lie in the arena, so a reset takes them back.
 */
#include "hle/host/sandbox/internal.h"

#include <sys/file.h>
#include <unistd.h>

struct FileLock {
    FileLock *next;
    const OpenFile *owner; /* NULL for a POSIX lock, which belongs to the process */
    bool is_flock;         /* these and record locks do not see each other */
    short type;
    off_t first, last;
};

static bool overlap(const FileLock *a, const FileLock *b)
{
    return a->is_flock == b->is_flock && a->first <= b->last && b->first <= a->last;
}

static const FileLock *find_conflict(const Inode *inode, const FileLock *wanted)
{
    for (const FileLock *held = inode->locks; held && wanted->type != F_UNLCK; held = held->next) {
        if (held->owner != wanted->owner && overlap(held, wanted) &&
            (held->type == F_WRLCK || wanted->type == F_WRLCK))
            return held;
    }
    return NULL;
}

static void insert(Sandbox *box, FileLock **link, FileLock lock)
{
    lock.next = *link;
    *link = ARENA_NEW(box->arena, FileLock);
    **link = lock;
}

/* Cuts the range out of its owner's locks. */
static void unlock(Sandbox *box, Inode *inode, const FileLock *range)
{
    for (FileLock **link = &inode->locks; *link;) {
        FileLock *held = *link;
        if (held->owner != range->owner || !overlap(held, range)) {
            link = &held->next;
            continue;
        }
        FileLock before = *held, after = *held;
        *link = held->next;
        arena_free(box->arena, held);
        if (before.first < range->first) {
            before.last = range->first - 1;
            insert(box, link, before);
        }
        if (after.last > range->last) {
            after.first = range->last + 1;
            insert(box, link, after);
        }
    }
}

static long set_lock(Sandbox *box, Inode *inode, const FileLock *wanted, bool waits)
{
    /* The sandbox cannot block. After EINTR the call is made again, once other threads have run. */
    if (find_conflict(inode, wanted))
        return waits ? -EINTR : -EAGAIN;
    unlock(box, inode, wanted);
    if (wanted->type != F_UNLCK)
        insert(box, &inode->locks, *wanted);
    return 0;
}

void file_locks_release(Sandbox *box, const OpenFile *file, bool is_last_descriptor)
{
    if (!file->inode || !file->inode->locks)
        return;
    unlock(box, file->inode, &(FileLock){.last = INT64_MAX});
    if (is_last_descriptor) {
        unlock(box, file->inode, &(FileLock){.owner = file, .last = INT64_MAX});
        unlock(box, file->inode, &(FileLock){.owner = file, .is_flock = true});
    }
}

long box_flock(Sandbox *box, const long *arguments)
{
    const OpenFile *file = file_at(box, arguments[0]);
    const long operation = arguments[1] & ~LOCK_NB;
    if (operation != LOCK_SH && operation != LOCK_EX && operation != LOCK_UN)
        return -EINVAL;
    if (!file || file->kind == FILE_PATH)
        return -EBADF;
    if (!file->inode)
        return 0;
    FileLock wanted = {.owner = file, .is_flock = true, .type = F_UNLCK};
    unlock(box, file->inode, &wanted); /* Linux gives up the old lock before it tries for the new */
    if (operation != LOCK_UN)
        wanted.type = operation == LOCK_SH ? F_RDLCK : F_WRLCK;
    return set_lock(box, file->inode, &wanted, !(arguments[1] & LOCK_NB));
}

static int find_range(const OpenFile *file, const struct flock *request, FileLock *lock)
{
    struct stat status = {0};
    off_t start = 0;
    if (request->l_whence == SEEK_CUR)
        start = lseek(file->fd, 0, SEEK_CUR);
    else if (request->l_whence == SEEK_END && fstat(file->fd, &status) == 0)
        start = status.st_size;
    else if (request->l_whence != SEEK_SET)
        return -EINVAL;
    if (__builtin_add_overflow(start, request->l_start, &start))
        return -EOVERFLOW;
    if (start < 0)
        return -EINVAL;
    lock->first = request->l_len < 0 ? start + request->l_len : start;
    lock->last = request->l_len < 0 ? start - 1 : INT64_MAX;
    if (request->l_len > 0 && __builtin_add_overflow(start, request->l_len - 1, &lock->last))
        return -EOVERFLOW;
    return lock->first < 0 ? -EINVAL : 0;
}

static void describe(const FileLock *lock, struct flock *answer)
{
    answer->l_type = F_UNLCK;
    if (lock)
        *answer =
            (struct flock){.l_type = lock->type,
                           .l_start = lock->first,
                           .l_len = lock->last == INT64_MAX ? 0 : lock->last - lock->first + 1,
                           .l_pid = lock->owner ? -1 : getpid()};
}

long file_locks_control(Sandbox *box, const OpenFile *file, int command, struct flock *request)
{
    const bool of_file =
        command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW;
    FileLock wanted = {.owner = of_file ? file : NULL, .type = request->l_type};
    if (file->kind == FILE_PATH)
        return -EBADF;
    if ((wanted.type != F_RDLCK && wanted.type != F_WRLCK && wanted.type != F_UNLCK) ||
        (of_file && request->l_pid))
        return -EINVAL;
    const int error = find_range(file, request, &wanted);
    if (error)
        return error;
    if (command == F_GETLK || command == F_OFD_GETLK) {
        describe(file->inode ? find_conflict(file->inode, &wanted) : NULL, request);
        return 0;
    }
    const long mode = RAW(fcntl, file->fd, F_GETFL) & O_ACCMODE;
    if (wanted.type != F_UNLCK && mode == (wanted.type == F_RDLCK ? O_WRONLY : O_RDONLY))
        return -EBADF;
    const bool waits = command == F_SETLKW || command == F_OFD_SETLKW;
    return file->inode ? set_lock(box, file->inode, &wanted, waits) : 0;
}
