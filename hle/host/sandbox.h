/*
 * The sandbox behind --throwaway: a run sees the host's files but cannot change the host. What it
 * writes stays in memory and goes with the run. A host call that has no rule is refused.
 */
#pragma once

#include "hle/host/host.h"

typedef struct SandboxOptions {
    bool enabled;
    /* The input: a file that is the guest's stdin. Copied when the run starts. */
    const void *input;
    size_t input_size;
    /*
     * Or NULL. The input is then at this host path, whose folders need not exist; stdin is empty.
     */
    const char *input_path;
    bool show_output; /* a Linux guest's stdout and stderr are ours; otherwise they are discarded */
    bool is_repeat;   /* discarded streams seem to be of the same kind as ours */
    /*
     * From undo_log_create, or 0. A run that is not `enabled` notes there what it changes, and
     * one that is starts from the files and the stdin that the first one had.
     */
    int undo_log;

    /* Optional. Called in the host call that first reads the input, and again after a reset. */
    void (*on_first_read)(void *context);
    void *context;
} SandboxOptions;

/* A hidden descriptor, or 0 if there is none to be had. Forked processes share it. */
int undo_log_create(void);

/* Does what `options` ask. Call before the first host call; they must outlive `host`. */
void sandbox_start(Host *host, Arena *arena, const SandboxOptions *options);

/* Replaces the input's bytes. */
void sandbox_set_input(Host *host, const void *input, size_t size);
/* The instruction count when the guest first learnt anything about the input, or UINT64_MAX. */
uint64_t sandbox_input_seen_at(const Host *host);
bool sandbox_input_was_read(const Host *host);
/* For what goes past host_call, such as fork: true, and noted, if the run is cut off. */
bool sandbox_refuses(Host *host, const char *what);
/* What the guest was first refused that a plain run allows, such as "fork"; or NULL. */
const char *sandbox_refusal(const Host *host);

/* False while the guest has something that a reset cannot put back, such as a pipe. */
bool sandbox_can_save(const Host *host);
/* These go with arena_save and arena_restore. They do nothing for a host that is not cut off. */
void sandbox_save(Host *host);
void sandbox_reset(Host *host);

bool host_has_sandbox(const Host *host);
/* A bound on one read, or UINT64_MAX. A reset must compare all of the memory given to a read. */
uint64_t host_most_to_read(const Host *host, int fd);
/* The host's descriptor to give mem_map for a guest's. Without the sandbox, the same number. */
int host_descriptor_to_map(Host *host, int fd, bool shared);
