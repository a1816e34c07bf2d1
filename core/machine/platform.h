/*
 * What differs between guest systems, as far as core needs to know. Each guest system supplies one
 * of these, and core never asks which system it is.
 */
#pragma once

#include "core/arch/registers.h"

typedef struct AddressRange {
    GuestAddr start, end;
} AddressRange;

/* Where libc's setcontext finds a coroutine's stack, as byte offsets into its ucontext_t. */
typedef struct ContextLayout {
    unsigned base_register; /* it loads SP through this register, */
    unsigned bias;          /* which points this far into the record */
    unsigned ss_sp, ss_size, saved_sp;
} ContextLayout;

/* Makes code that has been written visible to instruction fetch, wholly or by half. */
typedef struct CacheFlush {
    AddressRange range;
    bool cleans_data, invalidates_code;
} CacheFlush;

struct GuestMemory;

typedef struct Platform {
    const char *name;  /* as --os and the JSON report spell it */
    const char *title; /* as it stands in a sentence */
    unsigned number;   /* recordings store this, so it never changes */

    /* A program can fork, so memory can be shared with other processes. */
    bool has_processes;
    /* Programs receive the host's signals, and a crash ends faultline by the same signal. */
    bool has_signals;
    /* Programs start with an auxiliary vector, and a dynamic loader may add libraries later. */
    bool has_dynamic_loader;
    /* Programs start on a stack of the loader's, which they leave before main. */
    bool starts_on_loader_stack;
    /* The heap gets its size when the program starts, and cannot grow. */
    bool has_fixed_heap;
    /* The clock and randomness follow a seed even when the user gives none. */
    bool is_always_seeded;
    /* Older programs lock with exclusives and no barrier, which is enough on one core. */
    bool locks_may_lack_barriers;

    /* The kernel repeats an unaligned LDM, STM, LDRD or STRD piece by piece. */
    bool fixes_unaligned_multiples;
    /* What it does about other unaligned accesses, as in "Linux answers with SIGBUS". */
    const char *unaligned_consequence;

    /*
     * If this is 0, the thread register holds the ELF thread pointer, and a thread starts with its
     * variables in place. Otherwise the register points to a block of the kernel's, and the thread
     * itself stores the pointer at this offset in it.
     */
    unsigned thread_pointer_offset;

    /*
     * What a 32-bit system call with these registers flushes, which is mostly an empty range. NULL
     * if programs run with the caches off.
     */
    CacheFlush (*cache_flush_of_call)(struct GuestMemory *memory, const Registers *regs,
                                      uint32_t svc_number);
    const char *how_to_flush_code; /* what to call */
    /* The kernel flushes a page when it first becomes executable. */
    bool flushes_new_code_pages;

    const ContextLayout *context_layouts; /* by Arch; NULL if there is no setcontext */
    AddressRange spare_addresses[2];      /* by Arch: where enlarged stacks may be mapped */
    const char *gdb_osabi;
} Platform;
