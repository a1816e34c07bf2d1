/* fs:USER: archives, and the paths in them. */
#include "hle/horizon/services/fs.h"

#include "hle/horizon/files/romfs.h"
#include "hle/horizon/files/saves.h"
#include "hle/horizon/files/version.h"
#include "hle/horizon/kernel/limits.h"
#include "hle/horizon/services/services.h"
#include "hle/horizon/text.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define RESULT_FS_NO_ARCHIVE 0xc8804465U
#define RESULT_FS_NO_MEDIUM 0xc8804464U
#define RESULT_FS_NO_SAVE 0xc8a04478U
/* By this one, libctru's rename knows to delete the target and try again. */
#define RESULT_FS_TARGET_EXISTS 0xc82047fcU

enum {
    ARCHIVE_ROMFS = 3,
    ARCHIVE_SAVE_DATA,
    ARCHIVE_EXTRA_DATA = 6,
    ARCHIVE_SHARED_EXTRA_DATA,
    ARCHIVE_SYSTEM_SAVE_DATA,
    ARCHIVE_SD_CARD,
    ARCHIVE_SD_CARD_WRITE_ONLY,
    ARCHIVE_TITLE = 0x2345678a,
};

enum {
    PATH_EMPTY = 1,
    PATH_BINARY,
    PATH_ASCII,
    PATH_UTF16
};
enum {
    MEDIA_NAND,
    MEDIA_SD
};

/* What the card claims to be: 4 GiB, half of it free. */
enum {
    SECTOR_SIZE = 512,
    CLUSTER_SIZE = 32768,
    CLUSTERS = 131072,
    FREE_CLUSTERS = CLUSTERS / 2
};

/* Archives. */

/* An archive's handle is the card's or the RomFS's, or else names a save: its kind, then its id. */
enum {
    CARD_HANDLE = 1,
    ROMFS_HANDLE,
    FIRST_SAVE_HANDLE
};

static uint64_t handle_of_save(Save save)
{
    return join_words(FIRST_SAVE_HANDLE + save.kind, save.id);
}

static bool save_of_handle(uint64_t handle, Save *save)
{
    *save = (Save){(uint32_t)handle - FIRST_SAVE_HANDLE, (uint32_t)(handle >> 32)};
    return (uint32_t)handle - FIRST_SAVE_HANDLE <= SAVE_SYSTEM;
}

/* False unless the archive is a kind of save. Its path is its medium, then its id. */
static bool save_at(Horizon *h, uint64_t archive, const Value *path, Save *save)
{
    uint32_t words[2] = {0};
    buffer_read(h, path, words, sizeof words);
    *save = archive == ARCHIVE_SAVE_DATA
                ? (Save){SAVE_OWN, 0}
                : (Save){SAVE_EXTDATA + archive - ARCHIVE_EXTRA_DATA, words[1]};
    return archive == ARCHIVE_SAVE_DATA ||
           (archive >= ARCHIVE_EXTRA_DATA && archive <= ARCHIVE_SYSTEM_SAVE_DATA);
}

static Result save_result(int error)
{
    return error == -ENOENT ? RESULT_FS_NO_SAVE : fs_result(error);
}

/* No title is installed and no game card is in. A console would have the system's own. */
static Result find_title(Horizon *h, const IpcRequest *request, const Value *path)
{
    uint32_t words[3] = {0};
    buffer_read(h, path, words, sizeof words);
    if ((uint8_t)words[2] == MEDIA_NAND)
        findings_unimplemented(h->machine, request->caller->task->thread,
                               "the system title %08x%08x is Nintendo's, and is not here", words[1],
                               words[0]);
    return RESULT_FS_NOT_FOUND;
}

