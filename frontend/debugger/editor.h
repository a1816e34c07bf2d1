/*
 * Line editing, history and completion. libedit is loaded here, so that no other run pays for it.
 */
#pragma once

#include "frontend/debugger/shell.h"

bool editor_open(Shell *shell, FILE *input, FILE *output, Failure *failure);

/* The next line, to be freed; NULL at Ctrl-D. */
char *editor_read(void);
