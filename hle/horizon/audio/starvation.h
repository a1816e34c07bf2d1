/*
 * Tells a stream that ran out of samples from a sound that has simply ended. It is for programs
 * that play music by refilling a few buffers in turn, as nearly all do.
 */
#pragma once

#include "hle/horizon/horizon.h"

/* Of one voice since the program last cleared it. Starts zeroed. */
typedef struct StreamHistory {
    struct {
        uint32_t address, checksum;
    } recent[8];
    unsigned count;
    unsigned queued_together; /* buffers since it last was empty */
    uint64_t emptied_ns;      /* 0 unless it is empty */
} StreamHistory;

void stream_note_buffer(Horizon *h, StreamHistory *history, unsigned channel, uint32_t address,
                        uint32_t size);
void stream_note_empty(Horizon *h, StreamHistory *history);

/* A console-limit warning that is about no thread. `help` may be NULL. */
void warn_about_sound(Horizon *h, const char *help, const char *format, ...) PRINTF_LIKE(3, 4);
