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

typedef struct CallSite {
    uint64_t hash;
    uint32_t thread;
    CallChain chain;
} CallSite;

/* Sites are only ever added, so snapshots leave them alone. */
typedef struct CallSites {
    CallSite *all;     /* by id, less one; an stb_ds array */
    CallSiteId *slots; /* a hash table with open addressing */
    size_t slot_mask;
} CallSites;

typedef struct Listener {
    Tool *tool;
    const AllocationEvents *events;
} Listener;

struct Allocations {
    Tool *tool;
    Listener *listeners; /* an stb_ds array */
    FunctionIndex functions;
    FunctionRows *unnamed; /* the functions in code that came from no ELF file */
    bool has_searched_unnamed;
    bool knows_operators, has_own_operators;
    BlockTable blocks;
    CallSites sites;
};

/* blocks.c */
void block_table_create(BlockTable *table);
void block_table_destroy(BlockTable *table);
/* Takes the place of any record with the same address. */
const HeapBlock *block_table_add_live(BlockTable *table, const HeapBlock *block);
void block_table_mark_freed(BlockTable *table, const HeapBlock *block, CallSiteId site,
                            uint64_t now);
typedef struct SavedBlocks SavedBlocks;
SavedBlocks *block_table_save(BlockTable *table);
void block_table_restore(BlockTable *table, const SavedBlocks *saved);
void block_table_drop_saved(void *saved);

/* sites.c */
void call_sites_free(CallSites *sites);
