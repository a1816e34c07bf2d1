/* Settles an output's path, checks what is there, and replaces it in one step. */
#include "frontend/output/file.h"

#include "core/base/alloc.h"
#include "core/base/path.h"
#include "frontend/output/inputs.h"
#include "frontend/process/descriptor.h"
#include "frontend/process/termination.h"
#include "hle/host/host.h"

#include "hle/horizon/formats/title.h"
#include <ar.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40 /* as in Linux */
};

bool output_disk_is_full(int error)
{
    return error == ENOSPC || error == EDQUOT;
}

bool output_failed(const OutputFile *output, int error, Failure *failure)
{
    if (error == OUTPUT_IS_INPUT || error == OUTPUT_IS_PROGRAM)
        fail(failure, STATUS_OWN_FAILURE, "will not write over %s, which %s", output->path,
             error == OUTPUT_IS_INPUT ? "the run uses" : "is a program");
    else
        fail(failure, STATUS_OWN_FAILURE, "cannot write %s: %s", output->path, strerror(error));
    errno = error;
    return false;
}

char *output_expand(const char *pattern, const char *program)
{
    const char *slash = strrchr(program, '/');
    char *path = NULL;
    size_t size = 0;
    FILE *out = alloc_stream(&path, &size);
    for (const char *at = pattern; *at; at++) {
        const bool is_code = at[0] == '%' && at[1] && strchr("np%", at[1]);
        at += is_code;
        if (is_code && *at == 'n')
            (void)fputs(slash ? slash + 1 : program, out);
        else if (is_code && *at == 'p')
            (void)fprintf(out, "%d", (int)getpid());
        else
            (void)fputc(*at, out);
    }
    alloc_stream_end(out);
    return path;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool output_keep_open(OutputFile *output, int fd, Failure *failure)
{
    if (fd < 0)
        return output_failed(output, errno, failure);
    output->fd = host_hide_descriptor(fd);
    output->is_open = true;
    return true;
}

/* Also takes links and dots out of the folder's name, so that one file has one path. */
static bool check_folder(OutputFile *output, Failure *failure)
{
    char *copy = alloc_string(output->path);
    char *folder = realpath(dirname(copy), NULL);
    const bool usable = folder && access(folder, W_OK | X_OK) == 0;
    const int error = errno;
    free(copy);
    if (usable) {
        char *given = output->path;
        output->path = alloc_printf("%s%s", strcmp(folder, "/") ? folder : "", strrchr(given, '/'));
        free(given);
    }
    free(folder);
    return usable || output_failed(output, error, failure);
}

/* The file that a link names need not exist yet, and the link is not ours to replace. */
static void follow_dangling_links(OutputFile *output)
{
    char target[PATH_MAX];
    ssize_t length;
    for (int links = 0;
         links < MAX_LINKS && (length = readlink(output->path, target, sizeof target)) > 0;
         links++) {
        char *link = output->path;
        const int kept = target[0] == '/' ? 0 : (int)(strrchr(link, '/') + 1 - link);
        output->path = alloc_printf("%.*s%.*s", kept, link, (int)length, target);
        free(link);
    }
}

bool output_prepare(OutputFile *output, const char *program, Failure *failure)
{
    char *expanded = output_expand(output->pattern, program);
    output->path = absolute_path(strcmp(expanded, "-") == 0 ? "/dev/stdout" : expanded);
    free(expanded);

    struct stat file;
    struct stat other;
    if (stat(output->path, &file) != 0) {
        if (errno != ENOENT)
            return output_failed(output, errno, failure);
        follow_dangling_links(output);
        return strrchr(output->path, '/')[1] ? check_folder(output, failure)
                                             : output_failed(output, EISDIR, failure);
    }
    /* A duplicate shares the position, so that what the guest writes there is kept. */
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fstat(fd, &other) == 0 && same_file(&file, &other))
            return output_keep_open(output, fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), failure);
    }
    char *real = S_ISREG(file.st_mode) ? realpath(output->path, NULL) : NULL;
    if (!real)
        return output_keep_open(output, open(output->path, O_WRONLY | O_APPEND | O_CLOEXEC),
                                failure);
    free(output->path);
    output->path = real;
    if (!output_may_replace(output, failure))
        return false;
    return access(real, W_OK) == 0 ? check_folder(output, failure)
                                   : output_failed(output, errno, failure);
}

