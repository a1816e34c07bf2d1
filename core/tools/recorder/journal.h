/*
 * What a guest system did to a machine, as a list of records in zstd frames. Recordings must open
 * in every later release: add kinds and trailing numbers, but never renumber or reorder them.
 */
#pragma once

#include "core/base/failure.h"

/* Each comment lists the record's numbers, then after a semicolon its bytes. */
typedef enum RecordKind {
    /*
     * system, arch, lowest address, continue on fault, CPU_REVISION, page size, address bits,
     * maps first page; cpu, reason, program
     */
    RECORD_MACHINE = 1,
    RECORD_RUN,       /* thread, instructions, RunEnding, hash, r0's bits to flip first, HashKind */
    RECORD_REGISTERS, /* thread; for each changed word, its index and its eight bytes */
    RECORD_THREAD,    /* thread, system id; name. The first for a thread creates it */
    RECORD_THREAD_END, /* thread */
    RECORD_WRITE,      /* address; data */
    RECORD_FILE,       /* file, size. File 0 serves the next mapping only */
    RECORD_FILE_DATA,  /* file, offset; data */
    /* These six: start, end, permissions, kind, offset, shared, tag, and two more; name. */
    RECORD_MAP, /* whether it has a file, file */
    RECORD_UNMAP,
    RECORD_PROTECT,
    RECORD_REMAP, /* source, its size */
    RECORD_ALIAS, /* source */
    RECORD_DISCARD,
    RECORD_STACK,        /* kind, thread, top, size, overhead, wrappers; origin's calls, setting */
    RECORD_STACK_END,    /* kind, top */
    RECORD_HANDLER,      /* thread, SP, restorer */
    RECORD_THREAD_BLOCK, /* thread, start, size */
    RECORD_SYMBOLS,      /* start, end, offset or bias, is image, file; path, or none to remove */
    RECORD_OUTPUT,       /* OutputStream; data */
    RECORD_SHARED,       /* ; name of memory that others can change unseen */
    RECORD_FINDING, /* ; JSON. Those before a program's end replace what the replay has found */
    RECORD_END,     /* outcome, code; why it stops, if the outcome is none */
    RECORD_EXTRA_FEATURES, /* start, end; the core that has them */
    RECORD_FAILED_REQUEST, /* thread; its name, the reason and its subject, a line each */
    /*
     * inode, size, seconds, nanoseconds; path. It stands for file 0, and is never in a recording.
     */
    RECORD_FILE_PATH,
    /* address, size, offset, sample. It reads file 0, and is never in a recording either. */
    RECORD_FILE_READ,
    RECORD_KIND_COUNT,
} RecordKind;

typedef enum RunEnding {
    RUN_PAUSED,
    RUN_CALLED_SYSTEM,
    RUN_FAULTED,
} RunEnding;

/* Which registers the hash at the end of a run covers. */
typedef enum HashKind {
    HASH_OF_ALL,
    HASH_OF_FIRST, /* the first few, PC, SP and the status */
    HASH_OF_CALL,  /* 16 bits, of the same but for the status. It is never in a recording */
} HashKind;

enum {
    /* Goes up when instructions give other results. Recordings of the first release have 0. */
    CPU_REVISION = 1,
    RECORD_NUMBERS = 12,
    MAX_RECORD_BYTES = 1 << 20,
};

/* Numbers that a record lacks read as 0. `bytes` is followed by a terminator. */
typedef struct Record {
    RecordKind kind;
    uint64_t numbers[RECORD_NUMBERS];
    const uint8_t *bytes;
    size_t size;
} Record;

typedef struct Journal Journal;

/* Returns 0 or an errno. */
typedef int JournalSink(void *context, const void *data, size_t size);

/* With no `sink` it stays in memory, where it can be read as it grows. */
Journal *journal_create(JournalSink *sink, void *context);
/* One in memory that is not compressed, which makes adding to it cheap. */
Journal *journal_create_plain(void);
/* Has such a one tell each time that journal_bytes_in_memory has grown. */
void journal_on_growth(Journal *journal, void (*has_grown)(void *context), void *context);
Journal *journal_open(const char *path, Failure *failure);
void journal_destroy(Journal *journal);

/* Returns the room for its bytes and their terminator, which the caller fills at once. */
uint8_t *journal_add(Journal *journal, RecordKind kind, const uint64_t *numbers, size_t count,
                     size_t size);
#define JOURNAL_ADD(journal, kind, size, ...)                                                      \
    journal_add(journal, kind, (const uint64_t[]){__VA_ARGS__},                                    \
                COUNT_OF(((const uint64_t[]){__VA_ARGS__})), size)

/* A RECORD_RUN with HASH_OF_CALL, and a RECORD_WRITE. These take less time and room. */
void journal_add_call(Journal *journal, uint32_t thread, uint64_t instructions, uint16_t hash,
                      uint64_t r0_change);
void journal_add_write(Journal *journal, GuestAddr address, const void *bytes, size_t size);

/* Hands the records so far to the sink. Returns the first error that it has ever given, or 0. */
int journal_flush(Journal *journal);

typedef struct JournalCursor {
    size_t frame, offset;
} JournalCursor;

typedef enum JournalRead {
    JOURNAL_RECORD, /* good until the next call on this journal */
    JOURNAL_END,
    JOURNAL_DAMAGED,
} JournalRead;

JournalRead journal_read(Journal *journal, JournalCursor *cursor, Record *record);
JournalCursor journal_end(const Journal *journal);
/* After an exec, a file goes on with a header and a RECORD_MACHINE of the new program's. */
JournalCursor journal_last_part(const Journal *journal);

/* These two are for one that has no sink. */
size_t journal_bytes_in_memory(const Journal *journal);
void journal_forget_before(Journal *journal, JournalCursor cursor);
