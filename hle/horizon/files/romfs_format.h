/*
 * A RomFS image: a header, then for folders and for files a hash table and a table of entries,
 * then the files' contents. Entries refer to each other by their offsets in their tables.
 */
#pragma once

#include "hle/horizon/files/volume.h"

#define ROMFS_NONE UINT32_MAX

enum {
    ROMFS_FOLDERS,
    ROMFS_FILES,
    ROMFS_KINDS,
    ROMFS_MAX_TABLES_SIZE = 64 << 20
};

typedef struct RomFsTable {
    uint32_t buckets_offset, buckets_size, entries_offset, entries_size;
} RomFsTable;

typedef struct RomFsHeader {
    uint32_t size;
    RomFsTable tables[ROMFS_KINDS];
    uint32_t data_offset;
} RomFsHeader;

/*
 * An entry is words: its parent and its next sibling; a folder's first folder and first file, or
 * a file's 64-bit offset and size; the next in its bucket; its name's size. The name follows.
 */
enum {
    ENTRY_PARENT,
    ENTRY_SIBLING,
    ENTRY_FIRST_CHILD,
    ENTRY_OFFSET = 2,
    ENTRY_SIZE = 4
};

static inline uint32_t romfs_entry_words(unsigned kind)
{
    return kind == ROMFS_FOLDERS ? 6 : 8;
}

/* Each returns what is wrong, or NULL. `tables` holds the image up to its data. */
const char *romfs_check_header(const RomFsHeader *header, uint64_t image_size);
const char *romfs_check_tables(const uint8_t *tables, uint64_t image_size);

typedef struct Extent {
    uint64_t offset;
    Node *file;
} Extent;

/* An image of a folder, whose files stay where they are until they are read. */
typedef struct FolderImage {
    uint8_t *tables;
    uint32_t tables_size;
    Extent *extents; /* by their offsets from the end of the tables */
    size_t extent_count;
    uint64_t size;
} FolderImage;

const char *romfs_build(Arena *arena, Node *root, FolderImage *image);
