/* Builds the RomFS images that hold the console's version. */
#include "hle/horizon/files/version.h"

#include "hle/horizon/files/romfs_format.h"
#include "hle/horizon/files/storage.h"

#include <errno.h>

typedef struct Version {
    uint8_t build, minor, major, unused;
    char region, unused_too[3];
} Version;

/* Together they say 11.17.0-50U. */
static const struct {
    uint64_t id;
    const char *image_name;
    Version version;
} titles[] = {
    {0x000400db00017302, "system version", {.major = 11, .minor = 17, .region = 'U'}},
    {0x000400db00016302, "update version", {.major = 50, .region = 'U'}},
};

static int write_image(Horizon *h, Node *image, const Version *version)
{
    Node *file;
    FolderImage built = {0};
    int error = volume_create(volume_in_memory(h), "version.bin", NODE_FILE, &file);
    if (error || (error = node_resize(file, sizeof *version)))
        return error;
    if (romfs_build(h->arena, file->parent, &built))
        return -EIO;
    int64_t written = node_write(image, built.tables_size, version, sizeof *version);
    if (written >= 0)
        written = node_write(image, 0, built.tables, built.tables_size);
    return written < 0 ? (int)written : 0;
}

int version_open_title(Horizon *h, uint64_t title, Node **image)
{
    for (size_t i = 0; i < COUNT_OF(titles); i++) {
        if (titles[i].id != title)
            continue;
        int error = storage_open(storage_stand_ins(h), titles[i].image_name, false, true, image);
        if (!error && (*image)->size == 0 && (error = write_image(h, *image, &titles[i].version)))
            node_close(*image);
        return error;
    }
    return -ENOENT;
}
