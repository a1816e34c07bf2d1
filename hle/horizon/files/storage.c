/* Keeps the volume of the SD card, and copies between files and guest memory. */
#include "hle/horizon/files/storage.h"

#include "core/base/alloc.h"
#include "hle/horizon/host_file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRMWARE_SIZE = 0x1000,
    CHUNK_SIZE = 64 << 10
};

typedef struct Storage {
    Volume *card, *stand_ins;
    bool has_homebrew_folder;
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
    /* Every card that runs homebrew has this folder, and programs save in it without making it. */
    if (!storage->has_homebrew_folder)
        volume_imply_folder(storage->card, "3ds");
    storage->has_homebrew_folder = true;
    return storage->card;
}

/* A program from elsewhere seems to lie in the card's root. */
void storage_program_path(const Horizon *h, char *path)
{
    const char *program = h->run->options->program;
    const char *name = basename(program);
    char *given_folder = alloc_printf("%.*s.", (int)(name - program), program);
    char *folder = h->options->sdmc ? realpath(given_folder, NULL) : NULL;
    char *card = folder ? realpath(h->options->sdmc, NULL) : NULL;
    size_t length = card && card[1] ? strlen(card) : 0;
    bool inside = card && strncmp(folder, card, length) == 0 && folder[length] == '/' && folder[1];
    (void)snprintf(path, PATH_MAX, "%s/%s", inside ? folder + length : "", name);
    free(card);
    free(folder);
    free(given_folder);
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
