/* Reads the NCCH container of a CXI or CIA: its extended header, its code and its RomFS's place. */
#include "hle/horizon/formats/title.h"

#include "core/base/alloc.h"
#include "hle/horizon/host_file.h"

#include <stdlib.h>
#include <string.h>

enum {
    CIA_HEADER_SIZE = 0x2020,
    CIA_ALIGNMENT = 64,
    MEDIA_UNIT = 0x200,
    EXEFS_HEADER_SIZE = 0x200,
    /* A RomFS starts with its hashes. */
    ROMFS_HASHES_SIZE = 0x1000,
    FLAG_UNIT_SHIFT = 6,
    FLAG_CRYPTO = 7,
    NOT_ENCRYPTED = 4,
    CODE_IS_COMPRESSED = 1,
};

typedef struct CiaHeader {
    uint32_t size;
    uint16_t type, version;
    uint32_t certificates_size, ticket_size, metadata_size;
} CiaHeader;

/* In media units, from the start of the container. */
typedef struct Partition {
    uint32_t offset, size, hashed_size, unused;
} Partition;

typedef struct Section {
    uint32_t address, pages, size;
    uint32_t extra; /* the stack's size after the code, and the bss's after the data */
} Section;

/* The container's header, and the extended header that follows it. */
typedef struct Ncch {
    uint8_t signature[0x100];
    char magic[4];
    uint8_t identity[0x14];
    uint64_t program_id;
    uint8_t hashes[0x60];
    uint32_t extended_size, unused;
    uint8_t flags[8], plain_and_logo[16];
    Partition exefs, romfs;
    uint8_t more_hashes[0x40];

    uint8_t name[13], code_flags, version[2];
    Section sections[SEGMENT_COUNT];
    uint8_t dependencies[0x1c0], title_and_firmware[12];
    uint8_t clock_flags, new_mode, cores_and_old_mode, priority;
    uint8_t core_1_limit, other_limits[31], storage[32];
    char services[MAX_LISTED_SERVICES][SERVICE_NAME_SIZE];
    uint8_t category[16];
    uint32_t capabilities[28];
} Ncch;

_Static_assert(offsetof(Ncch, name) == 0x200 && offsetof(Ncch, capabilities) == 0x570,
               "as in libctru's exheader.h");

typedef struct ExefsEntry {
    char name[8];
    uint32_t offset, size;
} ExefsEntry;

static const char cut_short[] = "it is cut short";
static const char encrypted[] = "it is encrypted, and faultline has no keys";

static bool is_cia(const uint8_t *head, size_t size)
{
    static const uint8_t start[8] = {CIA_HEADER_SIZE & 0xff, CIA_HEADER_SIZE >> 8};
    return size >= sizeof start && memcmp(head, start, sizeof start) == 0;
}

bool image_is_title(const uint8_t *head, size_t size)
{
    return is_cia(head, size) ||
           (size >= TITLE_HEAD_SIZE && memcmp(head + offsetof(Ncch, magic), "NCCH", 4) == 0);
}

/* Each of these returns what is wrong with the file, or NULL. */

static const char *read_ncch(Horizon *h, const HostFile *file, Ncch *ncch, uint64_t *start)
{
    CiaHeader cia;
    if (!host_file_read(h, file, 0, &cia, sizeof cia))
        return cut_short;
    /* A CIA's first content is its program. */
    *start = 0;
    if (is_cia((const uint8_t *)&cia, sizeof cia))
        *start =
            align_up(cia.size, CIA_ALIGNMENT) + align_up(cia.certificates_size, CIA_ALIGNMENT) +
            align_up(cia.ticket_size, CIA_ALIGNMENT) + align_up(cia.metadata_size, CIA_ALIGNMENT);
    if (!host_file_read(h, file, *start, ncch, sizeof *ncch))
        return cut_short;
    if (memcmp(ncch->magic, "NCCH", sizeof ncch->magic) != 0)
        return "its content is encrypted, or is not for the 3DS";
    if (ncch->extended_size == 0)
        return "it holds data, and no program";
    if (ncch->flags[FLAG_UNIT_SHIFT] > 16)
        return "its header gives impossible sizes";
    /* Tools that decrypt a title may leave this flag as it was, but the id then reads the same. */
    bool is_plain =
        ncch->flags[FLAG_CRYPTO] & NOT_ENCRYPTED ||
        memcmp(ncch->title_and_firmware, &ncch->program_id, sizeof ncch->program_id) == 0;
    return is_plain ? NULL : encrypted;
}

