/* Checks that a file's segments can be mapped with a kernel's page size. */
#include "core/explain/scan/scan.h"

#include "core/explain/diagnose/phrase.h"
#include "core/program/elf/elf.h"

#include <inttypes.h>
#include <string.h>

Finding *scan_segments(const char *path, unsigned page_size)
{
    Failure ignored;
    ElfFile *elf = page_size > GUEST_PAGE_SIZE ? elf_file_open(path, &ignored) : NULL;
    const ElfSegment *segment = elf ? elf_file_misaligned_segment(elf, page_size) : NULL;
    Finding *finding = segment ? finding_create(FINDING_PAGE_ALIGNMENT) : NULL;
    if (finding) {
        finding_message(finding, "the segments of %s are not aligned for a page size of %u KiB",
                        basename(path), page_size >> 10);
        finding_note(finding,
                     "the segment at %s has the offset 0x%" PRIx64
                     " in the file, and was linked for an alignment of %" PRIu64 " bytes",
                     phrase_hex(segment->address).text, segment->file_offset, segment->alignment);
        finding_help(finding, "link it with -Wl,-z,max-page-size=65536");
    }
    elf_file_close(elf);
    return finding;
}
