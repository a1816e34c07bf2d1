/* SIGINT, SIGTERM and SIGHUP: Ctrl-C, or a CI job that is cancelled, still gets its report. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/*
 * The first of them calls `stop`, in the handler. Another kills the process, unless it comes so
 * soon that it is the same request: timeout(1) signals both its child and the process group.
 */
void termination_catch(void (*stop)(void *context, int signal_number), void *context);

/* For catching them after a Linux guest has had them: notes beforehand which are to be ignored. */
void termination_prepare(void);

bool termination_is_by(int signal_number);

/* The signal that called `stop`, or 0. */
int termination_signal(void);

/* Holds them back, until the returned mask is put back. */
sigset_t termination_hold(void);
