/* Open files and folders. Each is a session of its own. */
#include "hle/horizon/services/fs.h"

#include "hle/horizon/files/romfs.h"
#include "hle/horizon/kernel/limits.h"
#include "hle/horizon/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

enum {
    ATTRIBUTE_FOLDER = 1,
    ATTRIBUTE_ARCHIVE = 1 << 16
};

typedef struct FolderEntry {
    uint16_t name[0x106];
    char short_name[10], short_extension[4];
    uint8_t valid, unused;
    uint32_t attributes;
    uint64_t size;
} FolderEntry;

typedef struct OpenNode {
    Node *node; /* NULL for the RomFS */
    uint32_t flags;
    uint64_t start, limit; /* the part that the session can see */
    char *last_listed;     /* so that a listing survives changes to its folder */
} OpenNode;

static const Service file_service, folder_service;

Result fs_result(int64_t error)
{
    switch (error < 0 ? -error : 0) {
    case 0:
        return RESULT_OK;
    case ENOENT:
        return RESULT_FS_NOT_FOUND;
    case EEXIST:
        return 0xc82044be;
    case EISDIR:
    case ENOTDIR:
        return 0xc92044fa;
    case ENOTEMPTY:
        return 0xc92044f0;
    case ENOSPC:
    case EDQUOT:
        return 0xc86044d2;
    case EINVAL:
        return 0xe0e046be;
    case ENAMETOOLONG:
        return 0xe0e046bf;
    default:
        return 0xd9004587; /* access denied */
    }
}

Result fs_set_priority(Horizon *h, IpcRequest *request)
{
    (void)h;
    request->session->priority = (uint32_t)request->in[0].number;
    return RESULT_OK;
}

Result fs_get_priority(Horizon *h, IpcRequest *request)
{
    (void)h;
    request->out[0].number = request->session->priority;
    return RESULT_OK;
}

static Session *open_session(Horizon *h, const Service *service, OpenNode opened)
{
    OpenNode *state = ARENA_NEW(h->arena, OpenNode);
    *state = opened;
    return session_create(h, service, state);
}

Session *file_session(Horizon *h, Node *file, uint32_t open_flags)
{
    return open_session(h, &file_service, (OpenNode){file, open_flags, .limit = INT64_MAX});
}

Session *folder_session(Horizon *h, Node *folder)
{
    return open_session(h, &folder_service, (OpenNode){.node = folder});
}

Session *romfs_session(Horizon *h, uint64_t size)
{
    return open_session(h, &file_service, (OpenNode){.flags = OPEN_READ, .limit = size});
}

static void close_session(Horizon *h, Session *session)
{
    OpenNode *opened = session->state;
    if (opened->node)
        node_close(opened->node);
    arena_free(h->arena, opened->last_listed);
    arena_free(h->arena, opened);
}

/* Older programs keep the handle, but the host's file need not stay open for that. */
static Result close_node(Horizon *h, IpcRequest *request)
{
    (void)h;
    OpenNode *opened = request->session->state;
    if (opened->node)
        node_close(opened->node);
    *opened = (OpenNode){.last_listed = opened->last_listed};
    return RESULT_OK;
}

/* Files. */

static uint64_t visible_size(const OpenNode *file)
{
    if (!file->node)
        return file->limit;
    return min_u64(file->limit, file->node->size - min_u64(file->start, file->node->size));
}

static Result reply_with_count(IpcRequest *request, int64_t count)
{
    request->out[0].number = count < 0 ? 0 : (uint64_t)count;
    return fs_result(count);
}

static Result file_read(Horizon *h, IpcRequest *request)
{
    const OpenNode *file = request->session->state;
    const Value *buffer = &request->in[2];
    uint64_t offset = min_u64(request->in[0].number, visible_size(file));
    uint32_t size =
        min_u64(min_u64(request->in[1].number, buffer->size), visible_size(file) - offset);
    if (!(file->flags & OPEN_READ))
        return RESULT_FS_BAD_OPEN_FLAGS;
    return reply_with_count(request, copy_to_guest(h, file->node ? read_node : read_romfs,
                                                   file->node ? (void *)file->node : h,
                                                   file->start + offset, buffer->address, size));
}

static Result file_write(Horizon *h, IpcRequest *request)
{
    const OpenNode *file = request->session->state;
    const Value *buffer = &request->in[3];
    if (!(file->flags & OPEN_WRITE))
        return RESULT_FS_BAD_OPEN_FLAGS;
    uint64_t offset = request->in[0].number;
    uint32_t size = min_u64(request->in[1].number, buffer->size);
    if (file->flags & OPEN_FIXED_SIZE &&
        (offset > file->node->size || size > file->node->size - offset)) {
        console_refuses(request->caller, FIXED_SIZE_HELP,
                        "what is written past the end of a file in extdata is lost");
        if (offset > file->node->size)
            return RESULT_FS_BEYOND_END;
        size = (uint32_t)(file->node->size - offset);
    }
    return reply_with_count(request, copy_from_guest(h, file->node, offset, buffer->address, size));
}

