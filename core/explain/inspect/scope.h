/*
 * Where names are looked up and values are read: one frame of one thread. Types and values last
 * until their scope is closed. After the first error every operation gives a harmless result, so
 * callers test `failed` only where they would act on one.
 */
#pragma once

#include "core/explain/inspect/frames.h"
#include "core/program/symbols/dwarf_entries.h"

#include <elfutils/libdw.h>

/* Remembers each file's global names. It must not outlive the machine. */
typedef struct NameIndex NameIndex;
NameIndex *name_index_create(void);
void name_index_destroy(NameIndex *index);

typedef struct Scope {
    Machine *machine;
    NameIndex *names;
    const GuestThread *thread; /* NULL once none is left; the frame then means nothing */
    Frame frame;
    const struct Entry *locals; /* an stb_ds array to use in place of the frame's; or NULL */
    bool failed;
    char error[256];
    unsigned unevaluated; /* above 0 only types matter, as in sizeof, so nothing is read */
    unsigned depth;
    void **owned;
} Scope;

/* Far above what people type and compilers produce; it bounds our own recursion. */
enum {
    DEEPEST_NESTING = 100
};

/* `frame` may be NULL for the innermost. */
Scope scope_open(Machine *machine, NameIndex *names, const GuestThread *thread, const Frame *frame);
void scope_close(Scope *scope);

void scope_fail(Scope *scope, const char *format, ...) PRINTF_LIKE(2, 3);

/* Zeroed. */
void *scope_alloc(Scope *scope, size_t size) __attribute__((returns_nonnull));
const char *scope_printf(Scope *scope, const char *format, ...) PRINTF_LIKE(2, 3);

/* Bracket a recursive step. If it is false the scope has failed, and there is nothing to leave. */
bool scope_enter(Scope *scope);
void scope_leave(Scope *scope);

static inline unsigned scope_word_size(const Scope *scope)
{
    return arch_word_size(scope->machine->target.arch);
}

/* A DWARF entry, and what its addresses are moved by in the guest. */
typedef struct Entry {
    Dwarf_Die die;
    GuestAddr bias;
} Entry;

/* The function that a frame is in, then the blocks and inlined calls within it, innermost last. */
typedef struct Blocks {
    Dwarf_Die dies[DEEPEST_NESTING];
    size_t count;
    GuestAddr bias;
} Blocks;

void blocks_of_frame(Machine *machine, const Frame *frame, Blocks *blocks);
