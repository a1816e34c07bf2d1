/*
 * --entry: gives a function that takes a buffer and a length another input, at its first call, and
 * ends the run with status 0 when that call returns.
 */
#pragma once

#include "core/explain/diagnose/phrase.h"
#include "core/machine/tool.h"

enum {
    MAX_ENTRY_INPUT = 4 << 20
};

typedef struct EntryOptions {
    const char *function;
    Bytes input;     /* copied when the run starts */
    bool checks_end; /* so that the few bytes between the input and the guard page are watched */
    /* Optional. Called just before the function's first instruction, and again after a reset. */
    void (*on_entry)(void *context);
    void *context;
} EntryOptions;

/* Its argument is an EntryOptions. The machine must be created with it. */
extern const ToolType entry_tool;

/* Replaces the input, between runs. */
void entry_set_input(Tool *tool, Bytes input);
/* The instruction count at the function's first call, or UINT64_MAX. */
uint64_t entry_called_at(const Tool *tool);
Phrase entry_why_not_called(const Tool *tool);
