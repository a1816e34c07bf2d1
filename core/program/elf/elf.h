/* ARM and AArch64 ELF files: what they are, and their place in guest memory. */
#pragma once

#include "core/arch/models.h"
#include "core/base/failure.h"
#include "core/memory/memory.h"

typedef struct ElfSegment {
    GuestAddr address;
    uint64_t memory_size, file_offset, file_size, alignment;
    Permissions permissions;
} ElfSegment;

/* Addresses are the file's own, before any bias. */
typedef struct ElfFile {
    char *path;
    int fd;
    struct Elf *elf;
    Arch arch;
    bool position_independent;
    GuestAddr entry;      /* with the Thumb bit */
    GuestAddr start, end; /* the pages that its segments cover */
    ElfSegment *segments; /* PT_LOAD, in address order */
    size_t segment_count;
    ElfSegment tls; /* memory_size is 0 if there is none */
    GuestAddr program_headers;
    unsigned program_header_size, program_header_count;
    char *interpreter; /* or NULL */
    bool executable_stack, executable_data;
    bool has_landing_pads; /* all of its code was built for BTI */
    bool has_attributes, partial_attributes;
    FeatureSet needed_features; /* from .ARM.attributes */
    char *attributes;           /* the same in words, "ARMv7 with VFPv3-D16", or NULL */
} ElfFile;

/* NULL if the file is missing, damaged, or no little-endian ARM or AArch64 program or library. */
ElfFile *elf_file_open(const char *path, Failure *failure);
/* The same for the file at `path` that is open as `fd`, which it takes over. */
ElfFile *elf_file_adopt(int fd, const char *path, Failure *failure);
void elf_file_close(ElfFile *file);

/* Maps every segment at its address plus `bias`. The mappings outlive the ElfFile. */
MUST_CHECK bool elf_file_map(const ElfFile *file, GuestMemory *memory, GuestAddr bias,
                             uint64_t page_size, Failure *failure);

/*
 * The first segment that Linux could not map with pages of a larger size than the smallest, or that
 * would spoil a page of the segment before it. NULL if there is none.
 */
const ElfSegment *elf_file_misaligned_segment(const ElfFile *file, uint64_t page_size);

/*
 * The default for --cpu. `reason` reads as "the file's attributes ask for ARMv5TE"; it outlives
 * the file.
 */
const CpuModel *elf_file_default_cpu(const ElfFile *file, const char **reason);