static Result find_archive(Horizon *h, const IpcRequest *request, uint64_t archive,
                           const Value *path, uint64_t *handle)
{
    *handle = CARD_HANDLE;
    if (archive == ARCHIVE_SD_CARD || archive == ARCHIVE_SD_CARD_WRITE_ONLY)
        return RESULT_OK;
    *handle = ROMFS_HANDLE;
    if (archive == ARCHIVE_ROMFS)
        return romfs_find(h) ? RESULT_OK : RESULT_FS_NO_MEDIUM;
    *handle = 0;
    if (archive == ARCHIVE_TITLE)
        return find_title(h, request, path);
    Save save;
    if (!save_at(h, archive, path, &save)) {
        findings_unimplemented(h->machine, request->caller->task->thread,
                               "the fs archive 0x%x is not implemented", (uint32_t)archive);
        return RESULT_FS_NOT_FOUND;
    }
    Result result = save_result(save_open(h, save));
    *handle = failed(result) ? 0 : handle_of_save(save);
    return result;
}

static Result open_archive(Horizon *h, IpcRequest *request)
{
    return find_archive(h, request, request->in[0].number, &request->in[3],
                        &request->out[0].number);
}

static Result check_archive(Horizon *h, IpcRequest *request)
{
    (void)h;
    Save save;
    uint64_t handle = request->in[0].number;
    return handle == CARD_HANDLE || handle == ROMFS_HANDLE || save_of_handle(handle, &save)
               ? RESULT_OK
               : RESULT_FS_NO_ARCHIVE;
}

static Result format_save(Horizon *h, IpcRequest *request)
{
    Save save;
    bool is_save = save_at(h, request->in[0].number, &request->in[4], &save);
    return fs_result(is_save ? save_format(h, save) : -EINVAL);
}

/* The first two arguments are the medium and the id. */
static Save extdata_of(const IpcRequest *request)
{
    bool shared = (uint8_t)request->in[0].number == MEDIA_NAND;
    return (Save){shared ? SAVE_SHARED_EXTDATA : SAVE_EXTDATA, (uint32_t)request->in[1].number};
}

static Result create_extra_data(Horizon *h, IpcRequest *request)
{
    return fs_result(save_create(h, extdata_of(request)));
}

static Result delete_extra_data(Horizon *h, IpcRequest *request)
{
    return save_result(save_delete(h, extdata_of(request)));
}

static Result list_extra_data(Horizon *h, IpcRequest *request)
{
    SaveKind kind = (uint8_t)request->in[3].number ? SAVE_SHARED_EXTDATA : SAVE_EXTDATA;
    uint32_t id_size =
        request->in[2].number == sizeof(uint32_t) ? sizeof(uint32_t) : sizeof(uint64_t);
    const Value *out = &request->in[4];
    uint32_t ids[1024];
    size_t count = save_list(h, kind, ids, min_u64(COUNT_OF(ids), out->size / id_size));
    for (size_t i = 0; i < count; i++)
        device_write(h, out->address + i * id_size, &(uint64_t){ids[i]}, id_size);
    request->out[0].number = count;
    return RESULT_OK;
}

static Result create_system_save(Horizon *h, IpcRequest *request)
{
    return fs_result(save_create(h, (Save){SAVE_SYSTEM, (uint32_t)request->in[1].number}));
}

static Result delete_system_save(Horizon *h, IpcRequest *request)
{
    return save_result(save_delete(h, (Save){SAVE_SYSTEM, (uint32_t)request->in[1].number}));
}

/* Saves of one kind share theirs. */
typedef struct Archives {
    uint32_t priorities[FIRST_SAVE_HANDLE + SAVE_SYSTEM + 1];
} Archives;

static Result set_archive_priority(Horizon *h, IpcRequest *request)
{
    Result result = check_archive(h, request);
    if (!failed(result))
        STATE(h, archives)->priorities[(uint32_t)request->in[0].number] =
            (uint32_t)request->in[1].number;
    return result;
}

static Result get_archive_priority(Horizon *h, IpcRequest *request)
{
    Result result = check_archive(h, request);
    if (!failed(result))
        request->out[0].number = STATE(h, archives)->priorities[(uint32_t)request->in[0].number];
    return result;
}

