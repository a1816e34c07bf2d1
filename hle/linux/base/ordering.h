/* What system calls mean for --check races: how they order threads, and what they can race on. */
#pragma once

#include "core/machine/ordering.h"
#include "hle/linux/base/syscall.h"

/* Call all but the last of these only if machine_follows_ordering. */

/* Before any call is served, and once it has succeeded. */
void order_before_call(const Call *call);
void order_after_call(const Call *call);

/* For the calls that move bytes: before they leave, and after they have arrived. */
void order_send(const Call *call, int fd);
void order_receive(const Call *call, int fd);
void order_note_use(const Call *call, SystemUse use, uint64_t first, uint64_t count);

void order_before_handler(Thread *thread);
