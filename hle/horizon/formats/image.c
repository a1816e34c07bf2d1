/* Reads and relocates a 3DSX, or reads the segments of an ELF file. */
#include "hle/horizon/formats/image.h"

#include "core/base/alloc.h"
#include "hle/horizon/host_file.h"

#include "hle/horizon/formats/title.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Header {
    char magic[4];
    uint16_t size, relocation_header_size;
    uint32_t version, flags;
    uint32_t segment_sizes[SEGMENT_COUNT]; /* the data's includes bss */
    uint32_t bss_size;
    /* Only in the long form. */
    uint32_t icon_offset, icon_size, romfs_offset;
} Header;

typedef struct Relocation {
    uint16_t skip, patch; /* in words */
} Relocation;

enum {
    TABLE_ABSOLUTE,
    TABLE_RELATIVE,
    MAX_TABLES = 16,
    TARGET_BITS = 28
};

typedef struct Reader {
    Horizon *horizon;
    HostFile file;
    uint64_t offset;
} Reader;

static const char cut_short[] = "it is cut short";

static bool is_3dsx(const uint8_t *head, size_t size)
{
    return size >= 4 && memcmp(head, "3DSX", 4) == 0;
}

static bool take(Reader *reader, void *out, size_t size)
{
    reader->offset += size;
    return host_file_read(reader->horizon, &reader->file, reader->offset - size, out, size);
}

/* Each of these returns what is wrong with the file, or NULL. */

static const char *patch_word(Image *image, uint32_t offset, unsigned table)
{
    uint32_t word;
    memcpy(&word, image->bytes + offset, sizeof word);
    uint32_t subtype = word >> TARGET_BITS;
    uint32_t target = word & ((1U << TARGET_BITS) - 1);
    if (subtype > (table == TABLE_RELATIVE))
        return "a relocation is of an unknown type";
    word = table == TABLE_ABSOLUTE ? image->start + target : target - offset;
    if (subtype == 1)
        word &= INT32_MAX;
    memcpy(image->bytes + offset, &word, sizeof word);
    return NULL;
}

static const char *relocate(Reader *reader, Image *image, unsigned segment, unsigned table,
                            uint32_t count)
{
    uint64_t offset = image->segment_offsets[segment];
    uint32_t end = segment == SEGMENT_DATA ? image->size : image->segment_offsets[segment + 1];
    Relocation batch[1024];
    for (uint32_t i = 0; i < count; i++) {
        if (i % COUNT_OF(batch) == 0 &&
            !take(reader, batch, min_u64(count - i, COUNT_OF(batch)) * sizeof *batch))
            return cut_short;
        Relocation run = batch[i % COUNT_OF(batch)];
        offset += 4 * run.skip;
        if (run.patch && offset + 4 * run.patch > end)
            return "a relocation lies outside its segment";
        for (; run.patch > 0; run.patch--, offset += 4) {
            const char *problem = patch_word(image, (uint32_t)offset, table);
            if (problem)
                return problem;
        }
    }
    return NULL;
}

static const char *read_header(Reader *reader, Header *header)
{
    const size_t short_size = offsetof(Header, icon_offset);
    if (!take(reader, header, short_size))
        return cut_short;
    if (!is_3dsx((const uint8_t *)header->magic, sizeof header->magic))
        return "it does not start with \"3DSX\"";
    if (header->size < short_size || header->relocation_header_size % 4 != 0 ||
        header->relocation_header_size > 4 * MAX_TABLES)
        return "its header gives impossible sizes";
    if (header->size >= sizeof *header &&
        !take(reader, &header->icon_offset, sizeof *header - short_size))
        return cut_short;
    reader->offset = header->size;
    if (header->segment_sizes[SEGMENT_CODE] == 0)
        return "it has no code";
    return header->bss_size > header->segment_sizes[SEGMENT_DATA] ? "its bss exceeds its data"
                                                                  : NULL;
}

