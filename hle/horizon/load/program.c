/* Maps a program's image, arguments and first stack, and starts its main thread. */
#include "hle/horizon/load/program.h"

#include "core/base/alloc.h"
#include "hle/horizon/files/romfs.h"
#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/libctru/runtime.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* libctru keeps a block of parameters for its loader right after the first instruction. */
    PARAMETERS_MAGIC_OFFSET = 4,
    PARAMETERS_ARGUMENTS_OFFSET = 0x18,
    PARAMETERS_HEAP_SIZES_OFFSET = 0x10,
    DEFAULT_GUARD_SIZE = 0x10000,
    MAX_ARGUMENTS_SIZE = 1 << 20,
};

static const char parameters_magic[4] = {'_', 'p', 'r', 'm'};

bool program_is_3ds_elf(const ElfFile *elf)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const ElfSegment *segment = &elf->segments[i];
        uint64_t offset = elf->entry + PARAMETERS_MAGIC_OFFSET - segment->address;
        char magic[sizeof parameters_magic];
        if (offset < segment->file_size &&
            pread(elf->fd, magic, sizeof magic, (off_t)(segment->file_offset + offset)) ==
                sizeof magic)
            return memcmp(magic, parameters_magic, sizeof magic) == 0;
    }
    return false;
}

static bool out_of_memory(Failure *failure)
{
    return fail(failure, STATUS_OWN_FAILURE, "the host refuses to map the program's memory");
}

static bool map_packed(Horizon *h, const Image *image, Failure *failure)
{
    static const Permissions permissions[SEGMENT_COUNT] = {PERM_RX, PERM_R, PERM_RW};
    const Area area = {h->run->options->program, REGION_IMAGE, MEMORY_CODE};
    if (!memory_map(h, image->start, image->memory_size, PERM_RW, &area))
        return out_of_memory(failure);
    device_write(h, image->start, image->bytes, image->size);
    for (unsigned i = 0; i < SEGMENT_DATA; i++) {
        uint32_t size = image->segment_offsets[i + 1] - image->segment_offsets[i];
        if (size && mem_protect(h->memory, image->start + image->segment_offsets[i], size,
                                permissions[i]) != 0)
            return out_of_memory(failure);
    }
    return true;
}

static void add_sibling_symbols(Horizon *h, const Image *image)
{
    const char *program = h->run->options->program;
    GuestAddr end = image->start + image->memory_size;
    char *path = sibling_path(program, "elf");
    Failure ignored;
    Image linked = {0};
    ElfFile *elf = elf_file_open(path, &ignored);
    if (elf && image_from_elf(h, elf, &linked, &ignored) && images_match(image, &linked))
        symbols_add_image(h->machine->symbols, path, image->start, end, 0);
    else
        symbols_add_mapping(h->machine->symbols, program, image->start, end, 0);
    if (elf)
        elf_file_close(elf);
    free(linked.bytes);
    free(path);
}

static bool load_image(Horizon *h, const ElfFile *elf, Image *image, Failure *failure)
{
    const char *program = h->run->options->program;
    if (elf) {
        if (!image_from_elf(h, elf, image, failure) ||
            !elf_file_map(elf, h->memory, 0, GUEST_PAGE_SIZE, failure))
            return false;
        symbols_add_image(h->machine->symbols, program, elf->start, elf->end, 0);
    } else {
        if (!image_from_file(h, program, image, failure) || !map_packed(h, image, failure))
            return false;
        add_sibling_symbols(h, image);
    }
    if (image->is_title) {
        h->program_id = image->program_id;
        h->rights = image->rights;
        set_fast_clock(h, h->rights.starts_fast);
    }
    h->committed = image->memory_size;
    return true;
}

