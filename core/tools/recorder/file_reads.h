/* Journals where a read's bytes came from, in place of the bytes. */
#pragma once

#include "core/memory/observer.h"
#include "core/tools/recorder/files.h"

/* What is known of the descriptor that was read last. */
typedef struct FileReads {
    uint64_t copied_bytes;
    int fd;
    uint64_t call;     /* which system call read it */
    uint64_t position; /* after that */
    unsigned unchecked_reads;
    bool is_usable;
    FileReference file;
} FileReads;

/* For a write that is `from_file`, made by the system call number `call`. False if it must be
 * copied. */
bool file_reads_add(FileReads *reads, Journal *journal, GuestMemory *memory,
                    const MemoryChange *change, uint64_t call);

/* A cheap check that a replay has read the same bytes. `size` is at least 8. */
uint64_t file_read_sample(GuestMemory *memory, GuestAddr address, uint64_t size);