static Result get_launch_info(Horizon *h, IpcRequest *request)
{
    request->out[0].number = h->program_id;
    request->out[1].number = MEDIA_SD;
    return RESULT_OK;
}

static Result get_free_bytes(Horizon *h, IpcRequest *request)
{
    request->out[0].number = (uint64_t)FREE_CLUSTERS * CLUSTER_SIZE;
    return check_archive(h, request);
}

/* Paths. */

/* A path in an open archive, as a path on the card. */
typedef struct ArchivePath {
    Volume *volume;
    bool is_root; /* of a save */
    bool is_extdata;
    char path[PATH_MAX];
} ArchivePath;

/* Appends `path` to the save's folder. A `..` cannot lead out of that. */
static int locate_in_save(Horizon *h, Save save, char *path, ArchivePath *place)
{
    const size_t root = save_path(h, save, place->path);
    size_t length = root;
    for (const char *name; (name = strsep(&path, "/"));) {
        if (strcmp(name, "..") == 0) {
            if (length == root)
                return -EINVAL;
            length = (size_t)((char *)memrchr(place->path, '/', length) - place->path);
        } else if (name[0] && strcmp(name, ".") != 0) {
            if (length + 1 + strlen(name) >= sizeof place->path)
                return -ENAMETOOLONG;
            length += (size_t)sprintf(place->path + length, "/%s", name);
        }
    }
    place->path[length] = '\0';
    place->is_root = length == root;
    place->is_extdata = save.kind == SAVE_EXTDATA || save.kind == SAVE_SHARED_EXTDATA;
    return 0;
}

static Result locate(Horizon *h, IpcRequest *request, uint64_t archive, uint64_t type,
                     const Value *path, ArchivePath *place)
{
    uint16_t raw[PATH_MAX / 2] = {0};
    char text[PATH_MAX];
    Save save;
    place->volume = storage_card(h);
    place->is_root = place->is_extdata = false;
    if (!save_of_handle(archive, &save) && archive != CARD_HANDLE)
        return RESULT_FS_NO_ARCHIVE;
    if (type != PATH_EMPTY && type != PATH_ASCII && type != PATH_UTF16)
        return fs_result(-EINVAL);
    if (type != PATH_EMPTY && buffer_read(h, path, raw, sizeof raw - 2) < path->size)
        return fs_result(-ENAMETOOLONG);
    if (type != PATH_UTF16)
        memcpy(text, raw, sizeof text);
    else if (utf16_to_utf8(raw, COUNT_OF(raw), text, sizeof text) < 0)
        return fs_result(-EINVAL);
    (void)snprintf(request->detail, sizeof request->detail, "%.*s", (int)sizeof request->detail - 1,
                   text);
    if (archive != CARD_HANDLE)
        return fs_result(locate_in_save(h, save, text, place));
    memcpy(place->path, text, strlen(text) + 1);
    return RESULT_OK;
}

/* Most commands start with an unused word, the archive and the path's type. */
static Result locate_usual(Horizon *h, IpcRequest *request, size_t path_index, ArchivePath *place)
{
    return locate(h, request, request->in[1].number, request->in[2].number,
                  &request->in[path_index], place);
}

/* libctru wants to pass this file on to the DSP, which here needs none. */
static bool is_firmware(const ArchivePath *place)
{
    return strcasecmp(place->path, "/3ds/dspfirm.cdc") == 0;
}

static Result open_at(Horizon *h, IpcRequest *request, ArchivePath *place, uint32_t flags)
{
    Node *file;
    if (!(flags & (OPEN_READ | OPEN_WRITE)))
        return RESULT_FS_BAD_OPEN_FLAGS;
    if (place->is_extdata && flags & OPEN_CREATE) {
        console_refuses(request->caller, FIXED_SIZE_HELP,
                        "opening a file in extdata with the create flag fails");
        return RESULT_FS_UNSUPPORTED_FLAGS;
    }
    /* Whatever the flags say. */
    if (place->is_extdata)
        flags = OPEN_READ | OPEN_WRITE | OPEN_FIXED_SIZE;
    else
        flags &= ~OPEN_FIXED_SIZE;
    int error =
        storage_open(place->volume, place->path, flags & OPEN_WRITE, flags & OPEN_CREATE, &file);
    if (error == -ENOENT && flags == OPEN_READ && is_firmware(place))
        error = storage_open_firmware(h, &file);
    if (!error)
        request->out[0].object = file_session(h, file, flags);
    return fs_result(error);
}

