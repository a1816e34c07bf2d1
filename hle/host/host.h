/*
 * The only way to the outside world. Guest systems get time, entropy and host calls here and
 * nowhere else, so that a run can be seeded, or cut off from the host.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/clock.h"

#include <signal.h>
#include <time.h>

typedef struct Host Host;

/* Ends blocked host calls for us. While it runs, a guest system must not block or handle it. */
#define HOST_OWN_SIGNAL SIGRTMAX
/* One that another process sends goes to `handler`, in signal context; with NULL, nowhere. */
void host_share_own_signal(void (*handler)(const siginfo_t *info));

/* With a `seed`, entropy comes from it and the clock follows `instructions`. */
Host *host_create(Arena *arena, const uint64_t *instructions, const uint64_t *seed);
void host_destroy(Host *host);

/* Tells the tools of `machine`, or with NULL nobody, what host calls write to stdout and stderr. */
struct Machine;
void host_follow_output(Host *host, struct Machine *machine);
/* Call before a host call that may wait for ever, so that the recording is up to date. */
void host_may_wait(Host *host);

/* Which of the descriptors that outlive an exec lead to the first stdout (1) or stderr (2). */
typedef struct RecordedStreams {
    uint8_t of_descriptor[256];
} RecordedStreams;

RecordedStreams host_streams_for_exec(const Host *host);
void host_inherit_streams(Host *host, const RecordedStreams *streams);

/*
 * A host system call by its SYS_ number: the result, or a negative errno. Use only numbers that
 * both x86-64 and arm64 hosts have (openat, ppoll, ...). Pointers are host pointers.
 * After -EINTR, return to the scheduler before trying again: --timeout may have run out.
 */
#define HOST_CALL(host, number, ...) host_call(host, number, HOST_ARGUMENTS(__VA_ARGS__))
#define HOST_ARGUMENTS(...) HOST_SIX_ARGUMENTS(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define HOST_SIX_ARGUMENTS(a, b, c, d, e, f, ...)                                                  \
    ((const long[6]){(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)})
long host_call(Host *host, long number, const long arguments[6]);

/*
 * Called with each descriptor that openat has given to a guest system, and the call's flags. True
 * means that another file is at the path now, so that it is opened once more.
 */
typedef bool OpenWatcher(int fd, int flags);
void host_watch_opens(OpenWatcher *watcher);
/* A host program's opens cannot be seen, so this counts the files that it is given as read. */
void host_note_arguments(char *const *arguments);

/* True under --seed, and always on 3DS: the clock then follows the instruction count. */
bool host_is_seeded(const Host *host);
void host_entropy(Host *host, void *out, size_t size);

/* Changes the pace of the seeded clock from now on. */
void host_set_clock_rate(Host *host, uint64_t instructions_per_second);

/* Nanoseconds since the run began, and since 1970. Deadlines are on the first. */
uint64_t host_monotonic_ns(Host *host);
uint64_t host_realtime_ns(Host *host);

/*
 * Moves one of our own descriptors out of the guest's way and returns its new number. It is
 * closed on exec, and a guest must find it as if it were not open.
 */
int host_hide_descriptor(int fd);
bool host_descriptor_is_hidden(int fd);
void host_close_hidden(int fd);
/* For a hidden descriptor that something else will close, such as fclose. */
void host_reveal_descriptor(int fd);
