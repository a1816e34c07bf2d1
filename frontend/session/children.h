/*
 * One report for a guest and all of its descendants. Each is a host process of its own, and
 * appends its findings and its tools' results to a file in memory that the first process reads at
 * its end.
 */
#pragma once

#include "core/machine/findings/findings.h"
#include "frontend/cli/settings.h"

typedef struct Children {
    bool is_child;
    bool has_mailbox;
    int mailbox;
    /* Of a recording, at the latest exec: */
    RecordedStreams streams;
    int recording_error;
} Children;

/* Call before the first fork or exec. */
void children_open_mailbox(Children *children);

/* Moves the findings to the first process. False, and they stay, if that one has ended. */
bool children_send(const Children *children, const Settings *settings, Machine *machine);

/* Takes in what was sent, a child's findings as warnings. Later ones are refused. */
void children_collect(Children *children, const Settings *settings, Machine *machine);

/* Runs the command in a new faultline that carries on this one's outputs; or a negative errno. */
int children_exec(const Children *children, const Settings *settings, const GuestCommand *command);

/* The other side of children_exec. */
bool children_take_over(Children *children, Settings *settings, Failure *failure);
