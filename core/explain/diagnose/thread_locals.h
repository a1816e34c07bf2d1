/* Thread-local variables: where the linker expects them, and whether they are there. */
#pragma once

#include "core/explain/diagnose/phrase.h"

/* The ELF thread pointer: a register on Linux, a word of the thread's block on 3DS. Or 0. */
GuestAddr thread_pointer(Machine *machine, const GuestThread *thread);

/* Whether the instruction at `pc`, which reads the thread register, is after that pointer. */
bool reads_thread_pointer(Machine *machine, GuestAddr pc);

/* The distance from the thread pointer to the first variable of a program's block. */
uint64_t tls_block_offset(Arch arch, const TlsLayout *layout);

/* Whether the program's layout is one that a runtime can get wrong. Reads no symbols on Linux. */
bool tls_layout_is_at_risk(Machine *machine);

/* Whether the thread has a block already, and nothing is wrong with it. */
bool tls_layout_is_sound(Machine *machine, const GuestThread *thread);

/*
 * Adds a `tls-layout` finding if the thread's block is not as the linker laid it out. Call it once
 * for a thread: as it first reads its thread pointer, or at its end if it never `read` it.
 */
void tls_layout_check(Machine *machine, const GuestThread *thread, bool read);

/* The variables of the program and of the libraries loaded so far, which follow it in turn. */
typedef struct ThreadLocals ThreadLocals;
ThreadLocals *thread_locals_create(Machine *machine);
void thread_locals_destroy(ThreadLocals *locals);

/* False once another file has been mapped. */
bool thread_locals_are_current(const ThreadLocals *locals);

/* They lie within [start, end) bytes of the thread pointer. */
uint64_t thread_locals_start(const ThreadLocals *locals);
uint64_t thread_locals_end(const ThreadLocals *locals);

/* "counter", "buffer + 12", or without symbols "thread pointer + 20". */
Phrase thread_locals_name(const ThreadLocals *locals, uint64_t offset);
