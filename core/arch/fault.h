/* An instruction that could not complete. The registers are those from before it. */
#pragma once

#include "core/base/base.h"

typedef enum Access {
    ACCESS_READ = 1,
    ACCESS_WRITE = 2,
    ACCESS_FETCH = 4,
} Access;

/* The kinds of access that alignment rules tell apart. */
typedef enum AccessForm {
    FORM_SINGLE,
    FORM_MULTIPLE, /* ldm, stm, ldrd, strd, push, pop */
    FORM_VECTOR,   /* VFP, or NEON that states an alignment */
    FORM_ATOMIC,   /* exclusive, ordered and atomic accesses */
} AccessForm;

typedef enum FaultKind {
    FAULT_UNMAPPED,       /* no region, or a guard */
    FAULT_PROTECTION,     /* a region that forbids the access */
    FAULT_PAST_FILE_END,  /* a file mapping with no file behind that page */
    FAULT_UNALIGNED,      /* a data access, or with ACCESS_FETCH the PC */
    FAULT_SP_ALIGNMENT,   /* AArch64: an access through an SP that is no multiple of 16 */
    FAULT_STACK_OVERFLOW, /* `address` is where SP would have gone */
    FAULT_UNDEFINED,      /* not executable here; `udf` too */
    FAULT_BREAKPOINT,     /* `bkpt` or `brk` */
} FaultKind;

typedef struct Fault {
    FaultKind kind;
    GuestAddr pc;
    GuestAddr address;
    Access access;
    unsigned size;
    uint64_t value;     /* of a write */
    AccessForm form;    /* of an unaligned access */
    unsigned alignment; /* that it needed */
} Fault;
