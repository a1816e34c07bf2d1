/* Lays a program out in memory, and builds its first stack. */
#include "core/base/privilege.h"
#include "core/machine/enlarge.h"
#include "hle/linux/base/limits.h"
#include "hle/linux/loader/loader.h"
#include "hle/linux/memory/memory.h"
#include "hle/linux/process/process.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/personality.h>

enum {
    DEFAULT_GUARD_SIZE = 1 << 20,
    /* Left unmapped below the guard, for a program that runs on after an overflow. */
    STACK_GAP = 64 << 20,
    ARGUMENT_AREA_SIZE = 8 << 20,
    /*
     * The first SP is this far below a page boundary, whatever the arguments and the stack's size,
     * so that peaks repeat. Libcs take that boundary for the end of the stack.
     */
    TOP_OFFSET = 2048,
    RANDOM_BYTES = 16,
    MAX_AUXV_WORDS = 48,
    KERNEL_PADDING = 128, /* alignment, and the auxiliary vector of a newer kernel */
    A64_MIN_SIGNAL_STACK = 4720,
};

/* TASK_SIZE. A 32-bit kernel keeps the top gigabyte, and 16 MiB below that for its modules. */
static GuestAddr user_end(const Process *process)
{
    return is_aarch64(process) ? 1ULL << process->machine->target.address_bits : 0xbf000000;
}

/* ELF_ET_DYN_BASE, where a position-independent program goes. */
static GuestAddr movable_program_base(const Process *process)
{
    return is_aarch64(process) ? align_down(process->space.end / 3 * 2, page_size(process))
                               : 0x400000;
}

/* The stack lies below this, and the arguments above. */
static GuestAddr stack_boundary(const Process *process)
{
    return process->space.end - (is_aarch64(process) ? 2 : 1) * (uint64_t)ARGUMENT_AREA_SIZE;
}

static GuestAddr first_page(const Process *process, const ElfFile *elf)
{
    return align_down(elf->start, page_size(process));
}

static uint64_t load_alignment(const Process *process, const ElfFile *elf)
{
    const uint64_t largest_honoured = 1 << 22;
    uint64_t alignment = page_size(process);
    for (size_t i = 0; i < elf->segment_count; i++) {
        const uint64_t wanted = elf->segments[i].alignment;
        if ((wanted & (wanted - 1)) == 0 && wanted <= largest_honoured)
            alignment = max_u64(alignment, wanted);
    }
    return alignment;
}

static bool map_file(Process *process, const ElfFile *elf, GuestAddr bias, Failure *failure)
{
    const Region *taken = mem_region_at_or_after(process->memory, first_page(process, elf) + bias);
    if (taken && taken->start < whole_pages(process, elf->end) + bias)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: its addresses overlap %s", elf->path,
                    taken->name);
    const ElfSegment *misfit = elf_file_misaligned_segment(elf, page_size(process));
    if (misfit)
        return fail(failure, STATUS_CANNOT_LOAD,
                    "%s: its segment at 0x%" PRIx64 " is not aligned for a page size of %" PRIu64
                    " KiB, so such a kernel cannot run it; link it with -Wl,-z,max-page-size=65536",
                    elf->path, misfit->address, page_size(process) >> 10);
    if (!elf_file_map(elf, process->memory, bias, page_size(process), failure))
        return false;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const ElfSegment *segment = &elf->segments[i];
        const GuestAddr start = segment->address + bias;
        symbols_add_mapping(process->machine->symbols, elf->path, start,
                            start + segment->memory_size, segment->file_offset);
    }
    /* The kernel guards a static program or a loader. The loader sees to every other file. */
    const bool guarded = elf->has_landing_pads && !elf->interpreter &&
                         cpu_model_has(process->machine->target.cpu, FEATURE_BTI);
    const Permissions added = (process->personality & READ_IMPLIES_EXEC ? ACCESS_FETCH : 0) |
                              (guarded ? PERM_GUARDED : 0);
    for (Region part = {.end = first_page(process, elf) + bias};
         added &&
         mapping_next_part(process, part.end, whole_pages(process, elf->end) + bias, &part);) {
        if (part.permissions && mem_protect(process->memory, part.start, part.end - part.start,
                                            part.permissions | added) != 0)
            return fail(failure, STATUS_CANNOT_LOAD, "%s: cannot set its permissions", elf->path);
    }
    return true;
}

/* Maps a file among the other mappings, unless it has addresses of its own. */
static bool map_anywhere(Process *process, const ElfFile *elf, GuestAddr *bias, Failure *failure)
{
    const uint64_t alignment = load_alignment(process, elf);
    *bias = 0;
    if (elf->position_independent) {
        const GuestAddr place = mapping_find_free(
            process, whole_pages(process, elf->end) - first_page(process, elf) + alignment);
        if (!place)
            return fail(failure, STATUS_CANNOT_LOAD, "%s: there is no room for it", elf->path);
        *bias = align_up(place, alignment) - first_page(process, elf);
    }
    return map_file(process, elf, *bias, failure);
}

