/* Finds a program's shared libraries where its dynamic loader would, short of ld.so.cache. */
#include "core/explain/scan/scan.h"

#include "core/base/containers.h"
#include "core/program/elf/elf.h"

#include <libgen.h>
#include <string.h>

enum {
    MOST_LIBRARIES = 1024,
    LONGEST_RUN_PATH = 64 << 10,
};

typedef struct Search {
    const char *sysroot; /* or NULL */
    const char *triplet;
    Arch arch;
    char *program_folders; /* the program's own search path, which its libraries inherit */
    Library *libraries;
} Search;

/* Takes `path`, and gives it back if it is a library for this architecture. */
static char *if_usable(const Search *search, char *path)
{
    Failure ignored;
    ElfFile *file = elf_file_open(path, &ignored);
    bool usable = file && file->arch == search->arch;
    elf_file_close(file);
    if (usable)
        return path;
    free(path);
    return NULL;
}

static char *find_in(const Search *search, const char *folders, const char *name)
{
    char *found = NULL;
    for (const char *folder = folders; !found && *folder; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        if (search->sysroot)
            found =
                if_usable(search, alloc_printf("%s%.*s/%s", search->sysroot, length, folder, name));
        if (!found && length)
            found = if_usable(search, alloc_printf("%.*s/%s", length, folder, name));
        folder += length;
    }
    return found;
}

static void add_library(Search *search, const char *own_folders, const char *name)
{
    for (size_t i = 0; i < arrlenu(search->libraries); i++) {
        if (strcmp(search->libraries[i].name, name) == 0)
            return;
    }
    const char *triplet = search->triplet;
    char *folders = alloc_printf("%s:%s:/lib/%s:/usr/lib/%s:/lib:/usr/lib:/usr/%s/lib", own_folders,
                                 search->program_folders, triplet, triplet, triplet);
    char *path =
        strchr(name, '/') ? if_usable(search, alloc_string(name)) : find_in(search, folders, name);
    arrput(search->libraries, ((Library){alloc_string(name), path}));
    free(folders);
}

/* A run path with each $ORIGIN as the folder of the file at `path`. */
static char *with_origin(const char *run_path, const char *path)
{
    static const char *const spellings[] = {"$ORIGIN", "${ORIGIN}"};
    char *real = realpath(path, NULL);
    const char *origin = real ? dirname(real) : ".";
    char *folders = NULL;
    size_t size = 0;
    FILE *out = alloc_stream(&folders, &size);
    for (const char *at = run_path; *at && ftell(out) < LONGEST_RUN_PATH;) {
        size_t skip = 0;
        for (size_t i = 0; i < COUNT_OF(spellings); i++) {
            if (strncmp(at, spellings[i], strlen(spellings[i])) == 0)
                skip = strlen(spellings[i]);
        }
        (void)(skip ? fputs(origin, out) : fputc(*at, out));
        at += max_u64(skip, 1);
    }
    alloc_stream_end(out);
    free(real);
    return folders;
}

static void add_needs_of(Search *search, Elf *elf, const char *path)
{
    const char **run_paths =
        elf_dynamic_strings(elf, DT_RUNPATH) ?: elf_dynamic_strings(elf, DT_RPATH);
    char *folders = with_origin(run_paths ? arrlast(run_paths) : "", path);
    arrfree(run_paths);
    if (!search->program_folders)
        search->program_folders = alloc_string(folders);
    const char **names = elf_dynamic_strings(elf, DT_NEEDED);
    for (size_t i = 0; i < arrlenu(names) && arrlenu(search->libraries) < MOST_LIBRARIES; i++)
        add_library(search, folders, names[i]);
    arrfree(names);
    free(folders);
}

Library *scan_libraries(const char *program, const char *sysroot)
{
    Search search = {.sysroot = sysroot};
    for (size_t i = 0; i <= arrlenu(search.libraries); i++) {
        const char *path = i ? search.libraries[i - 1].path : program;
        Failure ignored;
        Elf *elf = path ? elf_open(path, NULL, &ignored) : NULL;
        GElf_Ehdr header;
        if (!search.triplet && gelf_getehdr(elf, &header)) {
            search.arch = header.e_machine == EM_ARM ? ARCH_ARM : ARCH_AARCH64;
            search.triplet = search.arch == ARCH_AARCH64              ? "aarch64-linux-gnu"
                             : header.e_flags & EF_ARM_ABI_FLOAT_HARD ? "arm-linux-gnueabihf"
                                                                      : "arm-linux-gnueabi";
        }
        if (elf)
            add_needs_of(&search, elf, path);
        elf_end(elf);
    }
    free(search.program_folders);
    return search.libraries;
}

void scan_libraries_free(Library *libraries)
{
    for (size_t i = 0; i < arrlenu(libraries); i++) {
        free(libraries[i].name);
        free(libraries[i].path);
    }
    arrfree(libraries);
}
