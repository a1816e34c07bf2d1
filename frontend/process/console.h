/* Where faultline speaks: a copy of stderr that the guest can neither see nor close. */
#pragma once

#include "core/base/failure.h"

#include <stdio.h>

void console_open(void);

/* Takes over the descriptor of the faultline that this process was before an exec. */
void console_adopt(int fd);
int console_descriptor(void);
/*
 * Uses the guest's stderr from now on, if the copy is of a pipe. Its reader waits until every copy
 * has closed, and a daemon cannot close ours.
 */
void console_release_pipe(void);

/* On a terminal, unless NO_COLOR is set. */
bool console_has_colour(void);
bool descriptor_has_colour(int fd);

void console_write(const char *text, size_t size);

/* Writes lines that came from the guest, made printable. */
void console_guest_text(const char *text, size_t size);

/* Writes to stdout. A failure raises no signal, and is kept for console_output_arrived. */
void console_output(const void *data, size_t size);
/* The same, as a stream. */
FILE *console_output_stream(void);
/* Flushes. A reader that left early, as `head` does, is no failure. */
bool console_output_arrived(Failure *failure);

/* Prints the one line and returns its status. */
int console_failure(const Failure *failure);
