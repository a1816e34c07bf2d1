/* Lays out a core file: its header, a segment for each region, and their contents. */
#include "core/explain/postmortem/core_file.h"

#include "core/base/containers.h"
#include "core/explain/postmortem/core_notes.h"

#include <elf.h>
#include <string.h>

enum {
    CHUNK = 64 * 1024,
    MAX_SEGMENTS = PN_XNUM - 1,
};

/* A larger region is a reservation, and reading it through would take minutes. */
#define LARGEST_REGION (UINT64_C(4) << 30)

/* Past the end of a mapped file there is nothing to read, which counts as zeros. */
static void read_chunk(GuestMemory *memory, GuestAddr address, uint8_t *chunk, size_t size)
{
    for (size_t done = 0; done < size; done += GUEST_PAGE_SIZE) {
        if (!mem_peek(memory, address + done, chunk + done, GUEST_PAGE_SIZE))
            memset(chunk + done, 0, GUEST_PAGE_SIZE);
    }
}

/* Runs of zeros become segments without contents, so an 8 MiB stack costs what was used. */
static void add_region(GuestMemory *memory, const Region *region, Elf64_Phdr **segments)
{
    uint32_t flags = PF_R | (region->permissions & ACCESS_WRITE ? PF_W : 0) |
                     (region->permissions & ACCESS_FETCH ? PF_X : 0);
    for (GuestAddr at = region->start; at < region->end; at += CHUNK) {
        uint8_t chunk[CHUNK] = {0};
        size_t size = min_u64(CHUNK, region->end - at);
        read_chunk(memory, at, chunk, size);
        /* For a segment without contents, GDB would look in the program's file. */
        bool kept =
            region->kind == REGION_IMAGE || chunk[0] || memcmp(chunk, chunk + 1, size - 1) != 0;
        bool continues = at != region->start && (arrlast(*segments).p_filesz != 0) == kept;
        if (!continues && arrlenu(*segments) == MAX_SEGMENTS)
            return;
        if (!continues)
            arrput(*segments, ((Elf64_Phdr){PT_LOAD, flags, .p_vaddr = at, .p_align = 1}));
        arrlast(*segments).p_memsz += size;
        arrlast(*segments).p_filesz += kept ? size : 0;
    }
}

static void write_headers_64(FILE *stream, Elf64_Ehdr *header, const Elf64_Phdr *segments)
{
    header->e_ident[EI_CLASS] = ELFCLASS64;
    header->e_machine = EM_AARCH64;
    header->e_phoff = header->e_ehsize = sizeof *header;
    header->e_phentsize = sizeof *segments;
    (void)fwrite(header, sizeof *header, 1, stream);
    (void)fwrite(segments, sizeof *segments, header->e_phnum, stream);
}

static void write_headers_32(FILE *stream, const Elf64_Ehdr *wide, const Elf64_Phdr *segments)
{
    Elf32_Ehdr header = {
        .e_type = wide->e_type,
        .e_machine = EM_ARM,
        .e_version = wide->e_version,
        .e_phoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof(Elf32_Phdr),
        .e_phnum = wide->e_phnum,
    };
    memcpy(header.e_ident, wide->e_ident, EI_NIDENT);
    header.e_ident[EI_CLASS] = ELFCLASS32;
    (void)fwrite(&header, sizeof header, 1, stream);
    for (const Elf64_Phdr *s = segments; s < segments + wide->e_phnum; s++) {
        Elf32_Phdr narrow = {s->p_type,   s->p_offset, s->p_vaddr, 0,
                             s->p_filesz, s->p_memsz,  s->p_flags, s->p_align};
        (void)fwrite(&narrow, sizeof narrow, 1, stream);
    }
}

static void write_headers(FILE *stream, Arch arch, Elf64_Phdr *segments)
{
    size_t count = arrlenu(segments);
    uint64_t offset = arch == ARCH_ARM ? sizeof(Elf32_Ehdr) + count * sizeof(Elf32_Phdr)
                                       : sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Phdr);
    for (size_t i = 0; i < count; i++) {
        segments[i].p_offset = offset;
        offset += segments[i].p_filesz;
    }
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASSNONE, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_version = EV_CURRENT,
        .e_phnum = (Elf64_Half)count,
    };
    if (arch == ARCH_ARM)
        write_headers_32(stream, &header, segments);
    else
        write_headers_64(stream, &header, segments);
}

void core_file_write(FILE *stream, Machine *machine, uint32_t crashed)
{
    GuestMemory *memory = machine->memory;
    uint8_t *notes = core_notes(machine, crashed);
    Elf64_Phdr *segments = NULL;
    arrput(segments, ((Elf64_Phdr){PT_NOTE, .p_filesz = arrlenu(notes), .p_align = 4}));
    for (const Region *region = mem_region_at_or_after(memory, 0); region;
         region = mem_region_at_or_after(memory, region->end)) {
        if (region->kind != REGION_GUARD && region->permissions != PERM_NONE &&
            !(region->tag & TAG_NOT_DUMPED) && region->end - region->start <= LARGEST_REGION)
            add_region(memory, region, &segments);
    }

    write_headers(stream, machine->target.arch, segments);
    (void)fwrite(notes, 1, arrlenu(notes), stream);
    for (size_t i = 1; i < arrlenu(segments); i++) {
        for (uint64_t done = 0; done < segments[i].p_filesz; done += CHUNK) {
            uint8_t chunk[CHUNK];
            size_t size = min_u64(CHUNK, segments[i].p_filesz - done);
            read_chunk(memory, segments[i].p_vaddr + done, chunk, size);
            (void)fwrite(chunk, 1, size, stream);
        }
    }
    arrfree(segments);
    arrfree(notes);
}
