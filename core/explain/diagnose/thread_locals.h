/* Thread-local variables: where the linker expects them, and whether they are there. */
#pragma once

#include "core/arch/instruction.h"
#include "core/explain/diagnose/phrase.h"

/* The ELF thread pointer: a register, or a word of the thread's block. 0 if there is none yet. */
GuestAddr thread_pointer(Machine *machine, const GuestThread *thread);

/* Whether the instruction reads the thread register in order to get that pointer. */
bool reads_thread_pointer(Machine *machine, const Instruction *instruction);

/* Whether `pc` is in the page of helper routines that a 32-bit kernel gives every program. */
bool is_kernel_helper(const Machine *machine, GuestAddr pc);
/*
 * Whether it is in a function that only fetches the pointer for its caller: __aeabi_read_tp, say.
 */
bool is_tls_helper(Machine *machine, GuestAddr pc);

/* The distance from the thread pointer to the first variable of a program's block. */
uint64_t tls_block_offset(Arch arch, const TlsLayout *layout);

/* Whether the program's layout is one that a runtime can get wrong. It reads no symbols. */
bool tls_layout_is_at_risk(Machine *machine);

/* Whether the thread has a block already, and nothing is wrong with it. */
bool tls_layout_is_sound(Machine *machine, const GuestThread *thread);

/*
 * Adds a `tls-layout` finding if the thread's block is not as the linker laid it out. Call it once
 * for a thread: as it first reads its thread pointer, or at its end if it never `read` it.
 * `block_end` is the end of the heap block that holds the thread's, or 0.
 */
void tls_layout_check(Machine *machine, const GuestThread *thread, bool read, GuestAddr block_end);

/* Adds one for a thread that has written past the heap block for a new thread, in preparing it. */
void tls_layout_report_overrun(Machine *machine, const GuestThread *creator, AddressRange block,
                               GuestAddr last_changed);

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
