/*
 * Writes the code buffer and the block table to a file, and maps them back at the same addresses.
 * Generated code reaches everything else through RBP or the thunks, which each process makes anew,
 * so nothing needs relocating. shared/saved_pages.h says why no stale code can run.
 */
#include "core/engine/code_image.h"

#include "core/base/containers.h"
#include "core/base/random.h"
#include "core/engine/shared/saved_pages.h"
#include "core/engine/shared/windows.h"
#include "core/engine/x86/runtime.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* With finding that it is hot, and recording its path. */
    TRACE_COST = 16,
    PAGES_PER_WRITE = 16,
};

/* The file's parts after its header. Each starts on a page. */
enum {
    PART_SLOTS = SECTION_COUNT,
    PART_WINDOWS,
    PART_COPIES,
    PART_COUNT,
};

/* The saved pages and the register maps follow it. */
typedef struct Header {
    uint64_t stamp;
    size_t sizes[PART_COUNT];
    size_t used_slots, page_count, map_count;
    size_t blocks, traces;
    bool has_floats, sp_is_in_any_window;
    SavedPage pages[];
} Header;

static size_t loaded_cost;
static bool loaded_any_window; /* for SP */

static size_t current_cost(void)
{
    return buffer.saveable_blocks + TRACE_COST * buffer.saveable_traces;
}

uint64_t code_image_start(void)
{
    if (!engine.native || !buffer_is_in_usual_place() || !translation_is_plain() ||
        client_has_probes())
        return 0;
    engine.saves_code = true;
    const CpuModel *cpu = engine.config.cpu;
    const uint64_t settings[] = {engine.config.arch,       cpu->features,       cpu->midr,
                                 cpu->has_first_semantics, buffer.through_gs,   engine.debugging,
                                 windows.upper_bits,       windows.upper_offset};
    return hash_words(0, settings, COUNT_OF(settings)) | 1;
}

static size_t header_size(const Header *header)
{
    return sizeof *header + header->page_count * sizeof(SavedPage) +
           header->map_count * sizeof(RegisterMap);
}

/* With PART_COUNT, the size of the file. */
static size_t offset_of_part(const Header *header, size_t part)
{
    size_t offset = align_up(header_size(header), GUEST_PAGE_SIZE);
    for (size_t i = 0; i < part; i++)
        offset += align_up(header->sizes[i], GUEST_PAGE_SIZE);
    return offset;
}

static void map_section(int fd, const Header *header, Section section)
{
    const int protection = PROT_READ | PROT_WRITE | (section < SECTION_CONSTANTS ? PROT_EXEC : 0);
    if (header->sizes[section] && mmap(section_start(section), header->sizes[section], protection,
                                       MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
                                       (off_t)offset_of_part(header, section)) == MAP_FAILED)
        fatal("cannot map the code cache; run with --no-code-cache");
    section_set_used(section, header->sizes[section]);
}

bool code_image_load(int fd, uint64_t stamp, bool is_own)
{
    Header head;
    struct stat status;
    if (block_table.used || hmlenu(blocks_pages()) || fstat(fd, &status) != 0 ||
        pread(fd, &head, sizeof head, 0) != sizeof head || head.stamp != stamp ||
        (size_t)status.st_size != offset_of_part(&head, PART_COUNT))
        return false;
    /* One mapping tells whether the file system lets code run, and has all but the sections. */
    uint8_t *file = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    if (file == MAP_FAILED)
        return false;
    const Header *header = (const Header *)file;
    for (Section section = 0; section < SECTION_COUNT; section++)
        map_section(fd, header, section);
    munmap(file + offset_of_part(header, 0),
           offset_of_part(header, PART_SLOTS) - offset_of_part(header, 0));

    munmap(block_table.slots, block_table.size * sizeof *block_table.slots);
    block_table =
        (BlockTable){(void *)(file + offset_of_part(header, PART_SLOTS)),
                     header->sizes[PART_SLOTS] / sizeof *block_table.slots, header->used_slots};
    saved_pages_load(header->pages, header->page_count, file + offset_of_part(header, PART_COPIES));
    const RegisterMap *maps = (const RegisterMap *)(header->pages + header->page_count);
    for (size_t id = USUAL_MAP + 1; id < header->map_count; id++)
        map_add(&maps[id]);
    windows_repeat((const uint32_t *)(file + offset_of_part(header, PART_WINDOWS)),
                   header->sizes[PART_WINDOWS] / sizeof *windows.history);
    /* The program will find that out again, and its saved code would not fit until then. */
    loaded_any_window = is_own && header->sp_is_in_any_window;
    if (loaded_any_window)
        windows.of_sp = WINDOW_ANY;
    buffer.has_floats = header->has_floats;
    buffer.saveable_blocks = header->blocks;
    buffer.saveable_traces = header->traces;
    loaded_cost = current_cost();
    return true;
}