static bool map_anonymous(Process *process, Region region)
{
    return region.start == region.end || mem_map(process->memory, &region, -1) == 0;
}

static bool map_stack(Thread *thread, const ElfFile *elf, GuestAddr floor, StackSpec *spec,
                      Failure *failure)
{
    Process *process = thread->process;
    const RunOptions *options = process->run->options;
    AddressSpace *space = &process->space;
    const uint64_t size = limit_main_stack_size(process);
    const uint64_t guard =
        options->guard_size.given ? options->guard_size.value : DEFAULT_GUARD_SIZE;
    const GuestAddr boundary = stack_boundary(process);
    space->stack_top = boundary - TOP_OFFSET;
    /* A program that is linked above the stack is in nobody's way. */
    floor = (floor > boundary ? 0 : floor) + 2ULL * STACK_GAP;
    const uint64_t available = space->stack_top > floor ? space->stack_top - floor : 0;
    if (size > available || guard > available - size)
        return fail(failure, STATUS_OWN_FAILURE,
                    "the stack and its guard must fit in %" PRIu64 " bytes", available);

    const uint64_t enlarged =
        min_u64(machine_enlarged_size(process->machine, STACK_MAIN, size), (available - guard) / 2);
    space->stack_limit = space->stack_top - max_u64(size, enlarged);
    const GuestAddr start = align_down(space->stack_limit, page_size(process));
    space->guard_start = start - align_up(guard, page_size(process));
    /* Any usual size leaves other mappings where they were. */
    space->mapping_ceiling = min_u64(space->guard_start - STACK_GAP, space->end - 2ULL * STACK_GAP);
    const Permissions permissions = elf->executable_stack ? PERM_RWX : PERM_RW;
    if (!map_anonymous(process, (Region){.start = start,
                                         .end = boundary,
                                         .permissions = permissions,
                                         .kind = REGION_STACK,
                                         .name = "stack"}) ||
        !map_anonymous(process, (Region){.start = space->guard_start,
                                         .end = start,
                                         .kind = REGION_GUARD,
                                         .name = "stack guard"}))
        return fail(failure, STATUS_OWN_FAILURE, "cannot map a stack of %" PRIu64 " bytes", size);

    *spec = (StackSpec){.kind = STACK_MAIN,
                        .thread = thread->task->thread->id,
                        .top = space->stack_top,
                        .size = size,
                        .enlarged_size = enlarged > size ? enlarged : 0,
                        .setting = "ulimit -s"};
    return true;
}

/* Fills the stack upward: a table of words from the first SP, and the strings above that. */
typedef struct StackWriter {
    Process *process;
    GuestAddr next_word, next_byte;
} StackWriter;

static void put_word(StackWriter *writer, uint64_t word)
{
    try_copy_out(writer->process, writer->next_word, &word, writer->process->word_size);
    writer->next_word += writer->process->word_size;
}

static GuestAddr put_bytes(StackWriter *writer, const void *bytes, size_t size)
{
    try_copy_out(writer->process, writer->next_byte, bytes, size);
    writer->next_byte += size;
    return writer->next_byte - size;
}

static GuestAddr put_string(StackWriter *writer, const char *text)
{
    return put_bytes(writer, text, strlen(text) + 1);
}

static void put_strings(StackWriter *writer, char *const *strings)
{
    for (; *strings; strings++)
        put_word(writer, put_string(writer, *strings));
    put_word(writer, 0);
}

static void measure_strings(char *const *strings, uint64_t *words, uint64_t *bytes)
{
    for (; *strings; strings++, ++*words)
        *bytes += strlen(*strings) + 1;
    ++*words;
}

