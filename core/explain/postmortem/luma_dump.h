/* The file that Luma3DS writes when a console's ARM11 crashes. */
#pragma once

#include "core/base/failure.h"
#include "core/machine/findings/finding.h"
#include "core/machine/machine.h"

enum {
    LUMA_MAX_CODE = 256,
    LUMA_MAX_STACK = 16 * 1024,
};

typedef enum LumaException {
    LUMA_FIQ,
    LUMA_UNDEFINED,
    LUMA_PREFETCH_ABORT,
    LUMA_DATA_ABORT,
    LUMA_EXCEPTION_COUNT,
} LumaException;

typedef struct LumaDump {
    LumaException exception;
    Registers regs;
    uint32_t data_status, fetch_status, data_address; /* DFSR, IFSR and FAR */
    uint32_t fpexc;
    /* Where `code` starts. The two differ if the header does not tell which Luma3DS wrote it. */
    GuestAddr code_address, other_code_address;
    size_t code_size, stack_size;
    uint8_t code[LUMA_MAX_CODE];
    uint8_t stack[LUMA_MAX_STACK]; /* from SP up; empty if SP was not mapped */
    char process[9];               /* or empty */
    uint64_t title_id;
} LumaDump;

/* `name` is for messages. */
MUST_CHECK bool luma_dump_parse(const uint8_t *data, size_t size, const char *name, LumaDump *dump,
                                Failure *failure);
MUST_CHECK bool luma_dump_read(const char *path, LumaDump *dump, Failure *failure);

/*
 * Puts the dump's state into a 3DS machine that holds the program, or nothing, and explains it.
 * The machine's outcome becomes that of the crash.
 */
Finding *luma_dump_explain(const LumaDump *dump, Machine *machine);
