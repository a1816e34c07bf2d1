/* fs:USER: archives, and the paths in them. */
#include "hle/horizon/services/fs.h"

#include "hle/horizon/files/romfs.h"
#include "hle/horizon/files/version.h"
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

/* An archive's handle is the card's or the RomFS's, or else counts on from there through the saves.
 */
enum {
    CARD_HANDLE = 1,
    ROMFS_HANDLE,
    FIRST_SAVE_HANDLE
};

/* A path in an open archive. */
typedef struct ArchivePath {
    Volume *volume;
    char path[PATH_MAX];
} ArchivePath;

/* Archives. */

static Volume *volume_of(Horizon *h, uint64_t handle)
{
    size_t count;
    const SaveData *saves = storage_saves(h, &count);
    if (handle == CARD_HANDLE)
        return storage_card(h);
    return handle - FIRST_SAVE_HANDLE < count ? saves[handle - FIRST_SAVE_HANDLE].volume : NULL;
}

/* The HOME menu keeps its count of Play Coins where any program can reach it. */
static int add_system_files(const SaveData *save)
{
    const uint32_t coins_archive = 0xf000000b;
    static const uint32_t coins[5] = {0x4f00};
    Node *file;
    if (save->archive != ARCHIVE_SHARED_EXTRA_DATA || save->id != coins_archive)
        return 0;
    int error = volume_create(save->volume, "/gamecoin.dat", NODE_FILE, &file);
    return error ? error : (int)node_write(file, 0, coins, sizeof coins);
}

/* The path of a save is its medium, then its id. */
static SaveData *save_at(Horizon *h, uint64_t archive, const Value *path)
{
    uint32_t words[2] = {0};
    if (archive != ARCHIVE_SAVE_DATA)
        buffer_read(h, path, words, sizeof words);
    return storage_save(h, (uint32_t)archive, words[1]);
}

static bool is_save(uint64_t archive)
{
    return archive == ARCHIVE_SAVE_DATA ||
           (archive >= ARCHIVE_EXTRA_DATA && archive <= ARCHIVE_SYSTEM_SAVE_DATA);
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
    if (!is_save(archive)) {
        findings_unimplemented(h->machine, request->caller->task->thread,
                               "the fs archive 0x%x is not implemented", (uint32_t)archive);
        return RESULT_FS_NOT_FOUND;
    }
    SaveData *save = save_at(h, archive, path);
    if (save && !save->exists &&
        (archive == ARCHIVE_SAVE_DATA || archive == ARCHIVE_SHARED_EXTRA_DATA)) {
        save->exists = add_system_files(save) >= 0;
    }
    if (!save || !save->exists)
        return RESULT_FS_NO_SAVE;
    size_t count;
    *handle = FIRST_SAVE_HANDLE + (uint64_t)(save - storage_saves(h, &count));
    return RESULT_OK;
}

static Result open_archive(Horizon *h, IpcRequest *request)
{
    return find_archive(h, request, request->in[0].number, &request->in[3],
                        &request->out[0].number);
}

static Result close_archive(Horizon *h, IpcRequest *request)
{
    uint64_t handle = request->in[0].number;
    return handle == ROMFS_HANDLE || volume_of(h, handle) ? RESULT_OK : RESULT_FS_NO_ARCHIVE;
}

static Result wipe_save(SaveData *save, bool exists)
{
    Node *root;
    if (!save)
        return fs_result(-ENOSPC);
    if (!save->exists && !exists)
        return RESULT_FS_NO_SAVE;
    save->exists = exists;
    int error = volume_find(save->volume, "/", &root);
    return fs_result(error ? error : node_empty(root));
}

static Result format_save(Horizon *h, IpcRequest *request)
{
    if (!is_save(request->in[0].number))
        return fs_result(-EINVAL);
    return wipe_save(save_at(h, request->in[0].number, &request->in[4]), true);
}

/* The first two arguments are the medium and the id. */
static SaveData *extra_data_of(Horizon *h, const IpcRequest *request)
{
    bool shared = (uint8_t)request->in[0].number == MEDIA_NAND;
    return storage_save(h, shared ? ARCHIVE_SHARED_EXTRA_DATA : ARCHIVE_EXTRA_DATA,
                        (uint32_t)request->in[1].number);
}

static Result create_extra_data(Horizon *h, IpcRequest *request)
{
    SaveData *save = extra_data_of(h, request);
    return save && save->exists ? fs_result(-EEXIST) : wipe_save(save, true);
}

static Result delete_extra_data(Horizon *h, IpcRequest *request)
{
    return wipe_save(extra_data_of(h, request), false);
}

static Result list_extra_data(Horizon *h, IpcRequest *request)
{
    uint32_t archive =
        (uint8_t)request->in[3].number ? ARCHIVE_SHARED_EXTRA_DATA : ARCHIVE_EXTRA_DATA;
    uint32_t id_size =
        request->in[2].number == sizeof(uint32_t) ? sizeof(uint32_t) : sizeof(uint64_t);
    const Value *ids = &request->in[4];
    uint64_t *listed = &request->out[0].number;
    size_t count;
    const SaveData *saves = storage_saves(h, &count);
    for (size_t i = 0; i < count && *listed < ids->size / id_size; i++) {
        if (saves[i].exists && saves[i].archive == archive)
            device_write(h, ids->address + (*listed)++ * id_size, &saves[i].id, id_size);
    }
    return RESULT_OK;
}

