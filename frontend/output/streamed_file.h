/*
 * A trace or a recording. It grows at its own path, where a reader or a SIGKILL finds it, while the
 * earlier file waits beside it until the new one is known to be good.
 */
#pragma once

#include "frontend/output/file.h"

/*
 * From now on, notes each file that the run opens for reading as an input. If that is at the path
 * of one of `outputs` which is being streamed, the output gives way and the earlier file comes
 * back.
 */
void streamed_files_watch_opens(OutputFile *outputs, size_t count);

/* Keeps a new, empty file open for appending, unless the output is open already. Sets errno. */
bool streamed_file_open(OutputFile *output, Failure *failure);

/* `limit` is 0 for the usual one. `reached` may be NULL. */
void streamed_file_set_limit(uint64_t limit, void (*reached)(void));

/* As write_whole, but it writes nothing that would take a file past the limit. */
int streamed_file_write(int fd, const void *data, size_t size);

/*
 * Takes 0 or the first error of streamed_file_write, and is false for an error. The earlier file
 * comes back if the new one could not be written, and is otherwise removed.
 */
bool streamed_file_end(OutputFile *output, int error, Failure *failure);

/* For a run that did not start after all: the earlier file comes back. */
void streamed_file_cancel(OutputFile *output);

/* Shortens the files that have filled their disk. False if they have nothing left to give. */
bool streamed_files_free_disk_space(void);
