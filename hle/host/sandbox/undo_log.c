/*
 * The undo log. A real run notes what it is about to change, and what it reads from stdin. A
 * throwaway run undoes those notes in its own tree, last first, and so starts from what the real
 * one saw.
 */
#include "hle/host/sandbox/internal.h"

#include "core/base/containers.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    MAX_NOTES_SIZE = 1 << 30
};

typedef enum NoteKind {
    NOTE_ABSENT,
    NOTE_STATUS,  /* of something whose bytes stay, or are in an earlier note */
    NOTE_CONTENT, /* its bytes, or a link's target, follow */
    NOTE_RENAMED, /* the new path follows */
    NOTE_STDIN_BYTES,
    NOTE_STDIN_FILE,
    NOTE_TOO_MUCH,
} NoteKind;

/* Its path and its bytes follow, and then padding. */
typedef struct Note {
    NoteKind kind;
    long detail; /* a Lookup, the flags of a rename, or where stdin stood */
    size_t path_size, size;
    struct stat status;
} Note;

typedef struct FileId {
    uint64_t device, inode;
} FileId;

typedef struct UndoLog {
    int notes;
    uint64_t size;
    bool stdin_is_stream;
    FileId stdin_id;
    struct {
        FileId key;
    } * known; /* files whose first bytes need no further note */
} UndoLog;

static size_t length_of(const Note *note)
{
    return align_up(sizeof *note + note->path_size + note->size, _Alignof(Note));
}

static void add_note(UndoLog *undo_log, Note note, const char *path, const void *bytes)
{
    static const Note padding;
    if (undo_log->size > MAX_NOTES_SIZE)
        return;
    note.path_size = strlen(path) + 1;
    if ((undo_log->size += length_of(&note)) > MAX_NOTES_SIZE)
        note = (Note){.kind = NOTE_TOO_MUCH};
    const struct iovec parts[] = {
        {&note, sizeof note},
        {(void *)path, note.path_size},
        {(void *)bytes, note.size},
        {(void *)&padding, length_of(&note) - sizeof note - note.path_size - note.size},
    };
    RAW(writev, undo_log->notes, parts, COUNT_OF(parts));
}

