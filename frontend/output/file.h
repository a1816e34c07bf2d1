/* Files that faultline writes. Their paths are settled before the guest can change anything. */
#pragma once

#include "core/base/failure.h"

#include <stdio.h>

/* Where the earlier file waits while a trace or a recording grows. */
typedef enum BackupKind {
    BACKUP_NONE,
    BACKUP_EARLIER,
    BACKUP_KILLED,
} BackupKind;

/* What streamed_file.h knows of a file that it has created. It is all zero for any other. */
typedef struct StreamState {
    uint64_t device, inode;
    BackupKind backup;
    bool is_copy; /* the earlier file could not be moved, so this one is written over it */
} StreamState;

/* Reasons that stand in for an errno. */
enum {
    OUTPUT_IS_INPUT = -2,
    OUTPUT_IS_PROGRAM = -3,
};

typedef struct OutputFile {
    const char *pattern; /* as given, with %n and %p; NULL if the file was not asked for */
    char *path;          /* absolute, with links followed */
    bool is_open;        /* a device, a pipe, or a file that is written as the run goes */
    int fd;
    bool is_private; /* it holds guest memory, so it is for its owner alone */
    StreamState stream;
} OutputFile;

/* The path for a pattern, which the caller frees. */
char *output_expand(const char *pattern, const char *program);

/* Works out the path and checks that it can be written. A regular file is not touched yet. */
bool output_prepare(OutputFile *output, const char *program, Failure *failure);

/* Fails if the file now at a prepared output's path is a program, or one that the run reads. */
bool output_may_replace(const OutputFile *output, Failure *failure);

/* Fails if two prepared outputs would replace each other. */
bool output_is_apart(const OutputFile *output, const OutputFile *other, Failure *failure);

/* Opens `path` for writing, with the permissions of the file `earlier` if there is one; or -1. */
int output_create(const OutputFile *output, const char *path, int flags, const char *earlier);

/* Hides `fd` from the guest, or fails with errno if it is -1. */
bool output_keep_open(OutputFile *output, int fd, Failure *failure);

/* Readers see the earlier file or the whole new one, never a part. A failure sets errno. */
typedef void OutputWriter(FILE *stream, const void *context);
bool output_replace(const OutputFile *output, OutputWriter *writer, const void *context,
                    Failure *failure);

/* Whether an errno means that there is no room. */
bool output_disk_is_full(int error);

/* Always false, like fail(). It leaves `error` in errno. */
bool output_failed(const OutputFile *output, int error, Failure *failure);
