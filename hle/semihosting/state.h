/* The state of a bare-metal program's run, and of the semihosting call that it is making. */
#pragma once

#include "core/explain/diagnose/diagnose.h"
#include "hle/run/run.h"

#include <errno.h>
#include <sys/syscall.h>

enum {
    MAX_HANDLES = 1024,
    MAX_FIELDS = 4,
    MAX_SYSTEM_REGISTERS = 32,
};

typedef enum HandleKind {
    HANDLE_CLOSED,
    HANDLE_FILE,
    HANDLE_CONSOLE,  /* faultline's own stdin, stdout or stderr, which stays open */
    HANDLE_FEATURES, /* the bytes of ":semihosting-features" */
} HandleKind;

typedef struct Handle {
    HandleKind kind;
    int fd;
    uint64_t position; /* in the feature bytes */
} Handle;

typedef struct Request {
    const struct Operation *operation;
    GuestAddr pc;
    uint64_t parameter;         /* the value of r1 or x1 */
    uint64_t field[MAX_FIELDS]; /* of the block that it points to */
    /* A call that must wait is served again when its descriptor is ready. These last until then. */
    bool is_waiting;
    uint64_t bytes_done;
    int command_pid, command_fd;
} Request;

typedef struct Semihost {
    Run *run;
    Machine *machine;
    GuestMemory *memory;
    Host *host;
    Task *task;
    GuestThread *thread;
    unsigned word_size;

    AddressRange heap; /* the RAM after the program's data */
    bool heap_is_mapped;
    StackSpec stack;             /* its `top` is 0 until the main stack is known */
    uint64_t stack_section_size; /* what the linker script has set aside, or 0 */

    Request request;
    int error; /* for SYS_ERRNO */
    Handle handles[MAX_HANDLES];
    uint64_t system_registers[MAX_SYSTEM_REGISTERS]; /* by their rows in privileged.c */
} Semihost;

/* It returns the call's result, unless it has called semihost_wait or ended the run. */
typedef int64_t Handler(Semihost *semihost);

typedef struct Operation {
    const char *name;
    /*
     * A letter for each field of the parameter block: `n` is a number, `p` an address, and `s` the
     * address of a string. It is NULL if the parameter is used as it is.
     */
    const char *fields;
    Handler *handler;
} Operation;
