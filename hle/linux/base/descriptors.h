/* What we know of each descriptor. A guest's descriptor is the host's, with the same number. */
#pragma once

#include "hle/linux/base/state.h"

#include <sys/stat.h>

typedef enum DescriptorKind {
    DESCRIPTOR_UNKNOWN, /* not looked at since it was opened */
    DESCRIPTOR_FILE,    /* never waits */
    DESCRIPTOR_STREAM,  /* a pipe, an eventfd, a timerfd (`value` is its clock) */
    DESCRIPTOR_DEVICE,
    DESCRIPTOR_SOCKET,
    DESCRIPTOR_DESCRIPTOR_LIST, /* /proc/self/fd */
    DESCRIPTOR_THREAD_LIST,     /* /proc/self/task */
    /* We serve reads and writes of the rest. */
    DESCRIPTOR_SIGNALS,     /* `value` is the set */
    DESCRIPTOR_MEMORY,      /* /proc/self/mem */
    DESCRIPTOR_THREAD_NAME, /* `value` is the thread's id */
    DESCRIPTOR_LIVE_TEXT,   /* the same, below the number of a file of /proc that changes */
    DESCRIPTOR_SEEDED_RANDOM,
} DescriptorKind;

typedef struct Descriptor {
    DescriptorKind kind;
    uint64_t value;
    bool never_parks;  /* under --seed, how fast our own output is read must not matter */
    bool must_poll;    /* the host cannot try a transfer on it without waiting */
    bool awaited;      /* a thread has been parked on it */
    bool is_exclusive; /* an epoll descriptor that has had an entry with EPOLLEXCLUSIVE */
    bool was_read;     /* for DESCRIPTOR_LIVE_TEXT */
    /* A directory's offsets that are too wide for a 32-bit guest, which gets their indexes. */
    int64_t *offsets;
    size_t offset_count;
} Descriptor;

void descriptors_start(Process *process);
/* NULL if it is not open. Good until the next call of this or descriptor_set. */
Descriptor *descriptor_get(Process *process, int fd);
void descriptor_set(Process *process, int fd, DescriptorKind kind, uint64_t value);
void descriptor_forget(Process *process, size_t fd);
DescriptorKind descriptor_kind_of(const Process *process, const struct stat *status);
/* Whether the file belongs to the virtual file system with this magic number. */
bool descriptor_is_on(Process *process, int fd, const struct stat *status, long file_system);
void descriptor_drop_own_copy(Call *call);
bool descriptor_blocks(Process *process, int fd);
bool descriptor_is_ready(Process *process, int fd, short events);
/* For descriptor_path in a root that has no /proc. Only the latest is kept, as a loader needs. */
void descriptor_note_path(Process *process, int fd, const char *path);
/* `path` has room for PATH_MAX, and is empty if unknown. False if the descriptor is not open. */
bool descriptor_path(Process *process, int fd, char *path);
