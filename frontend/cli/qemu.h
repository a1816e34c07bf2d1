/* The options and environment variables of qemu-user that have no exact match among ours. */
#pragma once

#include "frontend/cli/options.h"

typedef struct QemuVariable {
    const char *name;
    const char *option; /* that it gives a default for: a name, or one letter */
    bool needs_trace;   /* it means nothing unless something is traced */
} QemuVariable;

/* It ends with a NULL name. */
extern const QemuVariable qemu_variables[];

/* For an option that tunes qemu-user in a way that no program can see. */
bool take_qemu_tuning(const OptionUse *use);
bool take_qemu_log(const OptionUse *use);
bool refuse_qemu_option(const OptionUse *use);