static const char *read_3dsx(Reader *reader, Image *image)
{
    Header header = {0};
    const char *problem = read_header(reader, &header);
    if (problem)
        return problem;

    uint32_t counts[SEGMENT_COUNT][MAX_TABLES] = {0};
    uint64_t memory_size = 0;
    for (unsigned i = 0; i < SEGMENT_COUNT; i++) {
        if (!take(reader, counts[i], header.relocation_header_size))
            return cut_short;
        image->segment_offsets[i] = (uint32_t)memory_size;
        memory_size += align_up(header.segment_sizes[i], GUEST_PAGE_SIZE);
    }
    if (memory_size >= min_u64(reader->horizon->rights.memory, HEAP_START - IMAGE_START))
        return "its segments exceed the console's memory";
    header.segment_sizes[SEGMENT_DATA] -= header.bss_size;
    image->start = image->entry = IMAGE_START;
    image->code_size = header.segment_sizes[SEGMENT_CODE];
    image->size = image->segment_offsets[SEGMENT_DATA] + header.segment_sizes[SEGMENT_DATA];
    image->memory_size = (uint32_t)memory_size;
    image->romfs_offset = header.romfs_offset;
    image->bytes = alloc_zeroed(1, image->size);

    for (unsigned i = 0; i < SEGMENT_COUNT; i++) {
        if (!take(reader, image->bytes + image->segment_offsets[i], header.segment_sizes[i]))
            return cut_short;
    }
    for (unsigned i = 0; i < SEGMENT_COUNT; i++) {
        for (unsigned table = 0; table < MAX_TABLES && !problem; table++) {
            if (table <= TABLE_RELATIVE)
                problem = relocate(reader, image, i, table, counts[i][table]);
            else
                reader->offset += counts[i][table] * sizeof(Relocation);
        }
    }
    return problem;
}

bool image_is_packed(const uint8_t *head, size_t size)
{
    return is_3dsx(head, size) || image_is_title(head, size);
}

bool image_from_file(Horizon *h, const char *path, Image *image, Failure *failure)
{
    Reader reader = {.horizon = h};
    *image = (Image){0};
    if (!host_file_open(h, path, &reader.file, failure))
        return false;
    uint8_t head[TITLE_HEAD_SIZE];
    size_t head_size = min_u64(sizeof head, reader.file.size);
    if (host_file_read(h, &reader.file, 0, head, head_size) && !is_3dsx(head, head_size) &&
        image_is_title(head, head_size)) {
        host_file_close(h, &reader.file);
        return image_from_title(h, path, image, failure);
    }
    const char *problem = read_3dsx(&reader, image);
    host_file_close(h, &reader.file);
    return !problem ||
           fail(failure, STATUS_CANNOT_LOAD, "%s is a damaged 3DSX file: %s", path, problem);
}

bool image_from_elf(const Horizon *h, const ElfFile *elf, Image *image, Failure *failure)
{
    *image = (Image){.start = (uint32_t)elf->start, .entry = (uint32_t)elf->entry};
    if (elf->arch != ARCH_ARM || elf->start < IMAGE_START || elf->end >= HEAP_START ||
        elf->end - elf->start >= h->rights.memory)
        return fail(failure, STATUS_CANNOT_LOAD,
                    "%s is no 3DS program: those are 32-bit, and lie within %u MiB between "
                    "addresses %#x and %#x",
                    elf->path, h->rights.memory >> 20, IMAGE_START, HEAP_START);
    image->memory_size = (uint32_t)(elf->end - elf->start);
    image->bytes = alloc_zeroed(1, image->memory_size);
    for (size_t i = 0; i < elf->segment_count; i++) {
        const ElfSegment *segment = &elf->segments[i];
        uint64_t offset = segment->address - elf->start;
        uint64_t end = offset + segment->file_size;
        if (end > image->memory_size ||
            pread(elf->fd, image->bytes + offset, segment->file_size,
                  (off_t)segment->file_offset) != (ssize_t)segment->file_size)
            return fail(failure, STATUS_CANNOT_LOAD, "cannot read the segments of %s", elf->path);
        image->size = max_u64(image->size, end);
        if (segment->permissions & ACCESS_FETCH)
            image->code_size = (uint32_t)end;
    }
    return true;
}

bool images_match(const Image *packed, const Image *from_elf)
{
    uint32_t size = from_elf->code_size;
    return packed->start == from_elf->start &&
           align_up(packed->code_size, 4) == align_up(size, 4) &&
           memcmp(packed->bytes, from_elf->bytes, size) == 0;
}

char *sibling_path(const char *path, const char *extension)
{
    const char *dot = strrchr(basename(path), '.');
    return alloc_printf("%.*s.%s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path,
                        extension);
}