/* A count and then the strings, after the image. */
static bool pass_arguments(Horizon *h, const Image *image, uint32_t *end, Failure *failure)
{
    const uint8_t *magic = image_at(image, image->entry + PARAMETERS_MAGIC_OFFSET, 4);
    if (!magic || memcmp(magic, parameters_magic, sizeof parameters_magic) != 0)
        return true;
    char *const *arguments = h->run->options->arguments;
    /* The oldest versions of libctru take their two heaps' sizes from the loader. */
    if (!image->is_title && h->options->model == MODEL_NEW)
        device_write(h, image->entry + PARAMETERS_HEAP_SIZES_OFFSET,
                     (uint32_t[]){48 << 20, 64 << 20}, 8);
    /* A console gives a title none, and some programs tell by this that they are one. */
    if (image->is_title && !arguments[0])
        return true;
    char name[PATH_MAX];
    storage_program_path(h, name);
    static const char card[] = "sdmc:";
    uint32_t count = 1;
    size_t size = sizeof count + sizeof card + strlen(name);
    for (; arguments[count - 1]; count++)
        size += strlen(arguments[count - 1]) + 1;
    if (size > MAX_ARGUMENTS_SIZE)
        return fail(failure, STATUS_OWN_FAILURE, "the program's arguments exceed 1 MiB");

    uint32_t start = *end;
    *end += align_up(size, GUEST_PAGE_SIZE);
    if (!memory_map(h, start, *end - start, PERM_RW,
                    &(Area){"arguments", REGION_SYSTEM, MEMORY_CODE}))
        return out_of_memory(failure);
    char *block = alloc_zeroed(1, size);
    memcpy(block, &count, sizeof count);
    char *next = stpcpy(stpcpy(block + sizeof count, card), name) + 1;
    for (; *arguments; arguments++)
        next = stpcpy(next, *arguments) + 1;
    device_write(h, start, block, size);
    device_write(h, image->entry + PARAMETERS_ARGUMENTS_OFFSET, &start, sizeof start);
    free(block);
    return true;
}

static bool map_guard(Horizon *h, uint32_t end, uint32_t lowest, Failure *failure)
{
    Optional wanted = h->run->options->guard_size;
    uint32_t capacity = end - min_u64(lowest, end);
    if (wanted.given && wanted.value > capacity)
        return fail(failure, STATUS_OWN_FAILURE,
                    "--guard-size is too large: %u bytes are free below this program's stack",
                    capacity);
    uint32_t size = wanted.given ? align_up(wanted.value, GUEST_PAGE_SIZE)
                                 : min_u64(DEFAULT_GUARD_SIZE, capacity);
    return size == 0 ||
           memory_map(h, end - size, size, PERM_NONE,
                      &(Area){"stack guard", REGION_GUARD, MEMORY_FREE}) ||
           out_of_memory(failure);
}

static bool start_main_thread(Horizon *h, const Image *image, uint32_t image_end, Failure *failure)
{
    Optional wanted = h->run->options->stack_size;
    bool stays = !runtime_makes_main_stack(h);
    uint32_t size = stays && wanted.given ? max_u64(wanted.value, 1) : h->rights.stack_size;
    uint32_t bottom = (uint32_t)align_down(HEAP_END - size, GUEST_PAGE_SIZE);
    if (!memory_map(h, bottom, HEAP_END - bottom, PERM_RW,
                    &(Area){stays ? "stack" : "start-up stack", REGION_STACK, MEMORY_LOCKED}))
        return out_of_memory(failure);
    if (!(stays ? map_guard(h, bottom, HEAP_START, failure)
                : map_guard(h, HEAP_START, image_end, failure)))
        return false;
    Thread *thread = thread_start(h, image->entry, 0, HEAP_END, h->rights.main_priority, 0);
    if (!thread)
        return out_of_memory(failure);
    if (!stays)
        return true;
    /* The loader gives every 3DSX the same stack, and only a title's header can ask for another. */
    StackSpec spec = {.kind = STACK_MAIN,
                      .thread = thread->id,
                      .top = HEAP_END,
                      .size = size,
                      .setting = image->is_title ? "StackSize" : NULL};
    thread->stack = stacks_declare(h->machine->stacks, &spec);
    return true;
}

bool program_load(Horizon *h, const ElfFile *elf, Failure *failure)
{
    Optional stack_size = h->run->options->stack_size;
    if (stack_size.given && stack_size.value >= h->rights.memory)
        return fail(failure, STATUS_OWN_FAILURE,
                    "--stack-size is too large: a 3DS program has %u MiB of memory in all",
                    h->rights.memory >> 20);
    Image image = {0};
    bool loaded = load_image(h, elf, &image, failure) &&
                  (memory_map_system(h) || out_of_memory(failure)) &&
                  romfs_attach(h, elf ? NULL : &image, failure);
    if (loaded) {
        uint32_t end = image.start + image.memory_size;
        runtime_attach(h, &image);
        loaded =
            pass_arguments(h, &image, &end, failure) && start_main_thread(h, &image, end, failure);
    }
    free(image.bytes);
    return loaded;
}
