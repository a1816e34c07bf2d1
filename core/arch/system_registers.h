/* Coprocessor and system registers, and the cache and barrier operations encoded like them. */
#pragma once

#include "core/arch/models.h"

typedef enum UserAccess {
    USER_DENIED,
    USER_ALLOWED,
    USER_EMULATED, /* the core refuses, but Linux then does it for the program */
} UserAccess;

typedef struct SystemAccess {
    char name[40];       /* "TPIDRURO"; an unknown one as "p15, 0, c9, c1, 7" or "S3_0_C15_C2_0" */
    const char *purpose; /* "the thread pointer"; NULL if the register is unknown */
    bool write;
    bool operation;       /* a barrier or cache operation rather than a value */
    unsigned coprocessor; /* 0 on AArch64 */
    UserAccess user;      /* for this direction, on a core that has `needs` */
    FeatureSet needs;
} SystemAccess;

/*
 * Describes mrc, mcr, mrrc, mcrr, cdp, ldc, stc, vmrs and vmsr, or A64's mrs, msr and sys. False
 * for anything else, floating-point and NEON instructions included.
 */
bool system_access_decode(InstructionSet isa, uint32_t encoding, SystemAccess *access);
