/*
 * What the caches may hold of each page of code. A page gets copies when it is first written, and a
 * flush brings them up to date. An instruction is stale if it differs from them, so data between
 * instructions and the rewriting of equal bytes do no harm.
 */
#pragma once

#include "core/machine/tool.h"
#include "core/tools/call_sites/call_sites.h"

enum {
    SMALLEST_LINE = 32,
    PAGE_WORDS = GUEST_PAGE_SIZE / 4,
};

typedef struct CachedCode {
    uint8_t in_memory[GUEST_PAGE_SIZE]; /* as of the latest clean of the data cache */
    uint8_t in_cache[GUEST_PAGE_SIZE];  /* as of the latest invalidation of the instruction cache */
    CallSiteId writers[PAGE_WORDS];
    uint64_t written_after; /* the count at the latest write */
    unsigned writes;
    bool needs_clean, needs_invalidation; /* perhaps */
    bool has_unseen_writes;
} CachedCode;

typedef struct CodePage {
    GuestAddr key;     /* the same for every view of one page */
    GuestAddr address; /* of one view */
    __uint128_t lines_run;
    CachedCode *cached; /* or NULL */
    /* Of a page that has never been executable, if nothing has flushed it since. */
    CallSiteId first_writer;
    bool was_written;
} CodePage;

/* A mapping of memory that may have another. */
typedef struct SharedView {
    GuestAddr start, end;
    GuestAddr key; /* of its first page */
} SharedView;

typedef struct CodePages {
    Machine *machine;
    CallSites sites;
    uint8_t *filter;   /* for probes_on_write_to_page */
    CodePage *pages;   /* an stb_ds map */
    SharedView *views; /* an stb_ds array */
} CodePages;

void code_pages_create(CodePages *pages, Machine *machine);
void code_pages_destroy(CodePages *pages);

/* The same for every view of one byte. */
GuestAddr code_pages_key(const CodePages *pages, GuestAddr address);

/* An AccessCallback for the guest's writes, which must come before them. */
void code_pages_before_write(void *context, GuestAddr address, unsigned size, Access access);
void code_pages_flush(CodePages *pages, const CacheFlush *flush);
void code_pages_memory_changed(CodePages *pages, const MemoryChange *change);
/* Takes everything as flushed, after a jump in time. */
void code_pages_start_afresh(CodePages *pages);

typedef enum Staleness {
    CODE_IS_FLUSHED,
    CODE_IS_FLUSHED_BY_KERNEL, /* only because its page has just become executable */
    CODE_IS_UNFLUSHED,
    CODE_IS_UNCLEANED,
    CODE_IS_NOT_INVALIDATED,
} Staleness;

typedef struct StaleCode {
    Staleness staleness;
    CallSiteId writer; /* 0 if it is not known */
    uint64_t written_after;
    Instruction former; /* what the core may run in its place */
} StaleCode;

/* For an instruction that is fetched. */
StaleCode code_pages_fetch(CodePages *pages, const Instruction *instruction);
