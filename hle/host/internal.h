/* What the files of hle/host share. */
#pragma once

#include "hle/host/waiting.h"

#include <stdatomic.h>
#include <time.h>

/* In the arena, so that a reset run gets the same time and entropy again. */
typedef struct SeededState {
    uint64_t random;
    uint64_t skipped_ns; /* and what had passed when the clock last changed its rate */
    uint64_t instructions_per_second;
    uint64_t rate_changed_at; /* an instruction count */
} SeededState;

struct Host {
    SeededState *seeded; /* or NULL */
    const uint64_t *instructions;
    uint64_t started_ns;

    struct Sandbox *sandbox;  /* or NULL */
    struct UndoLog *undo_log; /* or NULL */
    struct Machine *listener; /* that is told of output and waits, or NULL */
    uint8_t *streams;         /* by descriptor: 1 or 2 if it leads to the first stdout or stderr */

    int bell; /* an eventfd that ends host_sleep, or -1 until the first one */
    atomic_bool roused, sleeping;

    void (*alarm)(void *context);
    void *alarm_context;
    uint64_t alarm_ns; /* on CLOCK_MONOTONIC */
    timer_t alarm_timer;
};

/* Releases the bell and the alarm. */
void host_stop_waiting(Host *host);

/* Both are safe on a helper thread. The first also shows an openat to the OpenWatcher. */
long host_raw_call(long number, const long arguments[6]);
long host_system_call(long number, const long arguments[6]);
/* Takes an openat's result, and returns the one that stands. */
long opens_note(long fd, const long arguments[6]);

/* sandbox/. Of the descriptors to poll, the first `guests` are the guest's. */
long sandbox_call(Host *host, long number, const long arguments[6]);
long undo_log_call(Host *host, long number, const long arguments[6]);
int sandbox_poll(Host *host, struct pollfd *descriptors, size_t count, size_t guests,
                 const struct timespec *limit);
void sandbox_stop(Host *host);
/* The host's descriptor behind one of the guest's, or -1. Without the sandbox, the same number. */
int sandbox_descriptor(const Host *host, long fd);

/* output.c, while recording. Whether the call would copy to a stream inside the kernel. */
bool output_bypasses_us(Host *host, long number, const long arguments[6]);
void output_note_call(Host *host, long number, const long arguments[6], long result);

/* file_changes.c, while recording. */
void file_changes_note_call(Host *host, long number, const long arguments[6], long result);
