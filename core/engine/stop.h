/* Why a run of instructions ended. */
#pragma once

#include "core/arch/fault.h"

typedef enum StopKind {
    STOP_BUDGET,     /* it ran exactly the instructions asked for */
    STOP_INTERRUPT,  /* machine_interrupt */
    STOP_YIELD,      /* a hint that it is spinning: `yield`, `wfe`, `wfi` */
    STOP_SVC,        /* PC is past the instruction */
    STOP_BREAKPOINT, /* before the instruction; running on executes it */
    STOP_WATCHPOINT, /* after the instruction */
    STOP_FAULT,      /* running on tries the instruction again */
} StopKind;

typedef struct Stop {
    StopKind kind;
    GuestAddr pc; /* of the instruction that stopped it */
    uint32_t svc; /* the immediate */
    Fault fault;
} Stop;
