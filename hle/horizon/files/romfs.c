/* Finds the program's RomFS and reads from it. */
#include "hle/horizon/files/romfs.h"

#include "core/base/alloc.h"
#include "hle/horizon/files/romfs_format.h"
#include "hle/horizon/host_file.h"

#include "hle/horizon/formats/title.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* In an image with hashes, the file system proper starts here. */
enum {
    HASHED_IMAGE_OFFSET = 0x1000
};

typedef struct RomFs {
    uint64_t size;
    bool searched;

    HostFile file; /* an image, while `size` is set and there is no folder */
    uint64_t file_offset;

    FolderImage folder;
    Node *open_file;
} RomFs;

static const char *check_image(Horizon *h, const HostFile *file, uint64_t offset)
{
    RomFsHeader header;
    if (!host_file_read(h, file, offset, &header, sizeof header))
        return "it is cut short";
    uint64_t size = file->size - offset;
    const char *problem = romfs_check_header(&header, size);
    if (problem)
        return problem;
    uint8_t *tables = alloc_zeroed(1, header.data_offset);
    problem = host_file_read(h, file, offset, tables, min_u64(header.data_offset, size))
                  ? romfs_check_tables(tables, size)
                  : "it cannot be read";
    free(tables);
    return problem;
}

static bool use_image(Horizon *h, const char *path, uint64_t offset, Failure *failure)
{
    RomFs *romfs = h->romfs;
    if (!host_file_open(h, path, &romfs->file, failure))
        return false;
    const char *problem = check_image(h, &romfs->file, offset);
    if (problem) {
        host_file_close(h, &romfs->file);
        return fail(failure, STATUS_CANNOT_LOAD, "the RomFS in %s is damaged: %s", path, problem);
    }
    romfs->file_offset = offset;
    romfs->size = romfs->file.size - offset;
    return true;
}

static bool use_folder(Horizon *h, const char *path, int fd, Failure *failure)
{
    Node *root;
    const char *problem = volume_find(volume_on_host(h, fd, true), "/", &root)
                              ? "it cannot be read"
                              : romfs_build(h->arena, root, &h->romfs->folder);
    h->romfs->size = h->romfs->folder.size;
    return !problem ||
           fail(failure, STATUS_CANNOT_LOAD, "cannot make a RomFS of %s: %s", path, problem);
}

static bool use_path(Horizon *h, const char *path, Failure *failure)
{
    HostFile file;
    if (!host_file_open(h, path, &file, failure)) {
        failure->status = STATUS_OWN_FAILURE;
        return false;
    }
    if (file.is_folder)
        return use_folder(h, path, file.fd, failure);
    uint8_t magic[TITLE_HEAD_SIZE] = {0};
    bool has_magic = host_file_read(h, &file, 0, magic, min_u64(sizeof magic, file.size));
    host_file_close(h, &file);
    if (!has_magic || !image_is_packed(magic, sizeof magic))
        return use_image(h, path, memcmp(magic, "IVFC", 4) == 0 ? HASHED_IMAGE_OFFSET : 0, failure);
    Image image;
    bool loaded = image_from_file(h, path, &image, failure);
    free(image.bytes);
    if (loaded && !image.romfs_offset)
        return fail(failure, STATUS_CANNOT_LOAD, "%s holds no RomFS", path);
    return loaded && use_image(h, path, image.romfs_offset, failure);
}

bool romfs_attach(Horizon *h, const Image *packed, Failure *failure)
{
    STATE(h, romfs)->searched = h->options->romfs || packed;
    if (h->options->romfs)
        return use_path(h, h->options->romfs, failure);
    return !packed || !packed->romfs_offset ||
           use_image(h, h->run->options->program, packed->romfs_offset, failure);
}

void romfs_detach(Horizon *h)
{
    if (h->romfs && h->romfs->size && !h->romfs->folder.tables)
        host_file_close(h, &h->romfs->file);
}

/* On failure, `why` holds a hint. A matching 3DSX without a RomFS shows that none is meant. */
static bool use_sibling(Horizon *h, const char *path, Failure *why)
{
    static const char advice[] = "name its folder or image with --romfs";
    Image packed;
    Image linked = {0};
    ElfFile *elf = NULL;
    bool found = image_from_file(h, path, &packed, why);
    if (!found && why->status == STATUS_NO_SUCH_FILE)
        fail(why, why->status, "the program wants its RomFS, which an ELF file lacks: %s", advice);
    if (found) {
        elf = elf_file_open(h->run->options->program, why);
        found =
            elf && image_from_elf(h, elf, &linked, why) &&
            (images_match(&packed, &linked) ||
             fail(why, STATUS_CANNOT_LOAD,
                  "the program wants its RomFS, but %s is from another build: %s", path, advice));
    }
    if (elf)
        elf_file_close(elf);
    free(packed.bytes);
    free(linked.bytes);
    return found && (!packed.romfs_offset || use_image(h, path, packed.romfs_offset, why));
}

uint64_t romfs_find(Horizon *h)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    if (!h->romfs->searched) {
        h->romfs->searched = true;
        char *path = sibling_path(h->run->options->program, "3dsx");
        Failure why;
        if (!use_sibling(h, path, &why) && frontend->hint)
            frontend->hint(frontend->context, why.message);
        free(path);
    }
    return h->romfs->size;
}

/* Reads no further than the end of one file and its padding. */
static int64_t read_folder_data(RomFs *romfs, uint64_t offset, void *out, size_t size)
{
    const FolderImage *folder = &romfs->folder;
    size_t index = 0;
    for (size_t end = folder->extent_count; end - index > 1;) {
        size_t middle = (index + end) / 2;
        *(folder->extents[middle].offset <= offset ? &index : &end) = middle;
    }
    const Extent *extent = &folder->extents[index];
    if (index + 1 < folder->extent_count)
        size = min_u64(size, extent[1].offset - offset);
    if (romfs->open_file != extent->file) {
        int error = node_open(extent->file, false);
        if (error)
            return error;
        if (romfs->open_file)
            node_close(romfs->open_file);
        romfs->open_file = extent->file;
    }
    memset(out, 0, size);
    int64_t got = node_read(extent->file, offset - extent->offset, out, size);
    return got < 0 ? got : (int64_t)size;
}

int64_t read_romfs(void *source, uint64_t offset, void *out, size_t size)
{
    Horizon *h = source;
    RomFs *romfs = h->romfs;
    const FolderImage *folder = &romfs->folder;
    if (offset >= romfs->size)
        return 0;
    size = min_u64(size, romfs->size - offset);
    if (!folder->tables)
        return host_file_read(h, &romfs->file, romfs->file_offset + offset, out, size)
                   ? (int64_t)size
                   : -EIO;
    if (offset >= folder->tables_size)
        return read_folder_data(romfs, offset - folder->tables_size, out, size);
    size = min_u64(size, folder->tables_size - offset);
    memcpy(out, folder->tables + offset, size);
    return (int64_t)size;
}
