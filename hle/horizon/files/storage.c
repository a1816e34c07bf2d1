/* Keeps the volumes of the SD card and of save data. */
#include "hle/horizon/files/storage.h"

#include "hle/horizon/host_file.h"

#include <errno.h>

enum {
    MAX_SAVES = 256,
    FIRMWARE_SIZE = 0x1000,
    CHUNK_SIZE = 64 << 10
};

typedef struct Storage {
    Volume *card, *stand_ins;
    SaveData *saves;
    size_t save_count;
} Storage;

bool storage_attach(Horizon *h, Failure *failure)
{
    const char *path = h->options->sdmc;
    HostFile folder;
    if (!path)
        return true;
    if (!host_file_open(h, path, &folder, failure)) {
        failure->status = STATUS_OWN_FAILURE;
        return false;
    }
    STATE(h, storage)->card = volume_on_host(h, folder.fd, false);
    return folder.is_folder ||
           fail(failure, STATUS_OWN_FAILURE, "--sdmc takes a folder, and %s is a file", path);
}

Volume *storage_card(Horizon *h)
{
    Storage *storage = STATE(h, storage);
    if (!storage->card)
        storage->card = volume_in_memory(h);
    return storage->card;
}

SaveData *storage_saves(Horizon *h, size_t *count)
{
    *count = STATE(h, storage)->save_count;
    return h->storage->saves;
}

SaveData *storage_save(Horizon *h, uint32_t archive, uint64_t id)
{
    Storage *storage = STATE(h, storage);
    for (size_t i = 0; i < storage->save_count; i++) {
        if (storage->saves[i].archive == archive && storage->saves[i].id == id)
            return &storage->saves[i];
    }
    if (storage->save_count == MAX_SAVES)
        return NULL;
    SaveData *save = ARENA_APPEND(h->arena, storage->saves, storage->save_count);
    *save = (SaveData){archive, id, volume_in_memory(h), false};
    return save;
}

int storage_open(Volume *volume, const char *path, bool for_writing, bool create, Node **file)
{
    int error = volume_find(volume, path, file);
    if (error == -ENOENT && create)
        error = volume_create(volume, path, NODE_FILE, file);
    if (error)
        return error;
    return (*file)->kind == NODE_FILE ? node_open(*file, for_writing) : -EISDIR;
}

Volume *storage_stand_ins(Horizon *h)
{
    Storage *storage = STATE(h, storage);
    if (!storage->stand_ins)
        storage->stand_ins = volume_in_memory(h);
    return storage->stand_ins;
}

int storage_open_firmware(Horizon *h, Node **file)
{
    int error = storage_open(storage_stand_ins(h), "blank", false, true, file);
    if (!error && (error = node_resize(*file, FIRMWARE_SIZE)))
        node_close(*file);
    return error;
}

int64_t read_node(void *source, uint64_t offset, void *out, size_t size)
{
    return node_read(source, offset, out, size);
}

int64_t copy_to_guest(Horizon *h, ReadFunction *read, void *source, uint64_t offset,
                      uint32_t address, uint32_t size)
{
    uint8_t chunk[CHUNK_SIZE];
    uint32_t done = 0;
    while (done < size) {
        int64_t got = read(source, offset + done, chunk, min_u64(size - done, sizeof chunk));
        if (got <= 0)
            return got < 0 && done == 0 ? got : done;
        if (!mem_write(h->memory, (GuestAddr)address + done, chunk, (size_t)got))
            return -EFAULT;
        done += (uint32_t)got;
    }
    return done;
}

int64_t copy_from_guest(Horizon *h, Node *file, uint64_t offset, uint32_t address, uint32_t size)
{
    uint8_t chunk[CHUNK_SIZE];
    for (uint32_t done = 0; done < size;) {
        size_t part = min_u64(size - done, sizeof chunk);
        if (!mem_read(h->memory, (GuestAddr)address + done, chunk, part))
            return -EFAULT;
        int64_t written = node_write(file, offset + done, chunk, part);
        if (written <= 0)
            return written < 0 ? written : -ENOSPC;
        done += (uint32_t)written;
    }
    return size;
}
