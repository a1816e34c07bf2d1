/*
 * Follows which bits of the registers and of memory are undefined, and says when one of them
 * decides a branch or an address. Its client says where undefined memory comes from, except that
 * the engine itself makes a stack undefined as SP falls.
 *
 * Generated code only tests that an instruction's operands are wholly defined. For the few that are
 * not, C code evaluates the instruction bit by bit.
 */
#pragma once

#include "core/engine/probes.h"

/* The client's own name for the place where a value became undefined. */
typedef uint64_t UndefinedOrigin;

enum {
    /* The integer registers, the halves of the vector registers, and the flags. */
    SHADOW_REGISTERS = 32 + 64 + 6
};

/* One thread's. All zero means that every register is defined. */
typedef struct RegisterShadows {
    uint64_t dirty; /* sums up `undefined` for generated code */
    uint64_t undefined[SHADOW_REGISTERS];
    UndefinedOrigin origins[SHADOW_REGISTERS];
    uint8_t undecided; /* a bit for each pair of condition codes */
} RegisterShadows;

typedef enum UndefinedUse {
    USE_IN_BRANCH,
    USE_AS_TARGET,
    USE_IN_READ, /* these two are about the address */
    USE_IN_WRITE,
    USE_AS_SP,
    USE_AS_TABLE_INDEX, /* a read of a byte from a small table in the innermost frame */
} UndefinedUse;

/* These are hooks in the sense of engine.h. The current instruction has changed nothing yet. */
typedef struct DefinednessHooks {
    void *context;
    /* A byte is being read that nothing has written since it was made undefined. */
    UndefinedOrigin (*origin_of)(void *context, GuestAddr address);
    /* Asked as an instruction that lowers SP is translated: whether the new frame is undefined. */
    bool (*undefines_frame)(void *context, GuestAddr pc);
    /* A load has met undefined bits. True makes all that it loads defined, now and in future. */
    bool (*trusts_load)(void *context);
    /*
     * The value counts as defined from then on, so that one mistake is told once. For a table's
     * index, false leaves it undefined instead, and makes the byte that is read undefined too.
     */
    bool (*used)(void *context, UndefinedUse use, UndefinedOrigin origin);
} DefinednessHooks;

/* Everything starts defined. */
void definedness_start(const DefinednessHooks *hooks);
void definedness_end(void);

/* Every instruction needs this probe. */
void probes_track_definedness(Probes *probes);

/* Names the registers of the thread that is about to run. */
void definedness_set_thread(RegisterShadows *registers);
/* Makes the integer registers in a set defined. Not in the middle of a block. */
void registers_define(RegisterShadows *registers, uint32_t set);

void memory_define(GuestAddr start, uint64_t size);
/* Only the first GiB of a larger range is made undefined. */
void memory_undefine(GuestAddr start, uint64_t size);
/* The ranges must not overlap. */
void memory_copy_definedness(GuestAddr to, GuestAddr from, uint64_t size);
/* How many bytes from `start` on are wholly defined, up to `size`. */
uint64_t memory_defined_length(GuestAddr start, uint64_t size);
/* A set bit is undefined. `origin` is filled in if there is any. */
uint8_t memory_undefined_bits(GuestAddr address, UndefinedOrigin *origin);

/* Call now and then, between runs. Pages that have become wholly defined then cost no memory. */
void definedness_trim(void);

/* A snapshot of memory's definedness. It covers only the stacks that have been named first. */
typedef struct SavedDefinedness SavedDefinedness;
void definedness_cover_stack(GuestAddr start, uint64_t size);
SavedDefinedness *definedness_save(void);
size_t definedness_pages_to_save(void);
void definedness_restore(const SavedDefinedness *saved);
void definedness_drop_saved(SavedDefinedness *saved);
