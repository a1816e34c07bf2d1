/* Takes a supervisor call to its handler. */
#pragma once

#include "hle/horizon/kernel/thread.h"

void svc_dispatch(Horizon *h, Thread *caller, const Stop *stop);
