/* Translated blocks by their key, the jumps between them, and their end when code changes. */
#pragma once

#include "core/engine/shared/state.h"

/* A jump patched to go straight to a block. */
typedef struct Link {
    struct Link *next;
    GuestAddr from; /* the instruction that jumps */
} Link;

typedef enum BlockEnd {
    ENDS_DIRECTLY, /* every way out goes to a fixed place */
    ENDS_IN_CALL,  /* or may */
    ENDS_ELSEWHERE,
} BlockEnd;

/* Each has a bit for each guest register. */
typedef struct RegisterUse {
    uint32_t inputs; /* read before the block writes them */
    uint32_t writes;
    uint32_t rereads; /* read after that */
} RegisterUse;

typedef struct Block {
    CodeKey key;
    const uint8_t *entry; /* host code, or NULL if the generator refused the first instruction */
    Link *incoming;
    /* The guest code, if its page can change unseen: then it is compared before each use. */
    const uint8_t *original;
    struct Trace *trace; /* NULL for a plain block */
    uint16_t size;
    bool invalid;
    bool can_be_saved; /* its code names nothing that belongs to this process alone */

    /* The rest is the native generator's own. */
    uint8_t instructions;
    uint8_t end;       /* a BlockEnd */
    uint8_t entry_tag; /* how the flags were kept when it was first reached */
    bool has_callbacks;
    bool in_a_trace;
    bool is_final;      /* a trace that started here would be no better */
    uint16_t trace_map; /* the register map of the latest trace that has a copy of it */
    RegisterUse use;
} Block;

/* A hot path through several blocks, translated again as one. It takes the place of the first. */
typedef struct Trace {
    const uint8_t *inner_entry; /* for code that has the same register map */
    uint16_t map;
    uint8_t count;
    Block *parts[];
} Trace;

/* One of the blocks that have code from a page. */
typedef struct PageEntry {
    struct PageEntry *next;
    Block *block;
} PageEntry;

typedef struct CodePage {
    GuestAddr key;
    PageEntry *entries;
    unsigned writes;
    bool compared;
} CodePage;

/* Open addressing. This is looked up too often for a general map; slots are never freed. */
typedef struct BlockTable {
    struct BlockSlot {
        CodeKey key;
        Block *block;
    } * slots; /* a mapping of its own */
    size_t size, used;
} BlockTable;

/* One range of memory that blocks_alloc takes from for as long as it lasts. */
typedef struct BlockArena {
    uint8_t *start, *next, *end;
} BlockArena;

extern BlockTable block_table;
extern BlockArena block_arena;

void blocks_start(void);
void blocks_end(void);

/* Zeroed memory that lasts until blocks_free_all. */
void *blocks_alloc(size_t size);

/*
 * Native code has a variant for each way in which all of it can be instrumented, and the blocks of
 * each stay while another is in use. No link leads from one to another.
 */
enum {
    VARIANT_WATCHES = ACCESS_READ | ACCESS_WRITE,
    VARIANT_MARKS = 4,
    VARIANT_DETOUR = 8,
};

/* Chooses the variant in which blocks are found and added. */
void blocks_use_variant(unsigned variant);

Block *blocks_find(CodeKey key);
/* For a key that may soon be looked for. */
void blocks_prefetch(CodeKey key);

/* Call before reading a page's code. True if changes to it will not be seen. */
bool blocks_prepare_page(GuestAddr start);
/* Every page that has had code; an stb_ds hash map. */
CodePage *blocks_pages(void);
/* Gives a page that has no blocks these, which were translated from the same code before. */
void blocks_adopt_page(GuestAddr start, PageEntry *entries);
/* Ties a block to its pages. Only a `findable` one is the answer for its key. */
void blocks_add(Block *block, bool findable);
void blocks_link(Block *target, Link *link);

/* False, and the block is invalidated, if its guest code is no longer `original`. */
bool blocks_verify(Block *block);

/* An invalid block can no longer be reached. Its code stays in place, since it may be running. */
void blocks_invalidate(Block *block);
void blocks_invalidate_at(GuestAddr address);
void blocks_invalidate_between(GuestAddr start, GuestAddr end);
void blocks_invalidate_all(void);
void blocks_invalidate_detour(void);
void blocks_page_changed(GuestAddr start, bool written);
void blocks_pages_changed(GuestAddr start, GuestAddr end);

/* Frees every block, and has both generators start their buffers again. No code may be running. */
void blocks_free_all(void);

/* A generator's part in invalidating a block and in freeing them all. */
typedef struct BlockOwner {
    void (*invalidated)(const Block *block); /* any block; it undoes the links to its own */
    void (*freed)(void);
    void (*variant_changed)(void); /* optional */
} BlockOwner;

void blocks_add_owner(const BlockOwner *owner);
