/* The contents of mapped files, on their way into a journal. */
#pragma once

#include "core/memory/memory.h"
#include "core/tools/recorder/journal.h"

#include <limits.h>
#include <sys/stat.h>

/* What a replay needs to open a file again, and to see that it has not changed. */
typedef struct FileReference {
    struct stat status;
    size_t length;
    char path[PATH_MAX];
} FileReference;

/*
 * False if the file has no name, or may be changed through `fd`. In a root that has no /proc it
 * needs `known_path`, which may be NULL.
 */
bool file_reference_take(FileReference *reference, int fd, const struct stat *status,
                         const char *known_path);
void file_reference_add(const FileReference *reference, Journal *journal);

typedef struct StoredFiles {
    Journal *journal;
    bool keeps_programs; /* ELF files are stored whole and once, for their symbols too */
    bool stores_paths;   /* in place of contents where it can, and copies only small files */
    bool is_incomplete;  /* something was too large to copy, so a replay cannot get past it */
    struct StoredProgram *programs;
} StoredFiles;

/* Stores what `region` shows of `fd`, and gives the number of that file. False for a device. */
bool stored_files_add_mapped(StoredFiles *files, int fd, const Region *region, uint64_t *file);
/* The number of the ELF file at `path`, or 0 if it is not stored. */
uint64_t stored_files_add_program(StoredFiles *files, const char *path);
void stored_files_free(StoredFiles *files);
