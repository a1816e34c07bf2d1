/* Names, makes and removes the folders that hold save data. */
#include "hle/horizon/files/saves.h"

#include "hle/horizon/files/storage.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const folders[] = {
    [SAVE_OWN] = "/faultline/savedata",
    [SAVE_EXTDATA] = "/faultline/extdata",
    [SAVE_SHARED_EXTDATA] = "/faultline/shared-extdata",
    [SAVE_SYSTEM] = "/faultline/system-savedata",
};

/* Only a CIA or CXI has an id of its own, so the others go by their file's name. */
static void name_program(const Horizon *h, char *name)
{
    if (h->program_id != HOMEBREW_PROGRAM_ID) {
        (void)snprintf(name, NAME_MAX + 1, "%016" PRIx64, h->program_id);
        return;
    }
    (void)snprintf(name, NAME_MAX + 1, "%s", basename(h->run->options->program));
    char *extension = strrchr(name, '.');
    if (extension && extension > name + strspn(name, "."))
        *extension = '\0';
    for (char *c = name; *c; c++) {
        if (!volume_allows_in_name(*c))
            *c = '_';
    }
}

size_t save_path(const Horizon *h, Save save, char *path)
{
    char name[NAME_MAX + 1];
    if (save.kind == SAVE_OWN)
        name_program(h, name);
    else
        (void)snprintf(name, sizeof name, "%08x", save.id);
    return (size_t)snprintf(path, PATH_MAX, "%s/%s", folders[save.kind], name);
}

static int find(Horizon *h, Save save, Node **folder)
{
    char path[PATH_MAX];
    save_path(h, save, path);
    int error = volume_find(storage_card(h), path, folder);
    return error || (*folder)->kind == NODE_FOLDER ? error : -ENOTDIR;
}

int save_create(Horizon *h, Save save)
{
    char path[PATH_MAX];
    Node *folder;
    save_path(h, save, path);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        int error = volume_create(storage_card(h), path, NODE_FOLDER, &folder);
        if (error && error != -EEXIST)
            return error;
        *slash = '/';
    }
    return volume_create(storage_card(h), path, NODE_FOLDER, &folder);
}

/* The HOME menu keeps its count of Play Coins where any program can reach it. */
static int add_play_coins(Horizon *h, Save save)
{
    static const uint32_t coins[5] = {0x4f00};
    static const char name[] = "/gamecoin.dat";
    char path[PATH_MAX];
    memcpy(path + save_path(h, save, path), name, sizeof name);
    Node *file;
    int error = storage_open(storage_card(h), path, true, true, &file);
    if (error)
        return error;
    int64_t written = node_write(file, 0, coins, sizeof coins);
    node_close(file);
    return written < 0 ? (int)written : 0;
}

int save_open(Horizon *h, Save save)
{
    const uint32_t play_coins_id = 0xf000000b;
    Node *folder;
    int error = find(h, save, &folder);
    if (error != -ENOENT || (save.kind != SAVE_OWN && save.kind != SAVE_SHARED_EXTDATA))
        return error;
    error = save_create(h, save);
    return error || save.id != play_coins_id ? error : add_play_coins(h, save);
}

int save_format(Horizon *h, Save save)
{
    Node *folder;
    int error = find(h, save, &folder);
    return error == -ENOENT ? save_create(h, save) : error ? error : node_empty(folder);
}

int save_delete(Horizon *h, Save save)
{
    Node *folder;
    int error = find(h, save, &folder);
    return error || (error = node_empty(folder)) ? error : node_remove(folder);
}

size_t save_list(Horizon *h, SaveKind kind, uint32_t *ids, size_t capacity)
{
    Node *folder;
    size_t count = 0;
    if (volume_find(storage_card(h), folders[kind], &folder) || node_list(folder))
        return 0;
    for (size_t i = 0; i < folder->child_count && count < capacity; i++) {
        const char *name = folder->children[i]->name;
        if (strlen(name) == 8 && strspn(name, "0123456789abcdefABCDEF") == 8)
            ids[count++] = (uint32_t)strtoul(name, NULL, 16);
    }
    return count;
}