static char *absolute(long folder, const char *path)
{
    char link[32] = "/proc/self/cwd", start[PATH_MAX] = {0};
    if (folder != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%ld", folder);
    if (path && *path == '/')
        return alloc_string(path);
    RAW(readlinkat, AT_FDCWD, link, start, sizeof start - 1);
    return path && *path ? alloc_printf("%s/%s", start, path) : alloc_string(start);
}

static bool learn(UndoLog *undo_log, const struct stat *status)
{
    const FileId id = {status->st_dev, status->st_ino};
    const bool is_new = hmgeti(undo_log->known, id) < 0;
    hmputs(undo_log->known, (__typeof__(*undo_log->known)){id});
    return is_new || status->st_nlink > 1;
}

static void add_content(UndoLog *undo_log, Note note, const char *path)
{
    note.kind = NOTE_CONTENT;
    note.size = note.status.st_size;
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    void *bytes = mmap(NULL, note.size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes != MAP_FAILED || note.size == 0)
        add_note(undo_log, note, path, bytes == MAP_FAILED ? NULL : bytes);
    if (bytes != MAP_FAILED)
        munmap(bytes, note.size);
    if (fd >= 0)
        close(fd);
}

/* `name` is a folder and a path. True if nothing is there. */
static bool note_state(UndoLog *undo_log, const long *name, unsigned lookup, bool with_bytes)
{
    char *path = absolute(name[0], pointer(name[1])), target[PATH_MAX] = {0};
    Note note = {.kind = NOTE_STATUS, .detail = lookup};
    const bool absent = (lookup & LOOKUP_FOLLOW ? stat : lstat)(path, &note.status) != 0;
    if (absent) {
        note.kind = NOTE_ABSENT;
    } else if (S_ISLNK(note.status.st_mode) && readlink(path, target, sizeof target - 1) > 0) {
        note.kind = NOTE_CONTENT;
        note.size = strlen(target) + 1;
    }
    if (!absent && with_bytes && S_ISREG(note.status.st_mode) && learn(undo_log, &note.status))
        add_content(undo_log, note, path);
    else
        add_note(undo_log, note, path, target);
    free(path);
    return absent;
}

static long open_file(UndoLog *undo_log, const long *arguments)
{
    struct stat status = {0};
    const bool creates = (arguments[2] & (O_ACCMODE | O_CREAT | O_TRUNC)) &&
                         note_state(undo_log, arguments, LOOKUP_FOLLOW, true);
    const long fd = host_raw_call(SYS_openat, arguments);
    if (creates && fd >= 0 && fstat((int)fd, &status) == 0)
        learn(undo_log, &status);
    return fd;
}

static long rename_file(UndoLog *undo_log, long number, const long *arguments)
{
    const long flags = number == SYS_renameat2 ? arguments[4] & RENAME_EXCHANGE : 0;
    char *from = absolute(arguments[0], pointer(arguments[1]));
    char *to = absolute(arguments[2], pointer(arguments[3]));
    note_state(undo_log, arguments + 2, 0, !flags);
    const long result = host_raw_call(number, arguments);
    if (result == 0)
        add_note(undo_log, (Note){.kind = NOTE_RENAMED, .detail = flags, .size = strlen(to) + 1},
                 from, to);
    free(from);
    free(to);
    return result;
}

/* By whichever descriptor: a copy, or one from opening /dev/stdin. */
static bool is_stdin_stream(const UndoLog *undo_log, long fd)
{
    struct stat status;
    return undo_log->stdin_is_stream && fstat((int)fd, &status) == 0 &&
           status.st_dev == undo_log->stdin_id.device && status.st_ino == undo_log->stdin_id.inode;
}

static long read_stdin(UndoLog *undo_log, long number, const long *arguments)
{
    const long result = host_raw_call(number, arguments);
    const struct iovec whole = {pointer(arguments[1]), arguments[2]};
    for (size_t i = 0, left = result > 0 ? result : 0; left > 0; i++) {
        const struct iovec part = number == SYS_read ? whole : ((struct iovec *)whole.iov_base)[i];
        const size_t size = min_u64(left, part.iov_len);
        add_note(undo_log, (Note){.kind = NOTE_STDIN_BYTES, .size = size}, "", part.iov_base);
        left -= size;
    }
    return result;
}

long undo_log_call(Host *host, long number, const long arguments[6])
{
    UndoLog *undo_log = host->undo_log;
    switch (number) {
    case SYS_openat:
        return open_file(undo_log, arguments);
    case SYS_renameat:
    case SYS_renameat2:
        return rename_file(undo_log, number, arguments);
    case SYS_read:
    case SYS_readv:
    case SYS_preadv2:
        return is_stdin_stream(undo_log, arguments[0]) ? read_stdin(undo_log, number, arguments)
                                                       : host_raw_call(number, arguments);
    case SYS_splice: /* the program then reads for itself */
    case SYS_tee:
        return is_stdin_stream(undo_log, arguments[0]) ? -EINVAL : host_raw_call(number, arguments);
    case SYS_truncate:
        note_state(undo_log, HOST_ARGUMENTS(AT_FDCWD, arguments[0]), LOOKUP_FOLLOW, true);
        break;
    case SYS_unlinkat:
    case SYS_mkdirat:
    case SYS_mknodat:
        note_state(undo_log, arguments, 0, number == SYS_unlinkat);
        break;
    case SYS_symlinkat:
    case SYS_linkat:
        note_state(undo_log, arguments + (number == SYS_linkat ? 2 : 1), 0, false);
        break;
    case SYS_fchmodat:
    case SYS_utimensat:
        note_state(undo_log, arguments, LOOKUP_FOLLOW, false);
        break;
    default:
        break;
    }
    return host_raw_call(number, arguments);
}

int undo_log_create(void)
{
    const int fd = memfd_create("faultline-undo-log", MFD_CLOEXEC);
    return fd < 0 || fcntl(fd, F_SETFL, O_APPEND) != 0 ? 0 : host_hide_descriptor(fd);
}

void undo_log_start(Host *host, int notes_fd)
{
    UndoLog *undo_log = host->undo_log = NEW(UndoLog);
    Note note = {.kind = NOTE_STDIN_FILE, .detail = lseek(STDIN_FILENO, 0, SEEK_CUR)};
    undo_log->notes = notes_fd;
    undo_log->stdin_is_stream = fstat(STDIN_FILENO, &note.status) || !S_ISREG(note.status.st_mode);
    undo_log->stdin_id = (FileId){note.status.st_dev, note.status.st_ino};
    if (!undo_log->stdin_is_stream)
        add_note(undo_log, note, "", NULL);
}

void undo_log_stop(Host *host)
{
    if (host->undo_log)
        hmfree(host->undo_log->known);
    free(host->undo_log);
}

static void restore(Sandbox *box, const Note *note, const char *path, const char *bytes)
{
    Place place;
    const mode_t mode = note->status.st_mode;
    if (tree_find(box, AT_FDCWD, path, note->detail | LOOKUP_MISSING, &place) || !place.entry)
        return;
    if (note->kind == NOTE_ABSENT) {
        tree_link(box, &place, NULL);
        return;
    }
    Inode *inode = place.inode;
    if (!inode || (inode->status.st_mode ^ mode) & S_IFMT)
        inode = tree_create(box, &place, mode);
    inode->status = note->status;
    inode->mode_changed = true;
    if (S_ISLNK(mode))
        inode->target = arena_string(box->arena, bytes);
    else if (note->kind == NOTE_CONTENT && file_take_over(box, inode, false) == 0)
        RAW(pwrite64, inode->content, bytes, note->size, 0);
}

static void give_stdin(Sandbox *box, const Note *note, const char *bytes)
{
    if (note->kind == NOTE_STDIN_BYTES) {
        RAW(write, box->input, bytes, note->size);
        box->file_system->input->status.st_mode = S_IFIFO | S_IRUSR;
    } else if (box_copy_content(box->input, STDIN_FILENO) == 0) {
        box_lseek(box, HOST_ARGUMENTS(STDIN_FILENO, note->detail, SEEK_SET));
    }
}

void undo_log_apply(Sandbox *box, int notes_fd)
{
    const size_t size = lseek(notes_fd, 0, SEEK_END);
    char *notes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, notes_fd, 0);
    if (notes == MAP_FAILED)
        return;
    const Note **changes = NULL;
    for (size_t at = 0; at + sizeof(Note) <= size;) {
        const Note *note = (const void *)(notes + at);
        if ((at += length_of(note)) > size || note->kind == NOTE_TOO_MUCH)
            box_refuse(box, "repeating a run that changed or read over 1 GiB", 0);
        else if (note->kind == NOTE_STDIN_BYTES || note->kind == NOTE_STDIN_FILE)
            give_stdin(box, note, (const char *)(note + 1) + note->path_size);
        else
            arrput(changes, note);
    }
    while (arrlenu(changes) > 0) {
        const Note *note = arrpop(changes);
        const char *path = (const char *)(note + 1), *bytes = path + note->path_size;
        if (note->kind == NOTE_RENAMED)
            box_renameat2(box, HOST_ARGUMENTS(AT_FDCWD, bytes, AT_FDCWD, path, note->detail));
        else
            restore(box, note, path, bytes);
    }
    arrfree(changes);
    munmap(notes, size);
}
