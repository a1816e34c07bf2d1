/* The system calls through which one thread can hand its work to another, for --check races. */
#pragma once

#include "core/machine/ordering.h"
#include "hle/linux/base/syscall.h"

/* Call these only if machine_follows_ordering: before the call is served, and once it succeeds. */
void order_before_call(const Call *call);
void order_after_call(const Call *call);

void order_before_handler(Thread *thread);
