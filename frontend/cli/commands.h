/* Every command, as one table. Each has its function in a file of frontend/commands. */
#pragma once

#include "frontend/cli/options.h"

typedef struct Command {
    const char *name;
    const char *operands; /* as the usage line shows them */
    size_t least_operands, most_operands;
    unsigned groups;                     /* the options that it takes, besides FOR_ALL */
    int (*function)(Settings *settings); /* returns the exit status */
    const char *summary;
    const char *example;
} Command;

/* The first is the one that needs no name. */
extern const Command commands[];
extern const size_t command_count;

const Command *command_named(const char *name);

static inline bool command_takes(const Command *command, const Option *option)
{
    return (option->groups & (command->groups | FOR_ALL)) != 0;
}

int command_run(Settings *settings);
int command_debug(Settings *settings);
int command_stack(Settings *settings);
int command_profile(Settings *settings);
int command_replay(Settings *settings);
int command_scan(Settings *settings);
int command_diff(Settings *settings);
int command_fuzz(Settings *settings);
int command_explore(Settings *settings);
int command_dump(Settings *settings);
