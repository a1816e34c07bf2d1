/* Files, paths and /proc. */
#pragma once

#include "hle/linux/base/descriptors.h"

#include <sys/socket.h>
#include <sys/stat.h>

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
/*
 * What comes after the guest's own folder in /proc, or NULL. `*tid` is 0 unless it is a thread's.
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

/* System calls */

Handler sys_truncate, sys_openat, sys_close, sys_close_range, sys_dup, sys_dup3, sys_dup2,
    sys_fcntl, sys_lseek, sys_llseek, sys_arm_fadvise, sys_sync_file_range2;
Handler sys_getdents64, sys_getdents;
Handler sys_ioctl;
Handler sys_fstatat, sys_fstat, sys_statx, sys_statfs64, sys_fstatfs64, sys_readlinkat, sys_chdir,
    sys_futimesat;
Handler sys_process_vm_readv, sys_process_vm_writev;
Handler sys_poll, sys_ppoll, sys_select, sys_pselect, sys_epoll_create, sys_epoll_ctl,
    sys_epoll_pwait, sys_epoll_pwait2;
Handler sys_read, sys_write, sys_pread, sys_pwrite, sys_readv, sys_writev, sys_preadv, sys_pwritev,
    sys_preadv2, sys_pwritev2, sys_vmsplice;