static void put_auxv(StackWriter *writer, const Program *program, const ElfFile *elf,
                     GuestAddr bias, GuestAddr loader_bias)
{
    Process *process = writer->process;
    uint8_t random[RANDOM_BYTES];
    host_entropy(process->host, random, sizeof random);
    const GuestAddr name = put_string(writer, program->name);
    const GuestAddr platform = put_string(writer, cpu_platform(process));
    const uint64_t entries[][2] = {
        {AT_HWCAP, cpu_hwcap(process, 0)},
        {AT_PAGESZ, page_size(process)},
        {AT_CLKTCK, 100},
        {AT_PHDR, elf->program_headers + bias},
        {AT_PHENT, elf->program_header_size},
        {AT_PHNUM, elf->program_header_count},
        {AT_BASE, loader_bias},
        {AT_FLAGS, 0},
        {AT_ENTRY, elf->entry + bias},
        {AT_UID, HOST_CALL(process->host, SYS_getuid, 0)},
        {AT_EUID, HOST_CALL(process->host, SYS_geteuid, 0)},
        {AT_GID, HOST_CALL(process->host, SYS_getgid, 0)},
        {AT_EGID, HOST_CALL(process->host, SYS_getegid, 0)},
        {AT_SECURE, has_raised_rights()},
        {AT_RANDOM, put_bytes(writer, random, sizeof random)},
        {AT_HWCAP2, cpu_hwcap(process, 1)},
        {AT_EXECFN, name},
        {AT_PLATFORM, platform},
        {is_aarch64(process) ? AT_MINSIGSTKSZ : AT_NULL,
         is_aarch64(process) ? A64_MIN_SIGNAL_STACK : 0},
        {AT_NULL, 0},
    };
    _Static_assert(2 * COUNT_OF(entries) <= MAX_AUXV_WORDS, "the table has room");
    process->space.auxv = writer->next_word;
    for (size_t i = 0; i == 0 || entries[i - 1][0] != AT_NULL; i++) {
        put_word(writer, entries[i][0]);
        put_word(writer, entries[i][1]);
    }
    process->space.auxv_size = writer->next_word - process->space.auxv;
}

static bool put_arguments(StackWriter *writer, const Program *program, Failure *failure)
{
    Process *process = writer->process;
    AddressSpace *space = &process->space;
    char *const *environment = process->run->options->linux_options.environment;
    const GuestAddr boundary = stack_boundary(process);
    uint64_t words = 1 + MAX_AUXV_WORDS, bytes = strlen(program->name) + 4ULL * RANDOM_BYTES;
    measure_strings(program->argv, &words, &bytes);
    measure_strings(environment, &words, &bytes);
    writer->next_word = space->stack_top;
    writer->next_byte = max_u64(boundary, space->stack_top + words * process->word_size);
    const GuestAddr end = align_up(writer->next_byte + bytes, page_size(process));
    if (end - boundary > ARGUMENT_AREA_SIZE ||
        !map_anonymous(
            process,
            (Region){.start = boundary, .end = end, .permissions = PERM_RW, .name = "arguments"}))
        return fail(failure, STATUS_CANNOT_LOAD, "%s: %s", program->name, strerror(E2BIG));

    put_word(writer, program->argc);
    space->arguments = writer->next_byte;
    put_strings(writer, program->argv);
    space->environment = writer->next_byte;
    put_strings(writer, environment);
    space->environment_end = writer->next_byte;
    return true;
}

bool image_load(Thread *thread, const Program *program, const ElfFile *elf, const ElfFile *loader,
                Failure *failure)
{
    Process *process = thread->process;
    AddressSpace *space = &process->space;
    space->end = user_end(process);
    const GuestAddr base = movable_program_base(process);
    /*
     * Linux takes a movable program without a loader for a loader, and keeps `base` for its heap.
     */
    const bool among_mappings = elf->position_independent && !loader;
    GuestAddr bias = elf->position_independent
                         ? align_down(base, load_alignment(process, elf)) - first_page(process, elf)
                         : 0;
    GuestAddr loader_bias = 0;
    if (elf->executable_data)
        process->personality |= READ_IMPLIES_EXEC;
    else if (is_aarch64(process))
        process->personality &= ~READ_IMPLIES_EXEC;
    space->heap_start = space->heap_end =
        among_mappings ? base : whole_pages(process, elf->end) + bias;

    StackWriter writer = {.process = process};
    StackSpec stack;
    if (!map_stack(thread, elf, space->heap_start, &stack, failure) ||
        !put_arguments(&writer, program, failure) ||
        !(among_mappings ? map_anywhere(process, elf, &bias, failure)
                         : map_file(process, elf, bias, failure)) ||
        (loader && !map_anywhere(process, loader, &loader_bias, failure)))
        return false;
    if (!kernel_pages_map(process))
        return fail(failure, STATUS_CANNOT_LOAD, "%s: it leaves no room for the kernel's pages",
                    elf->path);
    put_auxv(&writer, program, elf, bias, loader_bias);
    /* A real kernel packs these together, and on AArch64 puts up to a page between them. */
    stack.start_up_data = (writer.next_word - space->stack_top) +
                          (writer.next_byte - space->arguments) +
                          page_size(process) * is_aarch64(process) + KERNEL_PADDING;
    thread->stack = stacks_declare(process->machine->stacks, &stack);

    thread->regs->sp = space->stack_top;
    thread->regs->status = is_aarch64(process) ? 0 : CPSR_USER_MODE;
    registers_jump(thread->regs, process->arch,
                   loader ? loader->entry + loader_bias : elf->entry + bias);
    return true;
}
