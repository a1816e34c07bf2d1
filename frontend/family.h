/*
 * One report for a guest and all of its descendants. Each is a host process of its own, and
 * appends its findings to a file in memory that the first process reads at its end.
 */
#pragma once

#include "core/report/findings.h"
#include "frontend/cli/settings.h"

typedef struct Family {
    bool is_child;
    bool has_mailbox;
    int mailbox;
    /* Of a recording, at the latest exec: */
    RecordedStreams streams;
    int recording_error;
} Family;

/* Call before the first fork or exec. */
void family_open_mailbox(Family *family);

/* Moves the findings to the first process. False, and they stay, if that one has ended. */
bool family_send(const Family *family, Machine *machine);

/* Takes in what was sent, a child's findings as warnings. Later ones are refused. */
void family_collect(Family *family, Machine *machine);

/* Runs the command in a new faultline that carries on this one's outputs; or a negative errno. */
int family_exec(const Family *family, const Settings *settings, const GuestCommand *command);

/* The other side of family_exec. */
bool family_take_over(Family *family, Settings *settings, Failure *failure);
