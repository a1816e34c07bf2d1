/* Checks an ELF file, describes it, and maps its segments into guest memory. */
#include "core/program/elf/elf.h"

#include "core/base/containers.h"
#include "core/program/elf/attributes.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static bool damaged(const ElfFile *file, const char *what, Failure *failure)
{
    return fail(failure, STATUS_CANNOT_LOAD, "%s: damaged ELF file: %s", file->path, what);
}

static bool check_header(const ElfFile *file, const GElf_Ehdr *header, Failure *failure)
{
    const char *path = file->path;
    if (header->e_machine != EM_ARM && header->e_machine != EM_AARCH64) {
        const char *machine = elf_machine_name(header->e_machine);
        return fail(failure, STATUS_CANNOT_LOAD, "%s: built for %s, not for ARM or AArch64", path,
                    machine ? machine : "another processor");
    }
    if (header->e_ident[EI_DATA] != ELFDATA2LSB)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: big-endian ARM is not supported", path);
    if (header->e_machine == EM_AARCH64 && header->e_ident[EI_CLASS] != ELFCLASS64)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: AArch64's ILP32 ABI is not supported", path);
    if (header->e_machine == EM_ARM && header->e_ident[EI_CLASS] != ELFCLASS32)
        return damaged(file, "a 64-bit header for 32-bit ARM", failure);
    if (header->e_type == ET_REL)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: an object file; link it first", path);
    if (header->e_type == ET_CORE)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: a core dump, not a program", path);
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return damaged(file, "unknown file type", failure);
    if (header->e_phentsize != gelf_fsize(file->elf, ELF_T_PHDR, 1, EV_CURRENT))
        return damaged(file, "bad program header size", failure);
    return true;
}

static ElfSegment segment_from(const GElf_Phdr *header)
{
    return (ElfSegment){
        .address = header->p_vaddr,
        .memory_size = header->p_memsz,
        .file_offset = header->p_offset,
        .file_size = header->p_filesz,
        .alignment = header->p_align,
        .permissions = (header->p_flags & PF_R ? PERM_R : 0) |
                       (header->p_flags & PF_W ? PERM_RW : 0) |
                       (header->p_flags & PF_X ? PERM_RX : 0),
    };
}

/* The segment is one note, whose properties each have a type, a size and padded data. */
static bool properties_claim_bti(ElfFile *file, const GElf_Phdr *header)
{
    const size_t note_header_words = 4;
    const Elf_Data *data =
        elf_getdata_rawchunk(file->elf, (int64_t)header->p_offset, header->p_filesz, ELF_T_WORD);
    const uint32_t *words = data ? data->d_buf : NULL;
    for (size_t i = note_header_words; words && i + 2 < data->d_size / 4;
         i += 2 + align_up(words[i + 1], 8) / 4) {
        if (words[i] == GNU_PROPERTY_AARCH64_FEATURE_1_AND)
            return words[i + 2] & GNU_PROPERTY_AARCH64_FEATURE_1_BTI;
    }
    return false;
}

static bool read_program_header(ElfFile *file, const GElf_Phdr *header, Failure *failure)
{
    size_t size;
    const char *bytes = elf_rawfile(file->elf, &size);
    bool is_read = header->p_type == PT_LOAD || header->p_type == PT_INTERP;
    if (is_read && header->p_filesz &&
        (header->p_offset > size || header->p_filesz > size - header->p_offset)) {
        return fail(failure, STATUS_CANNOT_LOAD,
                    "%s: truncated: the file ends after %zu bytes, before its segments do",
                    file->path, size);
    }

    if (header->p_type == PT_LOAD) {
        uint64_t limit = (uint64_t)1 << (file->arch == ARCH_ARM ? 32 : 63);
        if (header->p_filesz > header->p_memsz)
            return damaged(file, "a segment is larger in the file than in memory", failure);
        if (header->p_vaddr > limit || header->p_memsz > limit - header->p_vaddr)
            return damaged(file, "a segment lies outside the address space", failure);
        if (header->p_memsz)
            file->segments[file->segment_count++] = segment_from(header);
    } else if (header->p_type == PT_TLS) {
        file->tls = segment_from(header);
    } else if (header->p_type == PT_GNU_PROPERTY && file->arch == ARCH_AARCH64) {
        file->has_landing_pads = properties_claim_bti(file, header);
    } else if (header->p_type == PT_GNU_STACK) {
        file->executable_stack = header->p_flags & PF_X;
        file->executable_data = false;
    } else if (header->p_type == PT_INTERP && header->p_filesz && !file->interpreter) {
        if (header->p_filesz > PATH_MAX || bytes[header->p_offset + header->p_filesz - 1] != '\0')
            return damaged(file, "bad interpreter path", failure);
        file->interpreter = alloc_string(bytes + header->p_offset);
    }
    return true;
}

