/* What a programmer writes to give a stack its size. */
#pragma once

#include "core/machine/findings/backtrace.h"

typedef struct StackSetting {
    const char *name;           /* as StackSpec.setting has it */
    const char *mention;        /* in a sentence */
    const char *before, *after; /* its value; NULL if none is advised */
    uint64_t step, unit;        /* in bytes */
    const char *overhead;       /* what StackSpec.overhead pays for, or NULL */
} StackSetting;

/* False if the stack has none. `calls` are any on that stack, and tell the language. */
bool stack_setting(const StackSpec *spec, const Backtrace *calls, StackSetting *setting);
