/* What replay.c and effects.c share. */
#pragma once

#include "core/debug/replay/replay.h"

#include <signal.h>

struct Replay {
    Machine *machine;
    const Platform *const *platforms;
    Target target; /* of the latest RECORD_MACHINE, and with it: */
    MachineOptions options;
    Journal *journal;
    bool from_file;
    ReplayPosition position;
    GuestThread *current;
    ReplayState state;
    char problem[512];
    volatile sig_atomic_t paused;

    GuestOutput *output;
    JournalCursor output_end;
    int *files; /* descriptors of files in memory, by number */
    struct {
        char *key;
    } * texts;          /* that the machine points to */
    const char *shared; /* the latest memory that others could change */
    struct Finding **findings;
};

const char *replay_keep_text(Replay *replay, const char *text);
/* False if it is no good RECORD_MACHINE. */
bool replay_note_target(Replay *replay, const Record *record);
/* Does what any record but a run says. False if that cannot be done. */
bool replay_apply(Replay *replay, const Record *record);
