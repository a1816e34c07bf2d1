/* Serves each of GDB's File-I/O calls. */
#include "hle/horizon/libctru/debugger_files.h"

#include "hle/horizon/files/storage.h"
#include "hle/horizon/output/output.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct FileRequest {
    char magic[4];
    uint32_t version;
    char function[17];
    char format[9]; /* cleared to show that the request was served */
    uint64_t arguments[8];
    uint32_t string_sizes[8];
    int64_t result;
    int32_t error;
    uint32_t interrupted;
} FileRequest;

enum {
    OPEN_ACCESS = 3,
    OPEN_READ_ONLY = 0,
    OPEN_WRITE_ONLY = 1,
    OPEN_APPEND = 0x8,
    OPEN_CREATE = 0x200,
    OPEN_TRUNCATE = 0x400,
    OPEN_EXCLUSIVE = 0x800,
    STANDARD_STREAMS = 3,
    MAX_FILES = 64,
};

typedef struct OpenFile {
    Node *node;
    uint32_t flags;
    uint64_t position;
} OpenFile;

typedef struct DebuggerFiles {
    OpenFile files[MAX_FILES];
} DebuggerFiles;

/* Each call has its first two arguments as paths too, if it takes any. */
typedef struct Call {
    Horizon *horizon;
    const uint64_t *arguments;
    char paths[2][PATH_MAX];
    uint32_t fd;
    OpenFile *file; /* NULL unless the first argument is an open file */
} Call;

static int64_t call_open(Call *call)
{
    OpenFile *files = call->horizon->debugger_files->files;
    Volume *card = storage_card(call->horizon);
    uint32_t flags = (uint32_t)call->arguments[1];
    bool writes = (flags & OPEN_ACCESS) != OPEN_READ_ONLY;
    int fd = STANDARD_STREAMS;
    while (fd < MAX_FILES && files[fd].node)
        fd++;
    if (fd == MAX_FILES)
        return -EMFILE;
    Node *node;
    int error = flags & OPEN_CREATE && flags & OPEN_EXCLUSIVE
                    ? volume_create(card, call->paths[0], NODE_FILE, &node)
                    : 0;
    if (error || (error = storage_open(card, call->paths[0], writes, flags & OPEN_CREATE, &node)))
        return error;
    if (writes && flags & OPEN_TRUNCATE && (error = node_resize(node, 0))) {
        node_close(node);
        return error;
    }
    files[fd] = (OpenFile){node, flags, 0};
    return fd;
}

static int64_t call_close(Call *call)
{
    if (!call->file)
        return call->fd < STANDARD_STREAMS ? 0 : -EBADF;
    node_close(call->file->node);
    call->file->node = NULL;
    return 0;
}

static int64_t advance(OpenFile *file, int64_t count)
{
    if (count > 0)
        file->position += (uint64_t)count;
    return count;
}

static int64_t call_read(Call *call)
{
    Horizon *h = call->horizon;
    uint32_t address = (uint32_t)call->arguments[1];
    uint32_t size = (uint32_t)call->arguments[2];
    if (call->fd == STDIN_FILENO) {
        char text[4096];
        long got =
            HOST_CALL(h->run->host, SYS_read, STDIN_FILENO, text, min_u64(size, sizeof text));
        return got <= 0 || mem_write(h->memory, address, text, (size_t)got) ? got : -EFAULT;
    }
    OpenFile *file = call->file;
    if (!file || (file->flags & OPEN_ACCESS) == OPEN_WRITE_ONLY)
        return -EBADF;
    return advance(file, copy_to_guest(h, read_node, file->node, file->position, address, size));
}

static int64_t call_write(Call *call)
{
    Horizon *h = call->horizon;
    uint32_t address = (uint32_t)call->arguments[1];
    uint32_t size = (uint32_t)call->arguments[2];
    if (call->fd == STDOUT_FILENO || call->fd == STDERR_FILENO) {
        Channel channel = call->fd == STDOUT_FILENO ? CHANNEL_STDOUT : CHANNEL_STDERR;
        return output_from_guest(h, channel, address, size) ? (int64_t)size : -EFAULT;
    }
    OpenFile *file = call->file;
    if (!file || (file->flags & OPEN_ACCESS) == OPEN_READ_ONLY)
        return -EBADF;
    if (file->flags & OPEN_APPEND)
        file->position = file->node->size;
    return advance(file, copy_from_guest(h, file->node, file->position, address, size));
}

static int64_t call_lseek(Call *call)
{
    OpenFile *file = call->file;
    if (!file)
        return call->fd < STANDARD_STREAMS ? -ESPIPE : -EBADF;
    const uint64_t origins[] = {0, file->position, file->node->size};
    uint32_t whence = (uint32_t)call->arguments[2];
    if (whence >= COUNT_OF(origins) || origins[whence] + call->arguments[1] > INT64_MAX)
        return -EINVAL;
    file->position = origins[whence] + call->arguments[1];
    return (int64_t)file->position;
}

static int64_t call_rename(Call *call)
{
    Volume *card = storage_card(call->horizon);
    Node *node;
    Node *replaced;
    int error = volume_find_entry(card, call->paths[0], &node);
    if (!error && !volume_find_entry(card, call->paths[1], &replaced) && replaced != node &&
        replaced->kind == NODE_FILE && node->kind == NODE_FILE)
        error = node_remove(replaced);
    return error ? error : node_move(node, call->paths[1]);
}

