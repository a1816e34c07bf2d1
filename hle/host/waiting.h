/* The scheduler's side of the host: sleeping, skipping time, and calls on helper threads. */
#pragma once

#include "hle/host/host.h"

#include <poll.h>

/* The instruction count at which the seeded clock reaches `deadline`. */
uint64_t host_instructions_at(const Host *host, uint64_t deadline);
void host_skip_to(Host *host, uint64_t deadline);

/*
 * Polls for at most `timeout_ns` of real time (UINT64_MAX for no limit). `descriptors` has room
 * for one more than `count`. True if nothing happened in that time.
 */
bool host_sleep(Host *host, struct pollfd *descriptors, size_t count, uint64_t timeout_ns);
/* Ends the present host_sleep, or else the next. Safe in a signal handler and on any thread. */
void host_rouse(Host *host);

/*
 * After `delay_ns` of real time, calls `ring` in signal context and makes any blocked host call
 * fail with EINTR; and again every few milliseconds.
 */
void host_set_alarm(Host *host, uint64_t delay_ns, void (*ring)(void *context), void *context);

typedef struct HelperCall HelperCall;

/* The helper thread calls host_rouse when it is done. */
HelperCall *helper_call_start(Host *host, long number, const long arguments[6]);
bool helper_call_is_done(const HelperCall *call);
/* Interrupts the call if it is not done, frees it and returns its result. */
long helper_call_end(HelperCall *call);

/* In the child of a fork, which has neither the helper threads nor the alarm. */
void helper_call_abandon(HelperCall *call);
void host_forked(Host *host);
