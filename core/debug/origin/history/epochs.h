/*
 * An index of a long run, so that no question has to replay all of it. The run is cut into epochs,
 * and one replay notes for each which words were written and which blocks were allocated or freed.
 * A short run is one epoch, of which nothing is known.
 */
#pragma once

#include "core/debug/origin/history/past.h"

typedef enum EpochEvent {
    EPOCH_WRITE,     /* by the program or the system, or a change of mapping */
    EPOCH_HEAP_CALL, /* that was entered in the epoch, and gave the bytes or was given the first */
    EPOCH_EVENTS,
} EpochEvent;

/*
 * Call it before the machine leaves the end. It replays from the latest checkpoint to there, which
 * any search must do first. Other processes index the rest meanwhile.
 */
void epochs_start(Past *past);
void epochs_stop(Past *past);

/* The moments of the epoch in which an instruction ran. */
AddressRange epoch_around(const Past *past, uint64_t moment);

/*
 * False if it is certain that the event did not touch the range in the epoch around a moment. It
 * may wait for the index, and the first such question about an epoch is charged to the budget.
 */
bool epoch_may_have(Past *past, uint64_t moment, EpochEvent event, AddressRange range);
