/*
 * Loads a bare-metal program, and places its stack. A program gets its stack in one of two ways.
 * newlib asks for one with SYS_HEAPINFO, and gets a mapping of its own above the heap. picolibc and
 * most start-up code for boards load an address that the linker script has chosen, at the end of a
 * RAM that no segment of the file covers.
 */
#include "hle/semihosting/image.h"

#include "core/machine/enlarge.h"
#include "core/program/elf/elf_open.h"

#include <inttypes.h>
#include <string.h>

enum {
    HEAP_SIZE = 128 << 20, /* as under qemu-user */
    DEFAULT_STACK_SIZE = 8 << 20,
    STACK_GAP = 64 << 20, /* is left unmapped below a stack of ours */
    /* picolibc keeps a few words at the end of RAM for exception modes, and starts below them. */
    RAM_END_ALIGNMENT = 256,
};

typedef struct StackSymbols {
    const char *top, *bottom;
    const char *setting; /* for StackSpec */
} StackSymbols;

/* The linker scripts of picolibc, CMSIS, STM32Cube, Xilinx, cortex-r-rt, and many by hand. */
static const StackSymbols stack_symbols[] = {
    {"__StackTop", "__StackLimit", NULL},  {"__stack", "__heap_end", "__stack_size"},
    {"_estack", "_sstack", NULL},          {"__stack", "_stack_end", NULL},
    {"_stack_top", "_stack_bottom", NULL}, {"__stack_top", "__stack_bottom", NULL},
    {"stack_top", "stack_bottom", NULL},
};

/* 0 if the file does not define it. */
static GuestAddr symbol_value(const ElfFile *elf, const char *wanted)
{
    ElfSymbols symbols;
    GElf_Sym symbol;
    const char *name;
    (void)elf_symbols_open(elf->elf, SHT_SYMTAB, &symbols);
    for (size_t i = 0; elf_symbols_get(&symbols, i, &symbol, &name); i++) {
        /* A variable of such a name holds an address rather than marks one. */
        if (symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE &&
            strcmp(name, wanted) == 0)
            return symbol.st_value;
    }
    return 0;
}

static uint64_t stack_section_size(const ElfFile *elf)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->elf, section));) {
        if (gelf_getshdr(section, &header) &&
            strcmp(elf_section_name(elf->elf, &header), ".stack") == 0)
            return header.sh_size;
    }
    return 0;
}

/* Maps those pages of the range that are still free. */
static bool map_gaps(Semihost *semihost, Region region)
{
    const GuestAddr end = align_up(region.end, GUEST_PAGE_SIZE);
    for (GuestAddr at = align_down(region.start, GUEST_PAGE_SIZE); at < end;) {
        const Region *next = mem_region_at_or_after(semihost->memory, at);
        region.start = at;
        region.end = next ? min_u64(next->start, end) : end;
        at = next ? next->end : end;
        if (region.start < region.end && mem_map(semihost->memory, &region, -1) != 0)
            return false;
    }
    return true;
}

/* Start-up code copies the first values of variables from where they would lie in flash. */
static bool copy_to_load_addresses(Semihost *semihost, const ElfFile *elf, Failure *failure)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf->elf, i, &header); i++) {
        if (header.p_type != PT_LOAD || !header.p_filesz || !header.p_paddr ||
            header.p_paddr == header.p_vaddr)
            continue;
        const Region flash = {header.p_paddr, header.p_paddr + header.p_filesz, PERM_R,
                              REGION_IMAGE, .name = "initial data"};
        if (flash.end < flash.start || !map_gaps(semihost, flash) ||
            !mem_poke(semihost->memory, flash.start, elf_rawfile(elf->elf, NULL) + header.p_offset,
                      header.p_filesz))
            return fail(failure, STATUS_CANNOT_LOAD, "%s: cannot load its data at 0x%" PRIx64,
                        elf->path, flash.start);
    }
    return true;
}

/* Older linkers load the ELF header at address 0, with nothing else in that page. */
bool image_uses_first_page(const ElfFile *elf)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_ALLOC && header.sh_size &&
            header.sh_addr < GUEST_PAGE_SIZE)
            return true;
    }
    return elf->entry < GUEST_PAGE_SIZE;
}

