/* Stores each mapped file's contents in a journal once. */
#include "core/tools/recorder/files.h"

#include "core/base/containers.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 64 << 10,
    LARGEST_UNNAMED_COPY = 4 << 20,
};

typedef struct StoredProgram {
    struct FileIdentity {
        uint64_t device, inode, size, seconds, nanoseconds;
    } key;
} StoredProgram;

/* Chunks of zeroes are left out, so that a large sparse file stays small. */
static void add_file(Journal *journal, uint64_t file, uint64_t size, int fd, uint64_t start,
                     uint64_t end)
{
    JOURNAL_ADD(journal, RECORD_FILE, 0, file, size);
    uint8_t *chunk = alloc_resize(NULL, CHUNK_SIZE);
    for (ssize_t got; start < end; start += (uint64_t)got) {
        if ((got = pread(fd, chunk, min_u64(end - start, CHUNK_SIZE), (off_t)start)) <= 0)
            break;
        if (chunk[0] || memcmp(chunk, chunk + 1, got - 1) != 0)
            memcpy(JOURNAL_ADD(journal, RECORD_FILE_DATA, got, file, start), chunk, got);
    }
    free(chunk);
}

static uint64_t add_program(StoredFiles *files, int fd, const struct stat *status)
{
    char magic[SELFMAG];
    if (!files->keeps_programs || pread(fd, magic, SELFMAG, 0) != SELFMAG ||
        memcmp(magic, ELFMAG, SELFMAG) != 0)
        return 0;
    StoredProgram program = {{status->st_dev, status->st_ino, status->st_size,
                              status->st_mtim.tv_sec, status->st_mtim.tv_nsec}};
    if (hmgeti(files->programs, program.key) < 0) {
        hmputs(files->programs, program);
        add_file(files->journal, hmlenu(files->programs), status->st_size, fd, 0, status->st_size);
    }
    return hmgeti(files->programs, program.key) + 1;
}

bool file_reference_take(FileReference *reference, int fd, const struct stat *status,
                         const char *known_path)
{
    char link[32];
    if (!status->st_nlink || (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return false;
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, reference->path, sizeof reference->path);
    struct stat named;
    if (length < 0 && known_path && known_path[0] == '/' && stat(known_path, &named) == 0 &&
        named.st_dev == status->st_dev && named.st_ino == status->st_ino)
        length = snprintf(reference->path, sizeof reference->path, "%s", known_path);
    reference->status = *status;
    reference->length = (size_t)length;
    return length > 0;
}

void file_reference_add(const FileReference *reference, Journal *journal)
{
    const struct stat *status = &reference->status;
    memcpy(JOURNAL_ADD(journal, RECORD_FILE_PATH, reference->length, status->st_ino,
                       status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec),
           reference->path, reference->length);
}

bool stored_files_add_mapped(StoredFiles *files, int fd, const Region *region, uint64_t *file)
{
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return false;
    *file = region->shared ? 0 : add_program(files, fd, &status);
    /* A shared file is often made longer after it is mapped. */
    uint64_t end = region->file_offset + (region->end - region->start);
    /* Copying each library would cost every start milliseconds. */
    FileReference reference;
    if (files->stores_paths && file_reference_take(&reference, fd, &status, region->name)) {
        file_reference_add(&reference, files->journal);
        return true;
    }
    if (files->stores_paths &&
        min_u64(end, status.st_size) > region->file_offset + LARGEST_UNNAMED_COPY)
        files->is_incomplete = true;
    else if (!*file)
        add_file(files->journal, 0, region->shared ? end : (uint64_t)status.st_size, fd,
                 region->file_offset, end);
    return true;
}

uint64_t stored_files_add_program(StoredFiles *files, const char *path)
{
    struct stat status;
    if (!files->keeps_programs || stat(path, &status) || !S_ISREG(status.st_mode))
        return 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    uint64_t file = add_program(files, fd, &status);
    close(fd);
    return file;
}

void stored_files_free(StoredFiles *files)
{
    hmfree(files->programs);
}