static Result create_system_save(Horizon *h, IpcRequest *request)
{
    return wipe_save(storage_save(h, ARCHIVE_SYSTEM_SAVE_DATA, request->in[1].number), true);
}

static Result delete_system_save(Horizon *h, IpcRequest *request)
{
    return wipe_save(storage_save(h, ARCHIVE_SYSTEM_SAVE_DATA, request->in[1].number), false);
}

static Result get_free_bytes(Horizon *h, IpcRequest *request)
{
    request->out[0].number = (uint64_t)FREE_CLUSTERS * CLUSTER_SIZE;
    return close_archive(h, request);
}

/* Paths. */

static Result locate(Horizon *h, IpcRequest *request, uint64_t archive, uint64_t type,
                     const Value *path, ArchivePath *place)
{
    uint16_t raw[PATH_MAX / 2] = {0};
    place->volume = volume_of(h, archive);
    if (!place->volume)
        return RESULT_FS_NO_ARCHIVE;
    if (type != PATH_EMPTY && type != PATH_ASCII && type != PATH_UTF16)
        return fs_result(-EINVAL);
    if (type != PATH_EMPTY && buffer_read(h, path, raw, sizeof raw - 2) < path->size)
        return fs_result(-ENAMETOOLONG);
    if (type != PATH_UTF16)
        memcpy(place->path, raw, sizeof place->path);
    else if (utf16_to_utf8(raw, COUNT_OF(raw), place->path, sizeof place->path) < 0)
        return fs_result(-EINVAL);
    (void)snprintf(request->detail, sizeof request->detail, "%.*s", (int)sizeof request->detail - 1,
                   place->path);
    return RESULT_OK;
}

/* Most commands start with an unused word, the archive and the path's type. */
static Result locate_usual(Horizon *h, IpcRequest *request, size_t path_index, ArchivePath *place)
{
    return locate(h, request, request->in[1].number, request->in[2].number,
                  &request->in[path_index], place);
}

/* libctru wants to pass this file on to the DSP, which here needs none. */
static bool is_firmware(Horizon *h, const ArchivePath *place)
{
    return place->volume == storage_card(h) && strcasecmp(place->path, "/3ds/dspfirm.cdc") == 0;
}

static Result open_at(Horizon *h, IpcRequest *request, ArchivePath *place, uint32_t flags)
{
    Node *file;
    if (!(flags & (OPEN_READ | OPEN_WRITE)))
        return RESULT_FS_BAD_OPEN_FLAGS;
    int error =
        storage_open(place->volume, place->path, flags & OPEN_WRITE, flags & OPEN_CREATE, &file);
    if (error == -ENOENT && flags == OPEN_READ && is_firmware(h, place))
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
    int error = to.volume == entry->volume ? node_move(entry, to.path) : -EINVAL;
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
        return close_archive(h, request);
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
    COMMAND(0x80e, CloseArchive, close_archive, IN(U64), OUT()),
    COMMAND(0x812, GetFreeBytes, get_free_bytes, IN(U64), OUT(U64)),
    REFUSE(0x813, GetCardType, IN(), RESULT_FS_NO_MEDIUM),
    CAPACITY(0x814, GetSdmcArchiveResource, IN()),
    CAPACITY(0x815, GetNandArchiveResource, IN()),
    ANSWER(0x816, GetSdmcFatfsError, IN(), OUT(U32), 0),
    ANSWER(0x817, IsSdmcDetected, IN(), OUT(U32), true),
    ANSWER(0x818, IsSdmcWritable, IN(), OUT(U32), true),
    ANSWER(0x821, CardSlotIsInserted, IN(), OUT(U32), false),
    ANSWER(0x82f, GetProgramLaunchInfo, IN(U32), OUT(U32, U32, U32, U32), (uint32_t)PROGRAM_ID,
           PROGRAM_ID >> 32, MEDIA_SD),
    CAPACITY(0x849, GetArchiveResource, IN(U32)),
    COMMAND(0x84c, FormatSaveData, format_save, IN(U32, U32, U32, WORDS(6), STATIC), OUT()),
    COMMAND(0x851, CreateExtSaveData, create_extra_data, IN(U32, U64, WORDS(6), BUFFER_R), OUT()),
    COMMAND(0x852, DeleteExtSaveData, delete_extra_data, IN(U32, U64, U32), OUT()),
    COMMAND(0x855, EnumerateExtSaveData, list_extra_data, IN(U32, U32, U32, U32, BUFFER_W),
            OUT(U32)),
    COMMAND(0x856, CreateSystemSaveData, create_system_save, IN(U32, U32, WORDS(7)), OUT()),
    COMMAND(0x857, DeleteSystemSaveData, delete_system_save, IN(U32, U32), OUT()),
    NO_EFFECT(0x85a, SetArchivePriority, IN(U64, U32), "requests never queue"),
    ANSWER(0x85b, GetArchivePriority, IN(U64), OUT(U32), 0),
    NO_EFFECT(0x861, InitializeWithSdkVersion, IN(U32, PID), "there is one client"),
    NO_EFFECT(0x862, SetPriority, IN(U32), "requests never queue"),
    ANSWER(0x863, GetPriority, IN(), OUT(U32), 0),
    ANSWER(0x868, GetMediaType, IN(), OUT(U32), MEDIA_SD),
};

const Service fs_service = {"fs:USER", COMMANDS(commands)};