static int by_address(const void *left, const void *right)
{
    return compare_u64(((const ElfSegment *)left)->address, ((const ElfSegment *)right)->address);
}

static bool lay_out(ElfFile *file, const GElf_Ehdr *header, Failure *failure)
{
    if (file->segment_count == 0)
        return damaged(file, "it has nothing to load", failure);
    qsort(file->segments, file->segment_count, sizeof *file->segments, by_address);

    GuestAddr end = 0;
    for (size_t i = 0; i < file->segment_count; i++) {
        const ElfSegment *segment = &file->segments[i];
        if (segment->address < end)
            return damaged(file, "its segments overlap", failure);
        end = segment->address + segment->memory_size;
        if (header->e_phoff - segment->file_offset < segment->file_size)
            file->program_headers = segment->address + header->e_phoff - segment->file_offset;
        if (file->entry >= segment->address + segment->file_size && file->entry < end) {
            return fail(failure, STATUS_CANNOT_LOAD,
                        "%s: has no code at its entry point; is it a separate debug file?",
                        file->path);
        }
    }
    file->start = align_down(file->segments[0].address, GUEST_PAGE_SIZE);
    file->end = align_up(end, GUEST_PAGE_SIZE);
    return true;
}

static void read_attributes(ElfFile *file)
{
    ArmAttributes attributes;
    file->has_attributes = arm_attributes_read(file->elf, &attributes);
    if (file->has_attributes) {
        file->needed_features = attributes.features;
        file->partial_attributes = attributes.partial;
        file->attributes = alloc_string(attributes.summary);
    }
}

static bool read_headers(ElfFile *file, Failure *failure)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(file->elf, &header))
        return fail(failure, STATUS_CANNOT_LOAD, "%s: an archive, not a program", file->path);
    if (!check_header(file, &header, failure))
        return false;

    file->arch = header.e_machine == EM_ARM ? ARCH_ARM : ARCH_AARCH64;
    file->position_independent = header.e_type == ET_DYN;
    file->entry = header.e_entry;
    file->program_header_size = header.e_phentsize;
    file->program_header_count = header.e_phnum;
    /* Without PT_GNU_STACK, Linux lets a 32-bit program execute all that it can read. */
    file->executable_stack = file->executable_data = file->arch == ARCH_ARM;
    file->segments = alloc_zeroed(header.e_phnum + 1U, sizeof *file->segments);
    for (int i = 0; i < header.e_phnum; i++) {
        GElf_Phdr program_header;
        if (!gelf_getphdr(file->elf, i, &program_header))
            return damaged(file, "bad program headers", failure);
        if (!read_program_header(file, &program_header, failure))
            return false;
    }
    if (file->arch == ARCH_ARM)
        read_attributes(file);
    return lay_out(file, &header, failure);
}

static ElfFile *describe(Elf *elf, int fd, const char *path, Failure *failure)
{
    ElfFile *file = NEW(ElfFile);
    *file = (ElfFile){.path = alloc_string(path), .fd = fd, .elf = elf};
    if (read_headers(file, failure))
        return file;
    elf_file_close(file);
    return NULL;
}

ElfFile *elf_file_open(const char *path, Failure *failure)
{
    int fd;
    Elf *elf = elf_open(path, &fd, failure);
    return elf ? describe(elf, fd, path, failure) : NULL;
}

ElfFile *elf_file_adopt(int fd, const char *path, Failure *failure)
{
    Elf *elf = elf_open_descriptor(fd, path, failure);
    if (elf)
        return describe(elf, fd, path, failure);
    close(fd);
    return NULL;
}

void elf_file_close(ElfFile *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    close(file->fd);
    free(file->path);
    free(file->segments);
    free(file->interpreter);
    free(file->attributes);
    free(file);
}

/* Puts what the segment holds for [start, end) into memory that may hold something else. */
static bool copy_part(const ElfFile *file, const ElfSegment *segment, GuestMemory *memory,
                      GuestAddr start, GuestAddr end)
{
    static const uint8_t zeros[GUEST_PAGE_SIZE];
    GuestAddr data_end = min_u64(max_u64(segment->address + segment->file_size, start), end);
    if (start < data_end) {
        const char *data = elf_rawfile(file->elf, NULL) + segment->file_offset;
        if (!mem_poke(memory, start, data + (start - segment->address), data_end - start))
            return false;
    }
    /* The whole rest of that page, which glibc's loader allocates from. Beyond it, all is fresh. */
    uint64_t stale = data_end < end ? align_up(data_end, GUEST_PAGE_SIZE) - data_end : 0;
    return stale == 0 || mem_poke(memory, data_end, zeros, stale);
}

