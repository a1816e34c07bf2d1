/* The shell command that runs a saved input again. */
#pragma once

#include "frontend/cli/settings.h"

/* `command` is "run" or "stack", and `name` a file in the output folder. To be freed. */
char *reproducing_command(const Settings *settings, const char *command, const char *name);
/* Quoted for a shell where it needs that. To be freed. */
char *shell_word(const char *word);
