/* Supervisor calls. */
#pragma once

#include "hle/horizon/kernel/thread.h"

enum {
    SVC_REGISTERS = 6
};

/* `r` holds r0 to r5, in and out. The result goes to r0. */
typedef Result SvcHandler(Horizon *h, Thread *caller, uint32_t *r);

/* Some handlers serve several calls. */
#define SVC(number, name, handler, inputs, outputs) SvcHandler handler; // NOLINT
#define MISSING(number, name)
#include "hle/horizon/kernel/svc.def"

void svc_dispatch(Horizon *h, Thread *caller, const Stop *stop);
