/*
 * The sandbox's life: its start, the input, and putting the host's descriptors back as they were.
 */
#include "hle/host/sandbox/internal.h"

#include "core/base/containers.h"
#include "core/base/failure.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_BYTES (2ULL << 30)

enum {
    USUAL_DESCRIPTOR_LIMIT = 1024,
    LARGEST_COPY = 1 << 30,
    BLOCK_SIZE = 512,
};

typedef enum FdLifetime {
    NOT_HELD,
    UNTIL_RESET,
    FOR_GOOD,
} FdLifetime;

typedef struct SavedFile {
    int fd, flags;
    long offset;
} SavedFile;

typedef struct Backup {
    int fd, copy;
} Backup;

int box_hold(Sandbox *box, long fd)
{
    struct rlimit limit;
    /* Each file in memory takes one, besides those that the guest has open. */
    if (fd == USUAL_DESCRIPTOR_LIMIT / 2 && getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    while (fd >= arrlen(box->fd_lifetimes))
        arrput(box->fd_lifetimes, NOT_HELD);
    if (fd >= 0)
        box->fd_lifetimes[fd] = UNTIL_RESET;
    return (int)fd;
}

void box_release(Sandbox *box, int fd)
{
    if (box->fd_lifetimes[fd] == UNTIL_RESET) {
        close(fd);
        box->fd_lifetimes[fd] = NOT_HELD;
    }
}

int box_copy_content(int to, int from)
{
    long result;
    off_t offset = 0;
    RAW(ftruncate, to, 0);
    RAW(lseek, to, 0, SEEK_SET);
    do
        result = RAW(sendfile, to, from, &offset, LARGEST_COPY);
    while (result > 0 || result == -EINTR);
    return (int)result;
}

void box_note_access(Sandbox *box, const Inode *inode, Use use)
{
    FileSystem *file_system = box->file_system;
    if (inode != file_system->input)
        return;
    file_system->input_as_given &= use != USE_CHANGES;
    file_system->input_seen_at = min_u64(file_system->input_seen_at, *box->host->instructions);
    if (use != USE_READS || file_system->input_read)
        return;
    file_system->input_read = true;
    if (box->options->on_first_read)
        box->options->on_first_read(box->options->context);
}

static uint64_t bytes_in(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? (uint64_t)status.st_blocks * BLOCK_SIZE : 0;
}

bool box_charge(Sandbox *box, uint64_t bytes)
{
    FileSystem *file_system = box->file_system;
    bytes = min_u64(bytes, MAX_BYTES + 1);
    if (file_system->bytes_written + bytes >
        MAX_BYTES) { /* some of it may be gone or overwritten */
        file_system->bytes_written = 0;
        for (Inode *inode = LIST_FIRST(&file_system->contents); inode;
             inode = LIST_NEXT(inode, with_content))
            file_system->bytes_written += bytes_in(inode->content);
    }
    if (file_system->bytes_written + bytes > MAX_BYTES) {
        box_refuse(box, "writing more than 2 GiB", ENOSPC);
        return false;
    }
    file_system->bytes_written += bytes;
    return true;
}

long box_refuse(Sandbox *box, const char *what, int error)
{
    if (!box->file_system->refusal)
        box->file_system->refusal = what;
    return -error;
}

static long open_standard_files(Sandbox *box)
{
    const SandboxOptions *options = box->options;
    long result = options->input_path
                      ? file_install(box, RAW(openat, AT_FDCWD, "/dev/null", O_RDONLY | O_CLOEXEC),
                                     FILE_DEVICE, NULL, false)
                      : file_open(box, box->file_system->input, O_RDONLY);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && result >= 0; fd++) {
        const long own = options->show_output ? RAW(fcntl, fd, F_DUPFD_CLOEXEC, 0) : -1;
        result = own >= 0
                     ? file_install(box, own, FILE_OUTPUT, NULL, false)
                     : file_install(box, RAW(openat, AT_FDCWD, "/dev/null", O_WRONLY | O_CLOEXEC),
                                    FILE_DISCARD, NULL, false);
        /* A program buffers for a terminal in another way, and so takes other paths. */
        if (own < 0 && result >= 0 && options->is_repeat)
            file_at(box, result)->looks_like = fd;
    }
    return result;
}

static int create_input(Sandbox *box)
{
    const char *path = box->options->input_path;
    Place place = {0};
    int error = path ? tree_make_way(box, path, &place) : 0;
    if (error)
        return error;
    Inode *input = box->file_system->input = tree_create(box, &place, S_IFREG | 0644);
    input->opens++; /* it outlasts its name */
    error = file_take_over(box, input, false);
    box->input = input->content;
    return error;
}

void sandbox_start(Host *host, Arena *arena, const SandboxOptions *options)
{
    if (!options->enabled) {
        if (options->undo_log)
            undo_log_start(host, options->undo_log);
        return;
    }
    Sandbox *box = host->sandbox = NEW(Sandbox);
    *box = (Sandbox){.host = host, .arena = arena, .options = options};
    FileSystem *file_system = box->file_system = ARENA_NEW(arena, FileSystem);
    file_system->input_seen_at = UINT64_MAX;
    file_system->umask = umask(0);
    umask(file_system->umask);
    tree_start(box);
    long result = create_input(box);
    if (result < 0 || (result = open_standard_files(box)) < 0)
        fatal("cannot give the program its input as %s: %s",
              options->input_path ? options->input_path : "stdin", strerror((int)-result));
    sandbox_set_input(host, options->input, options->input_size);
    if (options->undo_log)
        undo_log_apply(box, options->undo_log);
}

