/* Files that faultline writes. Their paths are settled before the guest can change anything. */
#pragma once

#include "core/base/failure.h"

#include <stdio.h>

typedef struct OutputFile {
    const char *pattern; /* as given, with %n and %p; NULL if the file was not asked for */
    char *path;          /* absolute, with links followed */
    bool is_open;        /* a device, a pipe, or a file that is written as the run goes */
    int fd;
    bool is_private; /* it holds guest memory, so a new file is for its owner alone */
} OutputFile;

/* Works out the path and checks that it can be written. A regular file is not touched yet. */
bool output_prepare(OutputFile *output, const char *program, Failure *failure);

/* Fails if a prepared output is the file `input`. */
bool output_spares(const OutputFile *output, const char *input, Failure *failure);

/* Empties the file and keeps it open, for appending. */
bool output_open_stream(OutputFile *output, Failure *failure);

/* Readers see the earlier file or the whole new one, never a part. */
typedef void OutputWriter(FILE *stream, const void *context);
bool output_replace(const OutputFile *output, OutputWriter *writer, const void *context,
                    Failure *failure);

/* Always false, like fail(). */
bool output_failed(const OutputFile *output, int error, Failure *failure);

/* Returns 0 or an errno. A closed pipe or a size limit raises no signal. */
int write_whole(int fd, const void *data, size_t size);

/* A trace or a recording grows as long as the run lasts. `limit` is 0 for the usual one. */
void output_limit_growth(uint64_t limit, void (*reached)(void));
/* As write_whole, for those. It writes nothing that would take a file past the limit. */
int write_growing(int fd, const void *data, size_t size);

/* A duplicate that the guest cannot see, or -1. */
int hidden_copy(int fd);

/* To be freed. */
char *absolute_path(const char *path);
