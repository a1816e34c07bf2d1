/* The description of one system call and its arguments, which drives conversion and tracing. */
#pragma once

#include "hle/linux/base/names.h"
#include "hle/linux/base/state.h"

typedef enum ArgumentKind {
    ARG_END,
    ARG_FIXED, /* takes no register: what an older call implies of a newer one's arguments */
    ARG_INT,
    ARG_UNSIGNED,
    ARG_MODE,
    ARG_LONG,
    ARG_SIZE,
    ARG_INT64, /* on ARM, an even register and the next */
    ARG_POINTER,
    ARG_DESCRIPTOR,
    ARG_PID,
    ARG_OPEN_FLAGS,
    ARG_STRING,
    ARG_PATH, /* `value` is its PathUse */
    ARG_STRINGS,
    ARG_STRUCTURE,
    ARG_BYTES,  /* copied; the next argument is the size, and the result what was written */
    ARG_BUFFER, /* the same, but the handler reaches it in place */
} ArgumentKind;

typedef struct Argument {
    uint8_t kind;
    bool in, out;
    bool optional; /* a pointer that may be NULL */
    int value;
    const Layout *layout;
    const Names *names;
} Argument;

enum {
    NO_NUMBER = -1,
    SYSCALL_NUMBERS = 470,
    ARM_PRIVATE_BASE = 0xf0000,
    ARM_PRIVATE_CALLS = 8
};

typedef struct Syscall {
    const char *name;
    int number[2];
    Handler *handler;
    long host_number;
    bool returns_address;
    Argument arguments[MAX_ARGUMENTS];
} Syscall;

/* Emits the call in strace's form. `result` may be RESULT_PARKED or RESULT_NONE. */
void trace_call(Call *call, int64_t result);
void trace_signal(Thread *thread, const siginfo_t *info);