/* The program gets the whole image as one file. Other paths name parts that only a title has. */
static Result open_romfs(Horizon *h, IpcRequest *request, const Value *path)
{
    uint32_t part = 0;
    if (buffer_read(h, path, &part, sizeof part) == sizeof part && part != 0)
        return RESULT_FS_NOT_FOUND;
    uint64_t size = romfs_find(h);
    request->out[0].object = size ? romfs_session(h, size) : NULL;
    return size ? RESULT_OK : RESULT_FS_NO_MEDIUM;
}

static Result open_file(Horizon *h, IpcRequest *request)
{
    if (request->in[1].number == ROMFS_HANDLE)
        return open_romfs(h, request, &request->in[6]);
    ArchivePath place;
    Result result = locate_usual(h, request, 6, &place);
    return failed(result) ? result : open_at(h, request, &place, (uint32_t)request->in[4].number);
}

static bool open_version_title(Horizon *h, IpcRequest *request)
{
    uint64_t title = 0;
    Node *image;
    buffer_read(h, &request->in[8], &title, sizeof title);
    if (version_open_title(h, title, &image))
        return false;
    request->out[0].object = file_session(h, image, OPEN_READ);
    return true;
}

static Result open_file_directly(Horizon *h, IpcRequest *request)
{
    if (request->in[1].number == ARCHIVE_TITLE && open_version_title(h, request))
        return RESULT_OK;
    if (request->in[1].number == ARCHIVE_ROMFS)
        return open_romfs(h, request, &request->in[9]);
    uint64_t archive;
    ArchivePath place;
    Result result = find_archive(h, request, request->in[1].number, &request->in[8], &archive);
    if (!failed(result))
        result = locate(h, request, archive, request->in[4].number, &request->in[9], &place);
    return failed(result) ? result : open_at(h, request, &place, (uint32_t)request->in[6].number);
}

static Result open_folder(Horizon *h, IpcRequest *request)
{
    ArchivePath place;
    Node *folder;
    Result result =
        locate(h, request, request->in[0].number, request->in[1].number, &request->in[3], &place);
    if (failed(result))
        return result;
    int error = volume_find(place.volume, place.path, &folder);
    if (!error)
        error = folder->kind == NODE_FOLDER ? node_open(folder, false) : -ENOTDIR;
    if (!error)
        request->out[0].object = folder_session(h, folder);
    return fs_result(error);
}

static Result create_file(Horizon *h, IpcRequest *request)
{
    ArchivePath place;
    Node *file;
    Result result = locate_usual(h, request, 6, &place);
    if (failed(result))
        return result;
    if (place.is_extdata && request->in[5].number == 0) {
        console_refuses(request->caller, FIXED_SIZE_HELP,
                        "creating an empty file in extdata fails");
        return RESULT_FS_UNSUPPORTED_FLAGS;
    }
    int error = volume_create(place.volume, place.path, NODE_FILE, &file);
    if (error || (error = node_open(file, true)))
        return fs_result(error);
    error = node_resize(file, request->in[5].number);
    int removal_error = error ? node_remove(file) : 0;
    node_close(file);
    return fs_result(removal_error ? removal_error : error);
}

static Result create_folder(Horizon *h, IpcRequest *request)
{
    ArchivePath place;
    Node *folder;
    Result result = locate_usual(h, request, 5, &place);
    return failed(result)
               ? result
               : fs_result(volume_create(place.volume, place.path, NODE_FOLDER, &folder));
}

