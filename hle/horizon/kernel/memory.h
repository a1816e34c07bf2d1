/* The process's memory, and the blocks that it shares with services. */
#pragma once

#include "hle/horizon/kernel/object.h"

/* As svcQueryMemory reports them. A region keeps its state in its tag. */
typedef enum MemoryState {
    MEMORY_FREE = 0,
    MEMORY_IO = 2,
    MEMORY_STATIC = 3,
    MEMORY_CODE = 4,
    MEMORY_PRIVATE = 5,
    MEMORY_SHARED = 6,
    MEMORY_CONTINUOUS = 7,
    MEMORY_ALIAS = 9,
    MEMORY_LOCKED = 11,
} MemoryState;

/* What svcControlMemory can do. */
enum {
    OPERATION_FREE = 1,
    OPERATION_ALLOCATE = 3,
    OPERATION_MIRROR,
    OPERATION_UNMIRROR,
    OPERATION_PROTECT,
    OPERATION_MASK = 0xff,
    OPERATION_LINEAR = 0x10000,
};

typedef struct Area {
    const char *name;
    RegionKind kind;
    MemoryState state;
} Area;

extern const Area thread_block_area;

/* Zeroed pages. False if the host refuses. */
MUST_CHECK bool memory_map(Horizon *h, uint32_t start, uint32_t size, Permissions permissions,
                           const Area *area);

/* VRAM, the sound processor's memory and the kernel's two configuration pages. */
MUST_CHECK bool memory_map_system(Horizon *h);

typedef struct MemoryBlock {
    Object object;
    uint32_t size;
    uint32_t address;       /* where the program has its contents, or 0 while it has not */
    uint32_t fixed_address; /* where it goes if the program leaves that to the kernel, or 0 */
    bool is_own_memory;     /* made from the program's own memory */
    void (*fill)(Horizon *h, struct MemoryBlock *block); /* optional: called once it is mapped */
} MemoryBlock;

extern const ObjectType block_type;

/* A service's block has contents only while the program has it mapped. */
MemoryBlock *block_create(Horizon *h, uint32_t size, const char *name);

/* As device_read and device_write, within the block, which may be NULL. */
void block_read(Horizon *h, const MemoryBlock *block, uint32_t offset, void *out, size_t size);
void block_write(Horizon *h, const MemoryBlock *block, uint32_t offset, const void *data,
                 size_t size);