static Result file_get_size(Horizon *h, IpcRequest *request)
{
    (void)h;
    request->out[0].number = visible_size(request->session->state);
    return RESULT_OK;
}

static Result file_set_size(Horizon *h, IpcRequest *request)
{
    (void)h;
    const OpenNode *file = request->session->state;
    if (file->flags & OPEN_FIXED_SIZE) {
        console_refuses(request->caller, FIXED_SIZE_HELP, "resizing a file in extdata fails");
        return RESULT_FS_UNSUPPORTED_FLAGS;
    }
    return file->flags & OPEN_WRITE ? fs_result(node_resize(file->node, request->in[0].number))
                                    : RESULT_FS_BAD_OPEN_FLAGS;
}

static Result open_again(Horizon *h, IpcRequest *request, OpenNode file)
{
    int error = file.node ? node_open(file.node, false) : 0;
    if (!error)
        request->out[0].object = open_session(h, &file_service, file);
    return fs_result(error);
}

static Result file_open_link(Horizon *h, IpcRequest *request)
{
    return open_again(h, request, *(const OpenNode *)request->session->state);
}

static Result file_open_part(Horizon *h, IpcRequest *request)
{
    const OpenNode *file = request->session->state;
    uint64_t offset = request->in[0].number;
    uint64_t size = request->in[1].number;
    if (offset > visible_size(file) || size > visible_size(file) - offset)
        return fs_result(-EINVAL);
    return open_again(
        h, request,
        (OpenNode){file->node, file->flags & OPEN_READ, file->start + offset, size, NULL});
}

static const Command file_commands[] = {
    COMMAND(0x801, OpenSubFile, file_open_part, IN(U64, U64), OUT(HANDLE)),
    COMMAND(0x802, Read, file_read, IN(U64, U32, BUFFER_W), OUT(U32)),
    COMMAND(0x803, Write, file_write, IN(U64, U32, U32, BUFFER_R), OUT(U32)),
    COMMAND(0x804, GetSize, file_get_size, IN(), OUT(U64)),
    COMMAND(0x805, SetSize, file_set_size, IN(U64), OUT()),
    ANSWER(0x806, GetAttributes, IN(), OUT(U32), ATTRIBUTE_ARCHIVE),
    STUB(0x807, SetAttributes, IN(U32), OUT(), "files keep no attributes"),
    COMMAND(0x808, Close, close_node, IN(), OUT()),
    NO_EFFECT(0x809, Flush, IN(), "writes are not held back"),
    COMMAND(0x80a, SetPriority, fs_set_priority, IN(U32), OUT()),
    COMMAND(0x80b, GetPriority, fs_get_priority, IN(), OUT(U32)),
    COMMAND(0x80c, OpenLinkFile, file_open_link, IN(), OUT(HANDLE)),
};

static const Service file_service = {"fs file", COMMANDS(file_commands), close_session};

/* Folders. */

static void copy_in_capitals(char *out, size_t capacity, const char *text, size_t length)
{
    for (size_t i = 0; i < capacity; i++)
        out[i] = i < length ? (char)toupper((unsigned char)text[i]) : ' ';
}

/* False for what the program could not open. */
static bool describe_entry(Node *child, FolderEntry *entry)
{
    Node *node;
    *entry = (FolderEntry){.valid = true};
    if (node_resolve(child, &node) ||
        utf8_to_utf16(child->name, entry->name, COUNT_OF(entry->name)) < 0)
        return false;
    const char *dot = strrchr(child->name + 1, '.');
    const char *extension = dot ? dot + 1 : "";
    copy_in_capitals(entry->short_name, 8, child->name, strcspn(child->name, "."));
    copy_in_capitals(entry->short_extension, 3, extension, strlen(extension));
    entry->attributes = node->kind == NODE_FOLDER ? ATTRIBUTE_FOLDER : ATTRIBUTE_ARCHIVE;
    entry->size = node->size;
    return true;
}

static Result folder_read(Horizon *h, IpcRequest *request)
{
    OpenNode *folder = request->session->state;
    const Value *buffer = &request->in[1];
    uint64_t capacity = min_u64(request->in[0].number, buffer->size / sizeof(FolderEntry));
    uint64_t *count = &request->out[0].number;
    int error = folder->node ? node_list(folder->node) : -EBADF;
    for (Node *child; !error && *count < capacity &&
                      (child = node_child_after(folder->node, folder->last_listed));) {
        arena_free(h->arena, folder->last_listed);
        folder->last_listed = arena_string(h->arena, child->name);
        FolderEntry entry;
        if (describe_entry(child, &entry))
            device_write(h, buffer->address + (*count)++ * sizeof entry, &entry, sizeof entry);
    }
    return fs_result(error);
}

static const Command folder_commands[] = {
    COMMAND(0x801, Read, folder_read, IN(U32, BUFFER_W), OUT(U32)),
    COMMAND(0x802, Close, close_node, IN(), OUT()),
    COMMAND(0x803, SetPriority, fs_set_priority, IN(U32), OUT()),
    COMMAND(0x804, GetPriority, fs_get_priority, IN(), OUT(U32)),
};

static const Service folder_service = {"fs folder", COMMANDS(folder_commands), close_session};