/* A link counts as what it leads to, but it is the link that gets removed or moved. */
static Result find_entry(Horizon *h, IpcRequest *request, size_t path_index, NodeKind kind,
                         Node **entry)
{
    ArchivePath place;
    Node *target;
    Result result = locate_usual(h, request, path_index, &place);
    if (failed(result))
        return result;
    int error = volume_find_entry(place.volume, place.path, entry);
    if (place.is_root)
        error = -EINVAL;
    if (!error)
        error = node_resolve(*entry, &target);
    return fs_result(error || target->kind == kind ? error : -EISDIR);
}

static Result remove_entry(Horizon *h, IpcRequest *request, NodeKind kind, bool with_contents)
{
    Node *entry;
    Result result = find_entry(h, request, 4, kind, &entry);
    if (failed(result))
        return result;
    int error =
        with_contents && entry->kind == NODE_FOLDER && entry->parent ? node_empty(entry) : 0;
    return fs_result(error ? error : node_remove(entry));
}

static Result delete_file(Horizon *h, IpcRequest *request)
{
    return remove_entry(h, request, NODE_FILE, false);
}

static Result delete_folder(Horizon *h, IpcRequest *request)
{
    return remove_entry(h, request, NODE_FOLDER, false);
}

static Result delete_tree(Horizon *h, IpcRequest *request)
{
    return remove_entry(h, request, NODE_FOLDER, true);
}

static Result move_entry(Horizon *h, IpcRequest *request, NodeKind kind)
{
    Node *entry;
    ArchivePath to;
    Result result = find_entry(h, request, 7, kind, &entry);
    if (!failed(result))
        result =
            locate(h, request, request->in[4].number, request->in[5].number, &request->in[8], &to);
    if (failed(result))
        return result;
    bool same_archive = request->in[1].number == request->in[4].number;
    int error = same_archive ? node_move(entry, to.path) : -EINVAL;
    return error == -EEXIST ? RESULT_FS_TARGET_EXISTS : fs_result(error);
}

static Result rename_file(Horizon *h, IpcRequest *request)
{
    return move_entry(h, request, NODE_FILE);
}

static Result rename_folder(Horizon *h, IpcRequest *request)
{
    return move_entry(h, request, NODE_FOLDER);
}

static Result control_archive(Horizon *h, IpcRequest *request)
{
    enum {
        COMMIT,
        GET_TIMESTAMP
    };
    uint64_t action = request->in[1].number;
    if (action == COMMIT)
        return check_archive(h, request);
    if (action != GET_TIMESTAMP) {
        findings_unimplemented(h->machine, request->caller->task->thread,
                               "fs ControlArchive action 0x%x is not implemented",
                               (uint32_t)action);
        return RESULT_NOT_IMPLEMENTED;
    }
    ArchivePath place;
    Node *node;
    Result result = locate(h, request, request->in[0].number, PATH_UTF16, &request->in[4], &place);
    if (failed(result) || failed(result = fs_result(volume_find(place.volume, place.path, &node))))
        return result;
    int64_t time =
        (int64_t)max_u64(node->modified * 1000, MS_FROM_1970_TO_2000) - MS_FROM_1970_TO_2000;
    buffer_write(h, &request->in[5], &time, sizeof time);
    return RESULT_OK;
}