static void read_capabilities(const Ncch *ncch, Rights *rights)
{
    const uint32_t read_only = 1 << 20, core_2 = 1 << 13, writes_status_page = 1 << 3;
    for (size_t i = 0; i < COUNT_OF(ncch->capabilities); i++) {
        uint32_t word = ncch->capabilities[i];
        /* The number of ones at the top tells a capability's type. */
        bool maps_memory = word >> 21 == 0x7fc || word >> 20 == 0xffe;
        if (word >> 24 == 0xfe && (word & 0x7ffff)) {
            rights->handles = word & 0x7ffff;
        } else if (word >> 23 == 0x1fe) {
            rights->may_use_core_2 = word & core_2;
            rights->may_write_status_page = word & writes_status_page;
        } else if (maps_memory && word << 12 == VRAM_START) {
            rights->may_write_vram = !(word & read_only);
        } else if (maps_memory &&
                   (word << 12) - HARDWARE_REGISTERS_START < HARDWARE_REGISTERS_SIZE) {
            rights->may_use_registers = true;
        }
    }
}

static const char *read_rights(const Ncch *ncch, ConsoleModel model, Rights *rights)
{
    const uint32_t several_threads = 0x80, usual_percent = 80, new_modes_start = 5;
    uint32_t new_mode = model == MODEL_NEW ? ncch->new_mode & 0xf : 0;
    *rights = rights_of_homebrew(model);
    if (!rights_set_memory_mode(rights, new_mode ? new_modes_start + new_mode
                                                 : (uint32_t)ncch->cores_and_old_mode >> 4))
        return "its header asks for an unknown memory mode";
    rights->stack_size = ncch->sections[SEGMENT_CODE].extra;
    if (rights->stack_size == 0 || rights->stack_size >= rights->memory || ncch->priority > 0x3f)
        return "its header gives an impossible stack size or priority";
    rights->main_priority = ncch->priority;
    rights->most_core_1_percent =
        ncch->core_1_limit ? ncch->core_1_limit & ~several_threads : usual_percent;
    rights->one_thread_on_core_1 = !(ncch->core_1_limit & several_threads);
    /* As 3dbrew has it. libctru's header takes this bit for the L2 cache's, and titles set both. */
    rights->starts_fast = model == MODEL_NEW && ncch->clock_flags & 2;
    rights->may_use_core_2 = rights->may_write_status_page = rights->may_use_registers = false;
    rights->lists_services = true;
    memcpy(rights->services, ncch->services, sizeof rights->services);
    read_capabilities(ncch, rights);
    return NULL;
}

static const char *lay_out(const Ncch *ncch, Image *image)
{
    const Section *sections = ncch->sections;
    uint64_t offset = 0;
    image->start = image->entry = sections[SEGMENT_CODE].address;
    for (unsigned i = 0; i < SEGMENT_COUNT; i++) {
        uint64_t capacity = (uint64_t)sections[i].pages * GUEST_PAGE_SIZE;
        if (sections[i].address != image->start + offset || sections[i].size > capacity)
            return "its segments do not follow one another";
        image->segment_offsets[i] = (uint32_t)offset;
        offset += capacity;
        if (offset >= image->rights.memory)
            return "its segments exceed the console's memory";
    }
    image->size = (uint32_t)offset;
    image->code_size = sections[SEGMENT_CODE].size;
    uint64_t end = offset + align_up(sections[SEGMENT_DATA].extra, GUEST_PAGE_SIZE);
    if (end >= image->rights.memory || image->start + end >= HEAP_START)
        return "its segments exceed the console's memory";
    image->memory_size = (uint32_t)end;
    if (image->start < IMAGE_START || image->start % GUEST_PAGE_SIZE)
        return "its code is at an impossible address";
    return image->code_size ? NULL : "it has no code";
}

