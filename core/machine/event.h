/* What --trace shows. Lower layers emit events; the frontend writes them. */
#pragma once

#include "core/arch/fault.h"
#include "core/arch/registers.h"

typedef enum EventKind {
    EVENT_UNMAPPED,    /* access, size, value, address */
    EVENT_STACK,       /* a new peak: address is SP, value the depth in bytes */
    EVENT_UNDEFINED,   /* the instruction at pc */
    EVENT_COPROC,      /* the instruction at pc: a coprocessor or system register access */
    EVENT_TLS,         /* access, value the thread pointer, and text naming the way it went */
    EVENT_SYSCALL,     /* text */
    EVENT_IPC,         /* text */
    EVENT_GPU,         /* text */
    EVENT_CALL,        /* address is the target; value the call depth */
    EVENT_INSTRUCTION, /* the instruction at pc */
    EVENT_KIND_COUNT,
} EventKind;

typedef unsigned EventSet;
#define EVENT_BIT(kind) (1U << (kind))

typedef struct Event {
    EventKind kind;
    uint32_t thread;
    GuestAddr pc;
    InstructionSet isa;
    Access access;
    unsigned size;
    GuestAddr address;
    uint64_t value;
    const char *text;
} Event;