static int64_t call_unlink(Call *call)
{
    Node *node;
    int error = volume_find_entry(storage_card(call->horizon), call->paths[0], &node);
    if (error)
        return error;
    return node->kind == NODE_FOLDER ? -EPERM : node_remove(node);
}

static int64_t reply_big_endian(const Call *call, uint64_t address, uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = htobe32(words[i]);
    return mem_write(call->horizon->memory, address, words, count * sizeof *words) ? 0 : -EFAULT;
}

/* A NULL node is a standard stream. */
static int64_t reply_status(const Call *call, const Node *node)
{
    enum {
        MODE = 2,
        LINKS,
        SIZE = 7,
        BLOCK_SIZE = 10,
        BLOCKS = 12,
        TIMES,
        WORDS = 16
    };
    uint32_t status[WORDS] = {[MODE] = S_IFCHR | 0600, [LINKS] = 1, [BLOCK_SIZE] = 512};
    if (node) {
        status[MODE] = node->kind == NODE_FOLDER ? S_IFDIR | 0777 : S_IFREG | 0666;
        status[SIZE] = (uint32_t)(node->size >> 32);
        status[SIZE + 1] = (uint32_t)node->size;
        status[BLOCKS] = (uint32_t)((node->size + 511) / 512);
        status[TIMES] = status[TIMES + 1] = status[TIMES + 2] = (uint32_t)node->modified;
    }
    return reply_big_endian(call, call->arguments[1], status, COUNT_OF(status));
}

static int64_t call_stat(Call *call)
{
    Node *node;
    int error = volume_find(storage_card(call->horizon), call->paths[0], &node);
    return error ? error : reply_status(call, node);
}

static int64_t call_fstat(Call *call)
{
    if (!call->file && call->fd >= STANDARD_STREAMS)
        return -EBADF;
    return reply_status(call, call->file ? call->file->node : NULL);
}

/* libctru pads the seconds to the alignment of the 64-bit microseconds. */
static int64_t call_gettimeofday(Call *call)
{
    uint64_t now = host_realtime_ns(call->horizon->run->host);
    uint32_t time[] = {(uint32_t)(now / SECOND_NS), 0, 0, now % SECOND_NS / 1000};
    return reply_big_endian(call, call->arguments[0], time, COUNT_OF(time));
}

static int64_t call_isatty(Call *call)
{
    return call->fd == STDOUT_FILENO && call->horizon->options->frontend.stdout_is_terminal;
}

/* A program must not run the host's commands. */
static int64_t call_system(Call *call)
{
    (void)call;
    return -EPERM;
}

static const struct {
    const char *name;
    int64_t (*run)(Call *call);
    size_t paths;
} functions[] = {
    {"open", call_open, 1},     {"close", call_close, 0},
    {"read", call_read, 0},     {"write", call_write, 0},
    {"lseek", call_lseek, 0},   {"rename", call_rename, 2},
    {"unlink", call_unlink, 1}, {"stat", call_stat, 1},
    {"fstat", call_fstat, 0},   {"gettimeofday", call_gettimeofday, 0},
    {"isatty", call_isatty, 0}, {"system", call_system, 0},
};

static int64_t run(Horizon *h, const Thread *caller, const FileRequest *request)
{
    OpenFile *files = STATE(h, debugger_files)->files;
    Call call;
    call.horizon = h;
    call.arguments = request->arguments;
    call.fd = (uint32_t)request->arguments[0];
    call.file = call.fd < MAX_FILES && files[call.fd].node ? &files[call.fd] : NULL;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (strncmp(request->function, functions[i].name, sizeof request->function) != 0)
            continue;
        for (size_t path = 0; path < functions[i].paths; path++) {
            ssize_t length =
                mem_read_string(h->memory, request->arguments[path], call.paths[path], PATH_MAX);
            if (length < 0)
                return length;
        }
        return functions[i].run(&call);
    }
    findings_unimplemented(h->machine, caller->task->thread,
                           "the GDB File-I/O call \"%.16s\" is not implemented", request->function);
    return -ENOSYS;
}

/* GDB's numbers are Linux's as far as EROFS. */
static int32_t gdb_error(int64_t error)
{
    enum {
        GDB_ENOSYS = 88,
        GDB_ENAMETOOLONG = 91,
        GDB_EUNKNOWN = 9999
    };
    if (error <= EROFS)
        return (int32_t)error;
    return error == ENOSYS ? GDB_ENOSYS : error == ENAMETOOLONG ? GDB_ENAMETOOLONG : GDB_EUNKNOWN;
}

void debugger_files_serve(Horizon *h, const Thread *caller, uint32_t address)
{
    FileRequest request;
    if (mem_accessible(h->memory, address, sizeof request, ACCESS_WRITE) < sizeof request)
        return;
    device_read(h, address, &request, sizeof request);
    if (memcmp(request.magic, "GDB", sizeof request.magic) != 0)
        return;
    int64_t result = run(h, caller, &request);
    memset(request.format, 0, sizeof request.format);
    request.result = result < 0 ? -1 : result;
    request.error = result < 0 ? gdb_error(-result) : 0;
    request.interrupted = 0;
    device_write(h, address, &request, sizeof request);
}