static bool map_segments(Semihost *semihost, const ElfFile *elf, Failure *failure)
{
    const bool skips_first_page = !image_uses_first_page(elf); /* so that null pointers fault */
    for (size_t i = 0; i < elf->segment_count; i++) {
        ElfSegment *segment = &elf->segments[i];
        if (skips_first_page && segment->address < GUEST_PAGE_SIZE &&
            segment->file_size > GUEST_PAGE_SIZE) {
            const uint64_t skipped = GUEST_PAGE_SIZE - segment->address;
            segment->address += skipped;
            segment->file_offset += skipped;
            segment->file_size -= skipped;
            segment->memory_size -= skipped;
        }
        /* With no MMU, any RAM can hold code. */
        if (segment->permissions & ACCESS_WRITE)
            segment->permissions = PERM_RWX;
    }
    if (!elf_file_map(elf, semihost->memory, 0, GUEST_PAGE_SIZE, failure))
        return false;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const ElfSegment *segment = &elf->segments[i];
        symbols_add_image(semihost->machine->symbols, elf->path, segment->address,
                          segment->address + segment->memory_size, 0);
    }
    return copy_to_load_addresses(semihost, elf, failure);
}

static AddressRange ram_after_data(Semihost *semihost, const ElfFile *elf)
{
    const ElfSegment *last = &elf->segments[elf->segment_count - 1];
    for (size_t i = 0; i < elf->segment_count; i++) {
        if (elf->segments[i].permissions & ACCESS_WRITE)
            last = &elf->segments[i];
    }
    const GuestAddr start = align_up(last->address + last->memory_size, GUEST_PAGE_SIZE);
    const Region *next = mem_region_at_or_after(semihost->memory, start);
    const GuestAddr end = next ? next->start : elf->arch == ARCH_ARM ? 1ULL << 32 : UINT64_MAX;
    return (AddressRange){start, min_u64(start + HEAP_SIZE, end)};
}

static bool map_heap(Semihost *semihost)
{
    semihost->heap_is_mapped = true;
    return map_gaps(semihost, (Region){semihost->heap.start, semihost->heap.end, PERM_RWX,
                                       REGION_HEAP, .name = "heap"});
}

static void declare_stack(Semihost *semihost, StackSpec spec)
{
    const Optional given = semihost->run->options->stack_size;
    spec.kind = STACK_MAIN;
    spec.thread = semihost->thread->id;
    if (given.given) {
        spec.size = given.value;
        spec.setting = "--stack-size";
    }
    semihost->stack = spec;
    stacks_declare(semihost->machine->stacks, &spec);
}

static bool provide_stack(Semihost *semihost, Failure *failure)
{
    const Optional given = semihost->run->options->stack_size;
    const uint64_t size = given.given ? given.value : DEFAULT_STACK_SIZE;
    const uint64_t enlarged = machine_enlarged_size(semihost->machine, STACK_MAIN, size);
    const uint64_t room = align_up(max_u64(size, enlarged), GUEST_PAGE_SIZE);
    /* newlib lets its heap grow only as far as SP, so the stack must lie above it. */
    GuestAddr start = semihost->heap.end + STACK_GAP;
    for (const Region *taken;
         (taken = mem_region_at_or_after(semihost->memory, start - STACK_GAP));)
        start = taken->end + STACK_GAP;
    const Region region = {start, start + room + GUEST_PAGE_SIZE, PERM_RWX, REGION_STACK,
                           .name = "stack"};
    if (room < size || region.end < start || mem_map(semihost->memory, &region, -1) != 0)
        return fail(failure, STATUS_OWN_FAILURE,
                    "there is no room for a stack of %" PRIu64 " bytes above the program", size);
    declare_stack(semihost, (StackSpec){.top = start + room,
                                        .size = size,
                                        .enlarged_size = enlarged > size ? enlarged : 0,
                                        .setting = "--stack-size"});
    return true;
}