static void drop_backups(Sandbox *box)
{
    for (size_t i = 0; i < arrlenu(box->backups); i++)
        close(box->backups[i].copy);
    arrfree(box->backups);
    arrfree(box->saved_files);
}

void sandbox_stop(Host *host)
{
    Sandbox *box = host->sandbox;
    undo_log_stop(host);
    if (!box)
        return;
    drop_backups(box);
    for (int fd = 0; fd < arrlen(box->fd_lifetimes); fd++) {
        if (box->fd_lifetimes[fd] != NOT_HELD)
            close(fd);
    }
    arrfree(box->fd_lifetimes);
    free(box);
}

void sandbox_set_input(Host *host, const void *input, size_t size)
{
    const int fd = host->sandbox->input;
    host->sandbox->input_size = size;
    host->sandbox->file_system->input_as_given = !host->sandbox->options->undo_log;
    ssize_t written = ftruncate(fd, (off_t)size);
    for (size_t done = 0; written >= 0 && done < size; done += written)
        written = pwrite(fd, (const char *)input + done, size - done, (off_t)done);
    if (written < 0)
        fatal("cannot keep the program's input in memory: %s", strerror(errno));
}

uint64_t sandbox_input_seen_at(const Host *host)
{
    return host->sandbox->file_system->input_seen_at;
}

bool sandbox_input_was_read(const Host *host)
{
    return host->sandbox->file_system->input_read;
}

const char *sandbox_refusal(const Host *host)
{
    return host->sandbox ? host->sandbox->file_system->refusal : NULL;
}

bool sandbox_can_save(const Host *host)
{
    const FileSystem *file_system = host->sandbox->file_system;
    for (size_t i = 0; i < file_system->slot_count; i++) {
        if (file_system->slots[i].file && file_system->slots[i].file->kind == FILE_STREAM)
            return false;
    }
    return !file_system->has_shared_mapping;
}

void sandbox_save(Host *host)
{
    Sandbox *box = host->sandbox;
    if (!box)
        return;
    const FileSystem *file_system = box->file_system;
    drop_backups(box);
    box->changed = false;
    for (size_t fd = 0; fd < arrlenu(box->fd_lifetimes); fd++)
        box->fd_lifetimes[fd] = box->fd_lifetimes[fd] == NOT_HELD ? NOT_HELD : FOR_GOOD;
    for (size_t i = 0; i < file_system->slot_count; i++) {
        const OpenFile *file = file_system->slots[i].file;
        if (file && (file->kind == FILE_ON_HOST || file->kind == FILE_IN_MEMORY))
            arrput(box->saved_files,
                   ((SavedFile){file->fd, fcntl(file->fd, F_GETFL), lseek(file->fd, 0, SEEK_CUR)}));
    }
    for (Inode *inode = LIST_FIRST(&file_system->contents); inode;
         inode = LIST_NEXT(inode, with_content)) {
        const Backup backup = {inode->content, memfd_create("saved", MFD_CLOEXEC)};
        if (backup.copy < 0 || box_copy_content(backup.copy, backup.fd) < 0)
            fatal("cannot keep the program's files in memory: %s", strerror(errno));
        arrput(box->backups, backup);
    }
}

void sandbox_reset(Host *host)
{
    Sandbox *box = host->sandbox;
    if (!box)
        return;
    for (int fd = 0; fd < arrlen(box->fd_lifetimes); fd++)
        box_release(box, fd);
    for (size_t i = 0; i < arrlenu(box->saved_files); i++) {
        const SavedFile *file = &box->saved_files[i];
        RAW(lseek, file->fd, file->offset, SEEK_SET);
        if (box->changed)
            RAW(fcntl, file->fd, F_SETFL, file->flags);
    }
    for (size_t i = 0; box->changed && i < arrlenu(box->backups); i++)
        box_copy_content(box->backups[i].fd, box->backups[i].copy);
    box->changed = false;
}

uint64_t host_most_to_read(const Host *host, int fd)
{
    const Sandbox *box = host->sandbox;
    const OpenFile *file = box ? file_at(box, fd) : NULL;
    return file && file->inode == box->file_system->input && box->file_system->input_as_given
               ? box->input_size + 1
               : UINT64_MAX;
}

bool host_has_sandbox(const Host *host)
{
    return host->sandbox != NULL;
}

int sandbox_descriptor(const Host *host, long fd)
{
    if (!host->sandbox)
        return (int)fd;
    const OpenFile *file = file_at(host->sandbox, fd);
    return file ? file->fd : -1;
}

int host_descriptor_to_map(Host *host, int fd, bool shared)
{
    Sandbox *box = host->sandbox;
    if (!box || fd < 0)
        return fd;
    const OpenFile *file = file_at(box, fd);
    if (!file || file->kind == FILE_OUTPUT)
        return INT_MAX;
    box_note_access(box, file->inode, USE_READS);
    if (shared && file->kind == FILE_IN_MEMORY)
        box->file_system->has_shared_mapping = box->changed = true;
    return file->fd;
}
