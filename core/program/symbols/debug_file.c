/* Finds the separate file that holds a stripped program's debug info. */
#include "core/program/symbols/debug_file.h"

#include "core/base/alloc.h"

#include <elfutils/libdwelf.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"

enum {
    LONGEST_BUILD_ID = 64
};

/* libdw's own function for this would link in libdwfl, and with it a debuginfod client. */
static Bytes build_id_of(Elf *elf)
{
    Elf_Data *notes = elf_getdata(elf_section_named(elf, ".note.gnu.build-id"), NULL);
    GElf_Nhdr note;
    size_t name;
    size_t id;
    if (!gelf_getnote(notes, 0, &note, &name, &id) || note.n_type != NT_GNU_BUILD_ID)
        return (Bytes){0};
    return (Bytes){(const uint8_t *)notes->d_buf + id, note.n_descsz};
}

/* A stale file would give wrong lines. The checksum decides only where there is no build ID. */
static bool matches(Elf *candidate, Bytes build_id, uint32_t checksum)
{
    if (build_id.size) {
        Bytes own = build_id_of(candidate);
        return own.size == build_id.size && memcmp(own.data, build_id.data, own.size) == 0;
    }
    size_t size;
    const char *bytes = elf_rawfile(candidate, &size);
    return bytes && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

/* Frees `path`. */
static Elf *open_matching(char *path, Bytes build_id, uint32_t checksum)
{
    Failure ignored;
    Elf *elf = elf_open(path, NULL, &ignored);
    free(path);
    if (elf && matches(elf, build_id, checksum))
        return elf;
    elf_end(elf);
    return NULL;
}

Elf *debug_file_by_id(Bytes build_id, const char *sysroot)
{
    if (build_id.size < 2 || build_id.size > LONGEST_BUILD_ID)
        return NULL;
    char hex[2 * LONGEST_BUILD_ID + 1];
    for (size_t i = 0; i < build_id.size; i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", build_id.data[i]);

    const char *roots[][2] = {{sysroot, DEBUG_ROOT}, {sysroot, "/lib/debug"}, {"", DEBUG_ROOT}};
    Elf *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(roots); i++) {
        if (roots[i][0]) {
            char *path = alloc_printf("%s%s/.build-id/%.2s/%s.debug", roots[i][0], roots[i][1], hex,
                                      hex + 2);
            found = open_matching(path, build_id, 0);
        }
    }
    return found;
}

static Elf *by_link(Elf *elf, const char *path, const char *sysroot)
{
    GElf_Word checksum;
    const char *link = dwelf_elf_gnu_debuglink(elf, &checksum);
    char *real = link ? realpath(path, NULL) : NULL;
    if (!real)
        return NULL;
    bool is_own_name = strcmp(strrchr(real, '/') + 1, link) == 0;
    const char *folder = dirname(real);
    size_t root_length = sysroot ? strlen(sysroot) : 0;
    bool in_sysroot = sysroot && strncmp(folder, sysroot, root_length) == 0;

    const char *places[][3] = {
        {is_own_name ? NULL : "", "", folder},
        {"", folder, "/.debug"},
        {sysroot, DEBUG_ROOT, in_sysroot ? folder + root_length : folder},
        {"", DEBUG_ROOT, folder},
    };
    Elf *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(places); i++) {
        if (places[i][0]) {
            char *candidate =
                alloc_printf("%s%s%s/%s", places[i][0], places[i][1], places[i][2], link);
            found = open_matching(candidate, build_id_of(elf), checksum);
        }
    }
    free(real);
    return found;
}

Elf *debug_file_for(Elf *elf, const char *path, const char *sysroot)
{
    Elf *found = debug_file_by_id(build_id_of(elf), sysroot);
    return found ? found : by_link(elf, path, sysroot);
}