/* `bottom` is 0 if nothing gives the size. The stack may then take all the RAM above the data. */
static bool use_own_stack(Semihost *semihost, GuestAddr top, GuestAddr bottom, const char *setting)
{
    AddressRange *heap = &semihost->heap;
    const bool ends_ram = top > heap->start && (!bottom || bottom < heap->end || top <= heap->end);
    if (!bottom && ends_ram)
        bottom = heap->start;
    const StackSpec spec = {.top = top, .size = bottom ? top - bottom : 0, .setting = setting};
    const Region stack = {bottom, top, PERM_RWX, REGION_STACK, .name = "stack"};
    if (ends_ram)
        heap->end = align_up(top, GUEST_PAGE_SIZE);
    /* The page in which the heap and the stack meet counts as the heap's. */
    Region upper = stack;
    upper.start = ends_ram ? align_up(bottom, GUEST_PAGE_SIZE) : bottom;
    if ((bottom && !map_gaps(semihost, upper)) || !map_heap(semihost))
        return false;
    declare_stack(semihost, spec);
    return true;
}

/* Leaves `stack.top` at 0 if the file names no stack. */
static bool use_named_stack(Semihost *semihost, const ElfFile *elf, Failure *failure)
{
    GuestAddr top = 0, bottom = 0;
    const char *setting = NULL;
    for (size_t i = 0; !bottom && i < COUNT_OF(stack_symbols); i++) {
        const GuestAddr named_top = symbol_value(elf, stack_symbols[i].top);
        const GuestAddr named_bottom = named_top ? symbol_value(elf, stack_symbols[i].bottom) : 0;
        bottom = named_bottom < named_top ? named_bottom : 0;
        top = bottom || !top ? named_top : top;
        setting = bottom ? stack_symbols[i].setting : NULL;
    }
    if (!top)
        return true;
    /* Given with --defsym, this comes too late for picolibc's script to move `__heap_end`. */
    const uint64_t stated_size = symbol_value(elf, "__stack_size");
    if (bottom && stated_size < top)
        bottom = min_u64(bottom, top - stated_size);
    if (!bottom && semihost->stack_section_size && semihost->stack_section_size < top)
        bottom = top - semihost->stack_section_size;
    if (!use_own_stack(semihost, top, bottom, setting))
        return fail(failure, STATUS_CANNOT_LOAD, "%s: cannot map its stack, below 0x%" PRIx64,
                    elf->path, top);
    return true;
}

bool image_place(Semihost *semihost, const ElfFile *elf, Failure *failure)
{
    if (!map_segments(semihost, elf, failure))
        return false;
    semihost->heap = ram_after_data(semihost, elf);
    semihost->stack_section_size = stack_section_size(elf);
    if (!use_named_stack(semihost, elf, failure))
        return false;
    /* A stripped program with a .stack section has a stack of its own, which it will soon show. */
    if (!semihost->stack.top && !semihost->stack_section_size && !provide_stack(semihost, failure))
        return false;
    Registers *regs = &semihost->thread->regs;
    regs->sp = semihost->stack.top ? semihost->stack.top : semihost->heap.end;
    registers_jump(regs, elf->arch, elf->entry);
    return true;
}

bool image_provide_heap_and_stack(Semihost *semihost, Failure *failure)
{
    if (!map_heap(semihost))
        return fail(failure, STATUS_OWN_FAILURE, "the host refuses to map the program's heap");
    return semihost->stack.top || provide_stack(semihost, failure);
}

bool image_claims_fault(Semihost *semihost, const Fault *fault)
{
    Machine *machine = semihost->machine;
    const StackSpec *current = stack_spec(machine_thread_stack(machine, semihost->thread));
    if (fault->kind == FAULT_STACK_OVERFLOW)
        return machine_move_overflowing_stack(machine, semihost->thread, fault) != NULL;
    const AddressRange heap = semihost->heap;
    if (fault->kind != FAULT_UNMAPPED || semihost->heap_is_mapped || fault->address < heap.start ||
        fault->address >= heap.end)
        return false;
    /* The program uses RAM that it has not asked for, as it may on a board. */
    const GuestAddr top = align_up(current->top, RAM_END_ALIGNMENT);
    if (semihost->stack.top || top <= heap.start || top > heap.end ||
        top <= semihost->stack_section_size)
        return map_heap(semihost);
    return use_own_stack(semihost, top, top - semihost->stack_section_size, "__stack_size");
}
