/* Descriptors and paths. A guest's descriptor is the host's, with the same number. */
#pragma once

#include "hle/linux/state.h"

#include <sys/socket.h>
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
    bool never_parks; /* under --seed, how fast our own output is read must not matter */
    bool must_poll;   /* the host cannot try a transfer on it without waiting */
    bool awaited;     /* a thread has been parked on it */
    bool was_read;    /* for DESCRIPTOR_LIVE_TEXT */
    /* A directory's offsets that are too wide for a 32-bit guest, which gets their indexes. */
    int64_t *offsets;
    size_t offset_count;
} Descriptor;

/* descriptors.c */

void descriptors_start(Process *process);
/* NULL if it is not open. Good until the next call of this or descriptor_set. */
Descriptor *descriptor_get(Process *process, int fd);
void descriptor_set(Process *process, int fd, DescriptorKind kind, uint64_t value);
void descriptor_drop_own_copy(Call *call);
bool descriptor_blocks(Process *process, int fd);
bool descriptor_is_ready(Process *process, int fd, short events);
/* `path` has room for PATH_MAX. False if the descriptor is not open. */
bool descriptor_path(Process *process, int fd, char *path);

/* paths.c */

typedef enum PathUse {
    PATH_FOLLOW = 0,
    PATH_NO_FOLLOW = 1,
    PATH_ON_HOST = 2, /* never in the sysroot */
    PATH_OF_ENTRY = PATH_ON_HOST | PATH_NO_FOLLOW,
} PathUse;

/* Rewrites a guest's path, in a buffer of PATH_MAX, as the host's. */
void path_to_host(Process *process, char *path, PathUse use);
/* For an argument of kind LINK_PATH, where the call's flags ask to follow the link. */
const char *path_followed(Call *call, unsigned index);
/* What comes after the guest's own folder in /proc, or NULL. `*tid` is 0 unless it is a thread's.
 */
const char *path_in_own_proc(const Process *process, const char *path, int *tid);

/* transfer.c */

typedef struct GuestVector {
    GuestAddr address;
    uint64_t size;
} GuestVector;

enum {
    MAX_VECTORS = 1024
};

typedef struct Transfer {
    int fd;
    bool writing;
    const GuestVector *vectors;
    size_t vector_count;
    bool positioned;
    int64_t offset;
    int flags;              /* RWF_, or with a message MSG_ */
    struct msghdr *message; /* for a socket call: its name and control data */
} Transfer;

/* Every read and write of guest memory to or from a descriptor. */
int64_t transfer(Call *call, const Transfer *request);
/* An array of guest iovecs, or NULL with `*error` set. */
GuestVector *vectors_read(Call *call, GuestAddr address, uint64_t count, int *error);
/* Gives the call its socket's timeout, and returns what the call then comes to if interrupted. */
int64_t descriptor_start_timeout(Call *call, int fd, bool writing);
/* Parks until the descriptor is ready, or gives -EAGAIN once a socket's timeout is over. */
int64_t descriptor_wait(Call *call, int fd, bool writing);

/* procfs.c */

/* Given a newly opened file of the host's /proc, puts the guest's version in its place. */
int64_t procfs_opened(Call *call, int fd, int tid);
/* Before a read of DESCRIPTOR_LIVE_TEXT: each new pass from the start gets new text. */
MUST_CHECK int procfs_refresh(Call *call, const Transfer *request);

/* own_memory.c */

int64_t own_memory_transfer(Call *call, const Transfer *request);

/* directories.c */

/* The host's offset for one that the guest got from a directory. */
int64_t directory_offset_to_host(Process *process, int fd, int64_t offset);
/* Some 32-bit programs refuse a number that needs more bits, so it is folded as NFS's are. */
uint64_t inode_for_guest(const Process *process, uint64_t inode);
