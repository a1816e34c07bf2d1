/* Checks a RomFS image, or builds one from a folder. */
#include "hle/horizon/files/romfs_format.h"

#include "core/base/containers.h"
#include "hle/horizon/text.h"

#include <limits.h>
#include <string.h>

enum {
    MAX_DEPTH = 64,
    DATA_ALIGNMENT = 16
};

/* Checking. */

const char *romfs_check_header(const RomFsHeader *header, uint64_t image_size)
{
    if (header->size != sizeof *header)
        return "it has no RomFS header";
    if (header->data_offset > ROMFS_MAX_TABLES_SIZE || header->data_offset < sizeof *header)
        return "its header gives impossible sizes";
    for (unsigned kind = 0; kind < ROMFS_KINDS; kind++) {
        const RomFsTable *table = &header->tables[kind];
        uint64_t end = max_u64((uint64_t)table->buckets_offset + table->buckets_size,
                               (uint64_t)table->entries_offset + table->entries_size);
        if (end > header->data_offset || table->buckets_size < 4 ||
            (table->buckets_offset | table->entries_offset) % 4 != 0)
            return "its tables are out of place";
        if (end > image_size)
            return "it is cut short";
    }
    return header->tables[ROMFS_FOLDERS].entries_size == 0 ? "it has no root folder" : NULL;
}

static bool points_into(const RomFsHeader *header, unsigned kind, uint32_t offset)
{
    return offset == ROMFS_NONE ||
           (offset % 4 == 0 &&
            (uint64_t)offset + 4 * romfs_entry_words(kind) <= header->tables[kind].entries_size);
}

static const char *check_entry(const RomFsHeader *header, unsigned kind, const uint32_t *entry,
                               uint64_t image_size)
{
    bool linked = points_into(header, ROMFS_FOLDERS, entry[ENTRY_PARENT]) &&
                  points_into(header, kind, entry[ENTRY_SIBLING]) &&
                  points_into(header, kind, entry[romfs_entry_words(kind) - 2]);
    for (unsigned child = 0; kind == ROMFS_FOLDERS && child < ROMFS_KINDS; child++)
        linked &= points_into(header, child, entry[ENTRY_FIRST_CHILD + child]);
    if (!linked)
        return "an entry points outside its table";
    if (kind == ROMFS_FOLDERS)
        return NULL;
    uint64_t offset = join_words(entry[ENTRY_OFFSET], entry[ENTRY_OFFSET + 1]);
    uint64_t size = join_words(entry[ENTRY_SIZE], entry[ENTRY_SIZE + 1]);
    bool inside = size == 0 || (offset <= image_size && size <= image_size &&
                                header->data_offset + offset + size <= image_size);
    return inside ? NULL : "a file lies past its end";
}

const char *romfs_check_tables(const uint8_t *tables, uint64_t image_size)
{
    const RomFsHeader *header = (const RomFsHeader *)tables;
    for (unsigned kind = 0; kind < ROMFS_KINDS; kind++) {
        const RomFsTable *table = &header->tables[kind];
        const uint32_t *buckets = (const uint32_t *)(tables + table->buckets_offset);
        for (uint32_t i = 0; i < table->buckets_size / 4; i++) {
            if (!points_into(header, kind, buckets[i]))
                return "a hash table points outside its entries";
        }
        uint32_t words = romfs_entry_words(kind);
        for (uint64_t at = 0; at + 4 * words <= table->entries_size;) {
            const uint32_t *entry = (const uint32_t *)(tables + table->entries_offset + at);
            const char *problem = check_entry(header, kind, entry, image_size);
            if (problem)
                return problem;
            if (at + 4 * words + entry[words - 1] > table->entries_size)
                return "a name runs past its table";
            at += 4 * words + align_up(entry[words - 1], 4);
        }
    }
    return NULL;
}

/* Building. */

typedef struct Hashed {
    uint32_t offset, hash;
} Hashed;

typedef struct Builder {
    Arena *arena;
    FolderImage *image;
    uint32_t *entries[ROMFS_KINDS]; /* stb_ds arrays, as are the next */
    Hashed *hashed[ROMFS_KINDS];
    uint64_t data_size;
} Builder;

static uint32_t hash_name(uint32_t parent, const uint16_t *name, size_t length)
{
    uint32_t hash = parent ^ 123456789;
    for (size_t i = 0; i < length; i++)
        hash = (hash >> 5 | hash << 27) ^ name[i];
    return hash;
}

static const char *add_node(Builder *builder, Node *node, uint32_t parent, unsigned depth);

