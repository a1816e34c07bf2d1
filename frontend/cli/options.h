/* Every option, as one table that serves the parser, --help, the man page and completion. */
#pragma once

#include "frontend/cli/settings.h"

/* A command's row in commands.c names the groups that it takes. */
typedef enum OptionGroup {
    FOR_ALL = 1 << 0,
    FOR_CPU = 1 << 1,
    FOR_CHECKS = 1 << 2,
    FOR_FINDINGS = 1 << 3,
    FOR_GUEST = 1 << 4,   /* any command that runs a program */
    FOR_TRACING = 1 << 5, /* run, debug, replay, stack and profile */
    FOR_RECORDING = 1 << 6,
    FOR_SCAN = 1 << 7,
    FOR_GDB = 1 << 8,
    FOR_REPLAY = 1 << 9,
    FOR_PROFILE = 1 << 10,
    FOR_FUZZ = 1 << 11,
    FOR_SEARCH = 1 << 12, /* fuzz and explore */
    FOR_STACK = 1 << 13,
} OptionGroup;

/* One value that an option can take. A list of them ends with a NULL name. */
typedef struct Choice {
    const char *name;
    unsigned value;
    const ToolType *tool; /* for --check */
} Choice;

typedef struct Option Option;

typedef struct OptionUse {
    const Option *option;
    const char *spelling; /* "--stack-size" or "-s" */
    const char *value;
    Settings *settings;
    void *field; /* within the settings */
    Failure *failure;
} OptionUse;

struct Option {
    const char *name;  /* taken after one dash or two; NULL if there is only the letter */
    const char *value; /* what --help calls it; NULL if it takes none */
    unsigned groups;
    bool (*take)(const OptionUse *use);
    size_t field;
    const char *help; /* NULL keeps it out of --help */
    const Choice *choices;
    const ToolType *tool; /* for take_tool and take_tool_output */
    char letter;
    bool is_rare; /* where --help is short of room, it gives only the name */
};

extern const Option options[];
extern const size_t option_count;
