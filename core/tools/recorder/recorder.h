/* Writes into a journal all that happens to a machine between its instructions. */
#pragma once

#include "core/machine/tool.h"
#include "core/tools/recorder/journal.h"

typedef struct Recorder Recorder;

/* The last two can start at any time, and serve only to repeat that same machine. */
typedef enum RecorderUse {
    /* It starts with a new machine, and holds the guest's output and its symbols' files too. */
    RECORD_FOR_FILE,
    RECORD_FOR_DEBUGGER,
    /* For every run. It refers to mapped files, skips huge writes, and goes on in a child. */
    RECORD_IN_BACKGROUND,
} RecorderUse;

/*
 * Attaches a recorder, which lasts until the machine ends or it is stopped. It borrows the journal.
 */
Recorder *recorder_start(Machine *machine, Journal *journal, RecorderUse use);
void recorder_stop(Recorder *recorder);
/* False for NULL, and in a child process, where a recorder adds nothing more. */
bool recorder_is_on(const Recorder *recorder);

/* Adds the findings and the outcome, or else `reason`, and flushes. Returns 0 or an errno. */
int recorder_write_end(Recorder *recorder, const char *reason);
/* The same without the outcome. The next program's journal may follow in the same file. */
int recorder_before_exec(Recorder *recorder);

/* Registers are noted when their thread next runs. This notes those of every thread now. */
void recorder_sync(Recorder *recorder);
/* While the machine is repeating its past. */
void recorder_mute(Recorder *recorder, bool muted);

/* Whether something was skipped, so that no replay can pass this moment; and forgetting that. */
bool recorder_is_incomplete(const Recorder *recorder);
void recorder_clear_incomplete(Recorder *recorder);

/* A region that was or is shared with a file or another process. `forget` starts watching anew. */
bool recorder_saw_sharing(Recorder *recorder, bool forget);
const Region *recorder_shared_region(const Recorder *recorder);

/* Registers are journaled as 64-bit words. */
enum {
    REGISTER_WORDS = sizeof(Registers) / sizeof(uint64_t)
};
_Static_assert(REGISTER_WORDS == 100, "recordings depend on the layout of Registers");
_Static_assert(sizeof((StackOrigin){0}.calls) == 96, "and on the size of an origin");

/* What a replay compares after each run. */
uint32_t registers_hash(const Registers *regs, HashKind kind);
RunEnding run_ending_of(const Stop *stop);