/* Backwards, since each goes to the front of its parent's list. */
static const char *add_children(Builder *builder, Node *folder, uint32_t offset, unsigned depth)
{
    if (depth > MAX_DEPTH)
        return "its folders nest too deeply, or a symbolic link makes a loop";
    if (node_list(folder))
        return "one of its folders cannot be read";
    const char *problem = NULL;
    for (size_t i = folder->child_count; i-- > 0 && !problem;)
        problem = add_node(builder, folder->children[i], offset, depth + 1);
    return problem;
}

static const char *add_node(Builder *builder, Node *node, uint32_t parent, unsigned depth)
{
    unsigned kind = node->kind == NODE_FOLDER ? ROMFS_FOLDERS : ROMFS_FILES;
    uint16_t name[NAME_MAX + 2] = {0};
    ssize_t length = utf8_to_utf16(node->name, name, COUNT_OF(name));
    if (length < 0)
        return "one of its names is not UTF-8";
    uint32_t offset = 4 * (uint32_t)arrlenu(builder->entries[kind]);
    if (offset > ROMFS_MAX_TABLES_SIZE / 4)
        return "it holds too many files";

    uint32_t words = romfs_entry_words(kind);
    uint32_t *entry = arraddnptr(builder->entries[kind], words + (length + 1) / 2);
    memset(entry, 0xff, 4 * words);
    memcpy(entry + words, name, align_up(2 * (size_t)length, 4));
    entry[ENTRY_PARENT] = parent;
    entry[words - 1] = 2 * (uint32_t)length;
    arrput(builder->hashed[kind], ((Hashed){offset, hash_name(parent, name, (size_t)length)}));
    if (depth > 0) {
        uint32_t *first = &builder->entries[ROMFS_FOLDERS][parent / 4 + ENTRY_FIRST_CHILD + kind];
        entry[ENTRY_SIBLING] = *first;
        *first = offset;
    }
    if (kind == ROMFS_FOLDERS)
        return add_children(builder, node, offset, depth);

    FolderImage *image = builder->image;
    memcpy(entry + ENTRY_OFFSET, &builder->data_size, sizeof builder->data_size);
    memcpy(entry + ENTRY_SIZE, &node->size, sizeof node->size);
    if (node->size)
        *ARENA_APPEND(builder->arena, image->extents, image->extent_count) =
            (Extent){builder->data_size, node};
    builder->data_size += align_up(node->size, DATA_ALIGNMENT);
    return NULL;
}

static void write_tables(Builder *builder)
{
    RomFsHeader header = {.size = sizeof header, .data_offset = sizeof header};
    for (unsigned kind = 0; kind < ROMFS_KINDS; kind++) {
        RomFsTable *table = &header.tables[kind];
        table->buckets_offset = header.data_offset;
        table->buckets_size = 4 * ((uint32_t)arrlenu(builder->hashed[kind]) | 1);
        table->entries_offset = table->buckets_offset + table->buckets_size;
        table->entries_size = 4 * (uint32_t)arrlenu(builder->entries[kind]);
        header.data_offset = table->entries_offset + table->entries_size;
    }
    FolderImage *image = builder->image;
    image->tables_size = header.data_offset;
    image->size = image->tables_size + builder->data_size;
    image->tables = arena_alloc(builder->arena, image->tables_size);
    memcpy(image->tables, &header, sizeof header);
    for (unsigned kind = 0; kind < ROMFS_KINDS; kind++) {
        const RomFsTable *table = &header.tables[kind];
        uint32_t *buckets =
            memset(image->tables + table->buckets_offset, 0xff, table->buckets_size);
        for (size_t i = 0; i < arrlenu(builder->hashed[kind]); i++) {
            Hashed entry = builder->hashed[kind][i];
            uint32_t *bucket = &buckets[entry.hash % (table->buckets_size / 4)];
            builder->entries[kind][entry.offset / 4 + romfs_entry_words(kind) - 2] = *bucket;
            *bucket = entry.offset;
        }
        if (builder->entries[kind])
            memcpy(image->tables + table->entries_offset, builder->entries[kind],
                   table->entries_size);
    }
}

const char *romfs_build(Arena *arena, Node *root, FolderImage *image)
{
    Builder builder = {.arena = arena, .image = image};
    const char *problem = add_node(&builder, root, 0, 0);
    if (!problem)
        write_tables(&builder);
    for (unsigned kind = 0; kind < ROMFS_KINDS; kind++) {
        arrfree(builder.entries[kind]);
        arrfree(builder.hashed[kind]);
    }
    return problem;
}
