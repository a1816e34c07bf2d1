/* Hearing of each change to guest memory that goes through memory.h, once it is made. */
#pragma once

#include "core/memory/memory.h"

typedef enum ChangeKind {
    CHANGE_WRITE,
    CHANGE_MAP,
    CHANGE_UNMAP,
    CHANGE_PROTECT, /* or a new tag */
    CHANGE_REMAP,
    CHANGE_ALIAS,
    CHANGE_DISCARD,
} ChangeKind;

typedef struct MemoryChange {
    ChangeKind kind;
    Region region; /* the range that changed, and whatever else the call was given */
    int fd;        /* of a map, or of a write that is `from_file` */
    /* Of a remap or an alias: */
    GuestAddr source;
    uint64_t source_size;
    bool from_file; /* what a remap added is more of a file; or see mem_wrote_from_file */
} MemoryChange;

typedef struct MemoryObserver {
    void (*changed)(void *context, const MemoryChange *change); /* or NULL */
    void *context;
} MemoryObserver;

/* Returns the one before, for the new one to call in turn. */
MemoryObserver mem_set_observer(GuestMemory *memory, MemoryObserver observer);

/*
 * Hears of each access with the guest's permissions, and of mem_note_use; and of mem_unmap, with
 * an `access` of 0. Each time it is told beforehand. It may be NULL.
 */
typedef void UseObserver(void *context, Access access, GuestAddr address, uint64_t size);
void mem_set_use_observer(GuestMemory *memory, UseObserver *observer, void *context);

/*
 * For a system that takes permissions away behind the guest's back. It is asked before a checked
 * access is refused, and returns true if it has changed any permission in the range.
 */
typedef struct RefusalHandler {
    bool (*reconsider)(void *context, GuestAddr address, uint64_t size,
                       Access access); /* or NULL */
    void *context;
} RefusalHandler;

void mem_set_refusal_handler(GuestMemory *memory, RefusalHandler handler);