CodeImageCost code_image_cost(void)
{
    return (CodeImageCost){current_cost() - min_u64(loaded_cost, current_cost()), loaded_cost};
}

static bool write_at(int fd, const void *data, size_t size, size_t offset)
{
    return !size || pwrite(fd, data, size, (off_t)offset) == (ssize_t)size;
}

static bool write_copies(int fd, const SavedPage *pages, size_t offset)
{
    static uint8_t copies[PAGES_PER_WRITE][GUEST_PAGE_SIZE];
    bool written = true;
    for (size_t first = 0; written && first < arrlenu(pages); first += PAGES_PER_WRITE) {
        const size_t count = min_u64(arrlenu(pages) - first, PAGES_PER_WRITE);
        for (size_t i = 0; i < count; i++)
            written &=
                mem_peek(engine.config.memory, pages[first + i].start, copies[i], GUEST_PAGE_SIZE);
        written &= write_at(fd, copies, count * GUEST_PAGE_SIZE, offset + first * GUEST_PAGE_SIZE);
    }
    return written;
}

static bool write_image(int fd, const Header *header, const SavedPage *pages)
{
    const size_t pages_size = header->page_count * sizeof *pages;
    bool written = write_at(fd, header, sizeof *header, 0) &&
                   write_at(fd, pages, pages_size, sizeof *header) &&
                   write_at(fd, map_of(USUAL_MAP), header->map_count * sizeof(RegisterMap),
                            sizeof *header + pages_size);
    for (size_t part = 0; written && part <= PART_SLOTS; part++) {
        const void *start = part == PART_SLOTS ? (void *)block_table.slots : section_start(part);
        written = write_at(fd, start, header->sizes[part], offset_of_part(header, part));
    }
    return written &&
           write_at(fd, windows.history, header->sizes[PART_WINDOWS],
                    offset_of_part(header, PART_WINDOWS)) &&
           write_copies(fd, pages, offset_of_part(header, PART_COPIES));
}

CodeImageResult code_image_save(int fd, uint64_t stamp, uint64_t limit)
{
    if (buffer_is_full())
        return IMAGE_NOT_SAVED;
    size_t valid_blocks = 0;
    SavedPage *pages = saved_pages_select(&valid_blocks);
    Header header;
    memset(&header, 0, sizeof header); /* its padding too */
    header.stamp = stamp;
    for (Section section = 0; section < SECTION_COUNT; section++)
        header.sizes[section] = section_used(section);
    header.sizes[PART_SLOTS] = block_table.size * sizeof *block_table.slots;
    header.sizes[PART_WINDOWS] = arrlenu(windows.history) * sizeof *windows.history;
    header.sizes[PART_COPIES] = arrlenu(pages) * GUEST_PAGE_SIZE;
    header.used_slots = block_table.used;
    header.page_count = arrlenu(pages);
    header.map_count = map_count();
    header.traces = buffer.saveable_traces;
    header.has_floats = buffer.has_floats;
    header.sp_is_in_any_window = engine_is_64_bit() && windows.of_sp == WINDOW_ANY;
    /* The blocks from before SP left its window are lost only this once. */
    header.blocks =
        header.sp_is_in_any_window && !loaded_any_window ? valid_blocks : buffer.saveable_blocks;

    CodeImageResult result = IMAGE_NOT_SAVED;
    if (2 * valid_blocks <= header.blocks)
        result = IMAGE_MOSTLY_INVALID;
    else if (offset_of_part(&header, PART_COUNT) <= limit && write_image(fd, &header, pages))
        result = IMAGE_SAVED;
    arrfree(pages);
    return result;
}
