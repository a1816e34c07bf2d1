/* Writes into a journal all that happens to a machine between its instructions. */
#pragma once

#include "core/machine/machine.h"
#include "core/tools/recorder/journal.h"

typedef struct Recorder Recorder;

/*
 * Sets machine->recorder. A `whole` journal starts with a new machine and holds its symbols'
 * files too; any other can start at any time, and serves only to repeat that same machine.
 */
void recorder_start(Machine *machine, Journal *journal, bool whole);
/* Adds the findings and the outcome, or else `reason`, and flushes. Returns 0 or an errno. */
int recorder_write_end(Machine *machine, const char *reason);
/* The same without the outcome. The next program's journal may follow in the same file. */
int recorder_before_exec(Machine *machine);
/* Adds nothing more to the journal, which the caller still owns. Does nothing if none is on. */
void recorder_stop(Machine *machine);

/* Registers are noted when their thread next runs. This notes those of every thread now. */
void recorder_sync(Recorder *recorder);
/* While the machine is repeating its past. */
void recorder_mute(Recorder *recorder, bool muted);

void recorder_output(Recorder *recorder, RecordedStream stream, const void *data, size_t size);
/* The wait may never end, so the file is brought up to date, unless waits come thick and fast. */
void recorder_before_wait(Recorder *recorder);
/* Warns of memory that the child will share, since its writes are not recorded. */
void recorder_before_fork(Recorder *recorder);
bool recorder_has_forked(const Recorder *recorder);

/* A region that was or is shared with a file or another process. `forget` starts watching anew. */
bool recorder_saw_sharing(Recorder *recorder, bool forget);
const Region *recorder_shared_region(const Recorder *recorder);

/* The machine's own calls. */
uint64_t recorder_before_run(Recorder *recorder, GuestThread *thread, uint64_t budget);
void recorder_after_run(Recorder *recorder, const GuestThread *thread, const Stop *stop);
void recorder_thread_added(Recorder *recorder, const GuestThread *thread);
void recorder_thread_removed(Recorder *recorder, const GuestThread *thread);
void recorder_handler_entered(Recorder *recorder, const GuestThread *thread, GuestAddr handler_sp,
                              GuestAddr restorer);
void recorder_thread_block(Recorder *recorder, const GuestThread *thread, GuestAddr start,
                           uint64_t size);

/* Registers are journaled as 64-bit words. */
enum {
    REGISTER_WORDS = sizeof(Registers) / sizeof(uint64_t)
};
_Static_assert(REGISTER_WORDS == 100, "recordings depend on the layout of Registers");
_Static_assert(sizeof((StackOrigin){0}.calls) == 96, "and on the size of an origin");

/* What a replay compares after each run. */
uint32_t registers_hash(const Registers *regs, bool brief);
RunEnding run_ending_of(const Stop *stop);
