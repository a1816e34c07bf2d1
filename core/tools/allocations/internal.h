/* The state that the files of this folder share. */
#pragma once

#include "core/base/sparse.h"
#include "core/tools/allocations/allocations.h"

/* The records, in a hash table with chains. Record 0 stands for none. */
typedef struct BlockCounts {
    uint32_t used;  /* the highest record so far */
    uint32_t spare; /* the first of a chain of records that can be used again */
    uint32_t live, freed;
    uint32_t bucket_mask;
} BlockCounts;

typedef struct BlockTable {
    SparseArray records, buckets;
    BlockCounts counts;
} BlockTable;

typedef struct Listener {
    Tool *tool;
    AllocationEvents events;
} Listener;

typedef enum RustAllocator {
    RUST_UNKNOWN,
    RUST_FOLLOWED, /* its blocks come from `malloc`, or are described by client requests */
    RUST_OWN,
} RustAllocator;

struct Allocations {
    Tool *tool;
    Listener *listeners; /* an stb_ds array, whose last has no tool */
    FunctionIndex functions;
    FunctionRows *unnamed; /* the functions in code that came from no ELF file */
    bool has_searched_unnamed;
    bool serves_requests; /* a program that is only measured must not notice */
    bool knows_operators, has_own_operators;
    RustAllocator rust_allocator;
    BlockTable blocks;
    CallSites sites;
};

/* A pool that the program has described to Valgrind. */
typedef struct Pool {
    GuestAddr name;
    uint32_t id;
    uint16_t red_zone;
    bool is_zeroed;
} Pool;

typedef struct Pools {
    Pool all[256];
    size_t count;
    uint32_t last_id;
} Pools;

#define TELL(allocations, event, ...)                                                              \
    for (const Listener *listener_ = (allocations)->listeners; listener_->tool; listener_++) {     \
        if (listener_->events.event)                                                               \
            listener_->events.event(listener_->tool, __VA_ARGS__);                                 \
    }

/* client_requests.c */
void client_requests_find(Tool *tool, const Instruction *instruction, Probes *probes);
void client_requests_serve(Tool *tool, GuestThread *thread);

/* blocks.c */
void block_table_create(BlockTable *table);
void block_table_destroy(BlockTable *table);
const HeapBlock *block_table_find_pooled(const BlockTable *table, GuestAddr address);
/* Takes the place of any record with the same address. The caller fills in the rest. */
HeapBlock *block_table_add_live(BlockTable *table, GuestAddr address, AllocatorFamily family);
const HeapBlock *block_table_add_copy(BlockTable *table, const HeapBlock *block);
void block_table_mark_freed(BlockTable *table, const HeapBlock *block, CallSiteId site,
                            uint64_t now);
typedef struct SavedBlocks SavedBlocks;
SavedBlocks *block_table_save(BlockTable *table);
void block_table_restore(BlockTable *table, const SavedBlocks *saved);
void block_table_drop_saved(void *saved);

/* own_code.c: allocations_in_own_code, for one address. */
bool is_own_code(Allocations *allocations, GuestAddr pc);

/* rust.c */
void rust_call_returned(Allocations *allocations, const FunctionCall *call, GuestAddr result);
bool rust_has_own_allocator(const Allocations *allocations);
