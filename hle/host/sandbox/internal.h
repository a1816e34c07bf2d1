/*
 * What the files of the sandbox share. A guest's descriptor is an index into our table, so
 * it can name nothing of the host's. Host files are only ever opened for reading; a file that the
 * guest changes is first copied into a memfd, on which the kernel does the rest.
 */
#pragma once

#include "hle/host/internal.h"
#include "hle/host/sandbox.h"

#include <bsd/sys/tree.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    MAX_DESCRIPTORS = 1024
};

/* A system call on the real host. */
#define RAW(name, ...) host_raw_call(SYS_##name, HOST_ARGUMENTS(__VA_ARGS__))

typedef struct Inode Inode;
typedef struct FileLock FileLock;

typedef struct Entry {
    RB_ENTRY(Entry) link;
    const char *name;
    Inode *inode; /* NULL where there is no such file, whatever the host has */
} Entry;

RB_HEAD(Entries, Entry);
RB_PROTOTYPE(Entries, Entry, link, compare_entries)

struct Inode {
    struct stat status;    /* but for the size of `content` */
    const char *host_path; /* NULL if the guest made it */
    Inode *parent;         /* with `name`, where it was put last */
    const char *name;
    const char *target;     /* of a link */
    struct Entries entries; /* of a folder: all of them once `listed` */
    int content;            /* a memfd, or -1 while the host has it */
    FileLock *locks;
    unsigned opens;
    bool listed, mode_changed;
    LIST_ENTRY(Inode) with_content;
};

typedef enum FileKind {
    FILE_ON_HOST, /* opened for reading only */
    FILE_IN_MEMORY,
    FILE_FOLDER, /* `fd` is a stand-in */
    FILE_PATH,   /* opened with O_PATH, and `fd` too */
    FILE_DEVICE, /* one without any state, such as /dev/zero */
    FILE_DISCARD,
    FILE_OUTPUT, /* our own stdout or stderr */
    FILE_STREAM, /* a pipe or the like, with both ends in the guest */
} FileKind;

typedef struct OpenFile {
    FileKind kind;
    int fd;
    int looks_like; /* for a discarded stream, the one of ours that answers questions; else 0 */
    unsigned users;
    Inode *inode;    /* or NULL */
    Entry **listing; /* of a folder, from the first getdents on */
    size_t listing_size, position;
} OpenFile;

typedef struct Slot {
    OpenFile *file;
    bool close_on_exec;
} Slot;

/* In the arena. */
typedef struct FileSystem {
    Inode *root, *current, *input;
    Slot *slots;
    size_t slot_count;
    LIST_HEAD(, Inode) contents;
    uint64_t inodes_made, bytes_written, input_seen_at;
    mode_t umask;
    bool input_read, input_as_given, has_shared_mapping;
    const char *refusal;
} FileSystem;

typedef struct Sandbox {
    Host *host;
    Arena *arena;
    const SandboxOptions *options;
    FileSystem *file_system;
    int input; /* its memfd */
    size_t input_size;
    uint8_t *fd_lifetimes;         /* by host descriptor; an stb_ds array */
    struct SavedFile *saved_files; /* stb_ds arrays too */
    struct Backup *backups;
    bool changed; /* a file's bytes or flags, since the last save or reset */
} Sandbox;

/* Serves one host call. */
typedef long Handler(Sandbox *box, const long *arguments);

static inline void *pointer(long argument)
{
    return (void *)argument; // NOLINT(performance-no-int-to-ptr)
}

/* Such a path can only name a folder. */
static inline bool ends_in_slash(const char *path)
{
    return *path && path[strlen(path) - 1] == '/';
}

/* sandbox.c */

typedef enum Use {
    USE_LOOKS,
    USE_READS,
    USE_CHANGES,
} Use;

/* Takes over a new host descriptor; passes an error on. One that a reset will need stays open. */
int box_hold(Sandbox *box, long fd);
void box_release(Sandbox *box, int fd);
int box_copy_content(int to, int from);
void box_note_access(Sandbox *box, const Inode *inode, Use use);
/* False once the guest's files would take too much memory. */
bool box_charge(Sandbox *box, uint64_t bytes);
long box_refuse(Sandbox *box, const char *what, int error);

/* tree.c */

typedef enum Lookup {
    LOOKUP_FOLLOW = 1,
    LOOKUP_EMPTY = 2,   /* an empty path means the descriptor */
    LOOKUP_MISSING = 4, /* the last name need not exist */
} Lookup;

typedef struct Place {
    Inode *folder;
    Entry *entry;   /* NULL for ".", ".." and descriptors */
    Inode *inode;   /* or NULL */
    OpenFile *file; /* where the path names a descriptor */
} Place;

void tree_start(Sandbox *box);
int tree_find(Sandbox *box, int from, const char *path, unsigned lookup, Place *place);
/* Makes the folders above `path` that are missing. */
int tree_make_way(Sandbox *box, const char *path, Place *place);
int tree_list(Sandbox *box, Inode *folder);
Inode *tree_create(Sandbox *box, const Place *place, mode_t mode);
/* Gives the name to `inode`, or with NULL to nothing, and brings its folder up to date. */
void tree_link(Sandbox *box, const Place *place, Inode *inode);
/* `path` has room for PATH_MAX. */
int tree_path(const Inode *inode, char *path);
/* Call when its bytes or its entries have changed. */
void inode_touch(Sandbox *box, Inode *inode);
/* `access` is a set of R_OK, W_OK and X_OK. */
int inode_allows(const Inode *inode, int access);
/* Frees its content if nothing leads to it any more. */
void inode_collect(Sandbox *box, Inode *inode);

/* files.c */

OpenFile *file_at(const Sandbox *box, long fd);
/* Gives the guest the host descriptor `fd`, as its lowest free one; passes an error on. */
long file_install(Sandbox *box, long fd, FileKind kind, Inode *inode, bool close_on_exec);
long file_open(Sandbox *box, Inode *inode, int flags);
/* Moves a regular file into memory, ready to be changed. */
int file_take_over(Sandbox *box, Inode *inode, bool keep_bytes);
Handler box_openat, box_close, box_close_range, box_dup, box_dup3, box_fcntl, box_memfd_create,
    box_lseek, box_getdents64, box_truncate;

/* locks.c */

/* Serves the commands of fcntl that take a `struct flock`. */
long file_locks_control(Sandbox *box, const OpenFile *file, int command, struct flock *request);
/* Call when one of the file's descriptors is closed. */
void file_locks_release(Sandbox *box, const OpenFile *file, bool is_last_descriptor);
Handler box_flock;

/* undo_log.c */

void undo_log_start(Host *host, int notes_fd);
void undo_log_stop(Host *host);
void undo_log_apply(Sandbox *box, int notes_fd);

/* names.c */

Handler box_fstat, box_fstatat, box_statx, box_statfs, box_faccessat, box_faccessat2,
    box_readlinkat, box_getcwd, box_chdir, box_fchdir, box_umask, box_mkdirat, box_mknodat,
    box_symlinkat, box_linkat, box_unlinkat, box_renameat, box_renameat2, box_fchmod, box_fchmodat,
    box_fchown, box_fchownat, box_utimensat;
