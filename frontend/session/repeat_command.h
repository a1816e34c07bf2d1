/* The shell command that repeats one of the runs of a search. */
#pragma once

#include "frontend/cli/settings.h"

typedef struct RepeatedRun {
    const char *command; /* such as "run" */
    bool is_throwaway;
    const char *const *options; /* besides those that the user gave the search */
    size_t option_count;
    const char *input; /* the file to give it as stdin, or NULL */
} RepeatedRun;

/* To be freed. */
char *repeat_command(const Settings *settings, const RepeatedRun *run);
/* Quoted for a shell where it needs that. To be freed. */
char *shell_word(const char *word);