/*
 * The code is LZSS that is read backwards, in place. It ends with two words: the size of the packed
 * part, with that of this footer in its top byte, and how much longer the result is.
 */
static const char *decompress(uint8_t *bytes, size_t size, size_t capacity)
{
    static const char damaged[] = "its compressed code is damaged";
    uint32_t footer[2];
    if (size < sizeof footer)
        return damaged;
    memcpy(footer, bytes + size - sizeof footer, sizeof footer);
    size_t packed_size = footer[0] & 0xffffff, footer_size = footer[0] >> 24;
    if (packed_size > size || footer_size > packed_size || footer[1] > capacity - size)
        return damaged;
    const size_t stop = size - packed_size, end = size + footer[1];
    size_t in = size - footer_size, out = end;
    for (unsigned flags = 0, flags_left = 0; in > stop;) {
        if (flags_left == 0) {
            flags = bytes[--in];
            flags_left = 8;
        } else if (!(flags >> --flags_left & 1)) {
            if (out == 0)
                return damaged;
            bytes[--out] = bytes[--in];
        } else {
            if (in - stop < 2)
                return damaged;
            in -= 2;
            size_t count = (bytes[in + 1] >> 4) + 3U;
            size_t distance = ((bytes[in + 1] & 0xfU) << 8 | bytes[in]) + 3;
            if (count > out || out + distance > end)
                return damaged;
            for (; count > 0; count--, out--)
                bytes[out - 1] = bytes[out - 1 + distance];
        }
    }
    return NULL;
}

static const char *read_code(Horizon *h, const HostFile *file, uint64_t exefs, bool compressed,
                             Image *image)
{
    ExefsEntry entries[10];
    if (!host_file_read(h, file, exefs, entries, sizeof entries))
        return cut_short;
    for (const ExefsEntry *entry = entries; entry != entries + COUNT_OF(entries); entry++) {
        if (strncmp(entry->name, ".code", sizeof entry->name) != 0)
            continue;
        if (entry->size > image->size)
            return "its code is larger than its segments";
        image->bytes = alloc_zeroed(1, image->size);
        if (!host_file_read(h, file, exefs + EXEFS_HEADER_SIZE + entry->offset, image->bytes,
                            entry->size))
            return cut_short;
        return compressed ? decompress(image->bytes, entry->size, image->size) : NULL;
    }
    return "it has no code";
}

static const char *read_title(Horizon *h, const HostFile *file, Image *image)
{
    Ncch ncch;
    uint64_t start;
    const char *problem = read_ncch(h, file, &ncch, &start);
    if (problem || (problem = read_rights(&ncch, h->options->model, &image->rights)) ||
        (problem = lay_out(&ncch, image)))
        return problem;
    uint64_t unit = (uint64_t)MEDIA_UNIT << ncch.flags[FLAG_UNIT_SHIFT];
    image->is_title = true;
    image->program_id = ncch.program_id;
    if (ncch.romfs.size)
        image->romfs_offset = start + ncch.romfs.offset * unit + ROMFS_HASHES_SIZE;
    return read_code(h, file, start + ncch.exefs.offset * unit,
                     ncch.code_flags & CODE_IS_COMPRESSED, image);
}

bool image_from_title(Horizon *h, const char *path, Image *image, Failure *failure)
{
    HostFile file;
    *image = (Image){0};
    if (!host_file_open(h, path, &file, failure))
        return false;
    const char *problem = read_title(h, &file, image);
    host_file_close(h, &file);
    return !problem || fail(failure, STATUS_CANNOT_LOAD, "cannot load %s: %s", path, problem);
}