bool output_is_apart(const OutputFile *output, const OutputFile *other, Failure *failure)
{
    return output->is_open || !other->path || strcmp(output->path, other->path) != 0 ||
           fail(failure, STATUS_OWN_FAILURE, "two outputs would both be %s", output->path);
}

/* Judged by its contents, since on some file systems every file is executable. */
static bool is_program(const char *path)
{
    static const char *const signatures[] = {ELFMAG, ARMAG, "#!"};
    union {
        Elf32_Ehdr elf; /* e_type is at the same place in a 64-bit file */
        uint8_t bytes[TITLE_HEAD_SIZE];
    } head = {.bytes = {0}};
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    (void)!pread(fd, &head, sizeof head, 0);
    close(fd);
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (memcmp(&head, signatures[i], strlen(signatures[i])) == 0)
            return head.elf.e_ident[EI_MAG0] != ELFMAG0 || head.elf.e_type != ET_CORE;
    }
    return image_is_packed(head.bytes, sizeof head.bytes);
}

bool output_may_replace(const OutputFile *output, Failure *failure)
{
    if (is_program(output->path))
        return output_failed(output, OUTPUT_IS_PROGRAM, failure);
    return !inputs_include(output->path) || output_failed(output, OUTPUT_IS_INPUT, failure);
}

int output_create(const OutputFile *output, const char *path, int flags, const char *earlier)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags,
                        output->is_private ? S_IRUSR | S_IWUSR : DEFFILEMODE);
    struct stat status;
    if (fd >= 0 && output->is_private)
        (void)fchmod(fd, S_IRUSR | S_IWUSR);
    else if (fd >= 0 && stat(earlier, &status) == 0)
        (void)fchmod(fd, status.st_mode & ACCESSPERMS);
    return fd;
}

typedef struct Sink {
    int fd;
    int error;
} Sink;

static ssize_t sink_write(void *cookie, const char *data, size_t size)
{
    Sink *sink = cookie;
    if (!sink->error)
        sink->error = write_whole(sink->fd, data, size);
    return sink->error ? 0 : (ssize_t)size;
}

static int write_through(int fd, OutputWriter *writer, const void *context)
{
    Sink sink = {.fd = fd};
    FILE *stream = fopencookie(&sink, "w", (cookie_io_functions_t){.write = sink_write});
    if (!stream)
        return errno;
    writer(stream, context);
    (void)fclose(stream);
    return sink.error;
}

static int write_and_rename(const OutputFile *output, OutputWriter *writer, const void *context)
{
    /* Hidden, and of a length that suits any name. */
    const int folder_length = (int)(strrchr(output->path, '/') - output->path);
    char *draft = alloc_printf("%.*s/.faultline-%d", folder_length, output->path, (int)getpid());
    const sigset_t mask = termination_hold(); /* so that no draft is left behind */
    (void)unlink(draft);
    int fd = output_create(output, draft, O_EXCL, output->path);
    int error = fd < 0 ? errno : 0;
    if (fd >= 0) {
        error = write_through(fd, writer, context);
        if (close(fd) != 0 && !error)
            error = errno;
        if (!error && rename(draft, output->path) != 0)
            error = errno;
        if (error)
            (void)unlink(draft);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    free(draft);
    return error;
}

bool output_replace(const OutputFile *output, OutputWriter *writer, const void *context,
                    Failure *failure)
{
    /* With no pattern the name is of our own choosing, as in a campaign's folder. */
    if (output->pattern && !output->is_open && !output_may_replace(output, failure))
        return false;
    int error = output->is_open ? write_through(output->fd, writer, context)
                                : write_and_rename(output, writer, context);
    return !error || output_failed(output, error, failure);
}