/* Pages below `mapped_end` belong to earlier segments. Returns 0 or a negative errno. */
static int map_segment(const ElfFile *file, const ElfSegment *segment, GuestMemory *memory,
                       uint64_t page_size, GuestAddr mapped_end)
{
    GuestAddr data_end = segment->address + segment->file_size;
    GuestAddr end = segment->address + segment->memory_size;
    Region region = {.start = align_down(segment->address, page_size),
                     .permissions = segment->permissions,
                     .kind = REGION_IMAGE,
                     .name = file->path};
    int error = 0;

    if (region.start < mapped_end) {
        /* A page that two segments share gets the contents and the permissions of both. */
        Permissions both = mem_region_at(memory, region.start)->permissions | segment->permissions;
        if (!copy_part(file, segment, memory, segment->address, min_u64(end, mapped_end)))
            return -ENOMEM;
        error = mem_protect(memory, region.start, page_size, both);
        region.start = mapped_end;
    }

    GuestAddr copy_from = max_u64(segment->address, region.start);
    bool congruent = (segment->address - segment->file_offset) % page_size == 0;
    if (!error && congruent && copy_from < data_end) {
        /* The file may end before a large page does, and the host would not fill that up. */
        region.end = align_up(data_end, GUEST_PAGE_SIZE);
        region.file_offset = segment->file_offset + region.start - segment->address;
        error = mem_map(memory, &region, file->fd);
        region.start = region.end;
        copy_from = data_end;
    }
    region.end = align_up(end, page_size);
    region.file_offset =
        segment->file_offset + max_u64(region.start, segment->address) - segment->address;
    region.file_offset = align_down(region.file_offset, GUEST_PAGE_SIZE);
    if (!error && region.start < region.end)
        error = mem_map(memory, &region, -1);
    if (!error && copy_from < end && !copy_part(file, segment, memory, copy_from, end))
        return -ENOMEM;
    return error;
}

bool elf_file_map(const ElfFile *file, GuestMemory *memory, GuestAddr bias, uint64_t page_size,
                  Failure *failure)
{
    GuestAddr mapped_end = 0;
    for (size_t i = 0; i < file->segment_count; i++) {
        ElfSegment segment = file->segments[i];
        segment.address += bias;
        int error = map_segment(file, &segment, memory, page_size, mapped_end);
        if (error) {
            return fail(failure, STATUS_CANNOT_LOAD,
                        "%s: cannot load %" PRIu64 " bytes at 0x%" PRIx64 ": %s", file->path,
                        segment.memory_size, segment.address, strerror(-error));
        }
        mapped_end = align_up(segment.address + segment.memory_size, page_size);
    }
    return true;
}

const ElfSegment *elf_file_misaligned_segment(const ElfFile *file, uint64_t page_size)
{
    for (size_t i = 0; page_size > GUEST_PAGE_SIZE && i < file->segment_count; i++) {
        const ElfSegment *segment = &file->segments[i], *before = i ? segment - 1 : NULL;
        const uint64_t distance = segment->address - segment->file_offset;
        if (segment->file_size && distance % page_size)
            return segment;
        /* Linux maps each segment over those before it. */
        if (before &&
            before->address + before->memory_size > align_down(segment->address, page_size) &&
            ((before->permissions & ~segment->permissions) ||
             before->address - before->file_offset != distance))
            return segment;
    }
    return NULL;
}

const CpuModel *elf_file_default_cpu(const ElfFile *file, const char **reason)
{
    if (file->arch == ARCH_AARCH64) {
        *reason = "the default for AArch64";
        return cpu_model_named("cortex-a76");
    }
    if (!file->has_attributes) {
        *reason = "the default for a file without attributes";
        return cpu_model_named("cortex-a7");
    }
    const CpuModel *last_of_v7 = cpu_model_named("cortex-a7");
    if (file->partial_attributes && file->needed_features & FEATURE_BIT(FEATURE_V7) &&
        !(file->needed_features & ~last_of_v7->features)) {
        *reason = "the file's attributes ask for ARMv7, and LLD leaves out what more it needs";
        return last_of_v7;
    }
    /* There are only so many reasons, and a run keeps its own after the file is closed. */
    static char **reasons;
    char *text = alloc_printf(
        "the file's attributes ask for %s%s", file->attributes,
        file->partial_attributes ? ", though LLD records only those of its first object" : "");
    size_t known = 0;
    while (known < arrlenu(reasons) && strcmp(reasons[known], text) != 0)
        known++;
    if (known == arrlenu(reasons))
        arrput(reasons, text);
    else
        free(text);
    *reason = reasons[known];
    const CpuModel *model = cpu_model_oldest_with(file->needed_features);
    return model ? model : cpu_model_named("max");
}