#define ENTRY IN(U32, U64, U32, U32, STATIC)
#define TWO_ENTRIES IN(U32, U64, U32, U32, U64, U32, U32, STATIC, STATIC)
/* clang-format off */
#define CAPACITY(id, name, in) \
    {id, #name, in, OUT(U32, U32, U32, U32), .answers = {SECTOR_SIZE, CLUSTER_SIZE, CLUSTERS, FREE_CLUSTERS}}
/* clang-format on */

static const Command commands[] = {
    NO_EFFECT(0x801, Initialize, IN(PID), "there is one client"),
    COMMAND(0x802, OpenFile, open_file, IN(U32, U64, U32, U32, U32, U32, STATIC), OUT(HANDLE)),
    COMMAND(0x803, OpenFileDirectly, open_file_directly,
            IN(U32, U32, U32, U32, U32, U32, U32, U32, STATIC, STATIC), OUT(HANDLE)),
    COMMAND(0x804, DeleteFile, delete_file, ENTRY, OUT()),
    COMMAND(0x805, RenameFile, rename_file, TWO_ENTRIES, OUT()),
    COMMAND(0x806, DeleteDirectory, delete_folder, ENTRY, OUT()),
    COMMAND(0x807, DeleteDirectoryRecursively, delete_tree, ENTRY, OUT()),
    COMMAND(0x808, CreateFile, create_file, IN(U32, U64, U32, U32, U32, U64, STATIC), OUT()),
    COMMAND(0x809, CreateDirectory, create_folder, IN(U32, U64, U32, U32, U32, STATIC), OUT()),
    COMMAND(0x80a, RenameDirectory, rename_folder, TWO_ENTRIES, OUT()),
    COMMAND(0x80b, OpenDirectory, open_folder, IN(U64, U32, U32, STATIC), OUT(HANDLE)),
    COMMAND(0x80c, OpenArchive, open_archive, IN(U32, U32, U32, STATIC), OUT(U64)),
    COMMAND(0x80d, ControlArchive, control_archive, IN(U64, U32, U32, U32, BUFFER_R, BUFFER_W),
            OUT()),
    COMMAND(0x80e, CloseArchive, check_archive, IN(U64), OUT()),
    COMMAND(0x812, GetFreeBytes, get_free_bytes, IN(U64), OUT(U64)),
    REFUSE(0x813, GetCardType, IN(), RESULT_FS_NO_MEDIUM),
    CAPACITY(0x814, GetSdmcArchiveResource, IN()),
    CAPACITY(0x815, GetNandArchiveResource, IN()),
    ANSWER(0x816, GetSdmcFatfsError, IN(), OUT(U32), 0),
    ANSWER(0x817, IsSdmcDetected, IN(), OUT(U32), true),
    ANSWER(0x818, IsSdmcWritable, IN(), OUT(U32), true),
    ANSWER(0x821, CardSlotIsInserted, IN(), OUT(U32), false),
    COMMAND(0x82f, GetProgramLaunchInfo, get_launch_info, IN(U32), OUT(U64, U32, U32)),
    CAPACITY(0x849, GetArchiveResource, IN(U32)),
    COMMAND(0x84c, FormatSaveData, format_save, IN(U32, U32, U32, WORDS(6), STATIC), OUT()),
    COMMAND(0x851, CreateExtSaveData, create_extra_data, IN(U32, U64, WORDS(6), BUFFER_R), OUT()),
    COMMAND(0x852, DeleteExtSaveData, delete_extra_data, IN(U32, U64, U32), OUT()),
    COMMAND(0x855, EnumerateExtSaveData, list_extra_data, IN(U32, U32, U32, U32, BUFFER_W),
            OUT(U32)),
    COMMAND(0x856, CreateSystemSaveData, create_system_save, IN(U32, U32, WORDS(7)), OUT()),
    COMMAND(0x857, DeleteSystemSaveData, delete_system_save, IN(U32, U32), OUT()),
    COMMAND(0x85a, SetArchivePriority, set_archive_priority, IN(U64, U32), OUT()),
    COMMAND(0x85b, GetArchivePriority, get_archive_priority, IN(U64), OUT(U32)),
    NO_EFFECT(0x861, InitializeWithSdkVersion, IN(U32, PID), "there is one client"),
    COMMAND(0x862, SetPriority, fs_set_priority, IN(U32), OUT()),
    COMMAND(0x863, GetPriority, fs_get_priority, IN(), OUT(U32)),
    ANSWER(0x868, GetMediaType, IN(), OUT(U32), MEDIA_SD),
};

const Service fs_service = {"fs:USER", COMMANDS(commands)};
