/* A thread schedule written out turn by turn, as `--schedule` takes it. */
#pragma once

#include "core/base/base.h"

typedef enum TurnKind {
    TURN_OF_THREAD, /* "2", or with a stop "2@0x4006f8:3" */
    TURN_DEFAULT,   /* "next:5": so many turns, each for the thread that has waited longest */
    TURN_OF_CLOCK,  /* "time": no thread runs until the next timer expires */
} TurnKind;

/*
 * A turn is one entry of a schedule. It lasts until its thread waits, yields, ends or has used up a
 * time slice. One with a stop also
 * ends when the thread is about to execute that instruction for the `count`th time. Places are
 * used, and not instruction counts, so that a schedule survives a change of environment.
 */
typedef struct Turn {
    TurnKind kind;
    uint32_t thread;
    GuestAddr stop; /* or 0 */
    uint64_t count;
} Turn;

/* A schedule is an stb_ds array of turns. Default turns follow the last one. */

MUST_CHECK bool schedule_parse(const char *text, Turn **schedule);
/* To be freed. */
char *schedule_text(const Turn *schedule);
/* Adds a turn, and joins it to the last if both are default turns. */
void schedule_append(Turn **schedule, Turn turn);
