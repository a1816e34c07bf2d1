/* What the engine needs in order to reach guest memory without a call. */
#pragma once

#include "core/memory/memory.h"

#include <signal.h>
#include <ucontext.h>

/*
 * The address space is cut into segments, each of which lies in one reserved range of the host's. A
 * guest with 40 address bits or fewer has only the first.
 */
#define SEGMENT_SIZE (1ULL << SEGMENT_BITS)
enum {
    SEGMENT_BITS = 40
};

/*
 * A segment has this much room on either side, which holds nothing but the guest's next segments.
 */
#define DIRECT_MARGIN (1ULL << 20)
#define DIRECT_MARGIN_AARCH64 (1ULL << 37) /* a scaled 32-bit index cannot pass it */

/*
 * What to add to an address, or to any other in its segment, to get the host's. False if the
 * segment has no place yet; after that the answer never changes. The first segment has a place
 * unless there is no direct access at all, and its offset is 0 where the host's lowest addresses
 * are free.
 */
bool mem_direct_offset(const GuestMemory *memory, GuestAddr address, uintptr_t *offset);

/*
 * The addresses that have all of these bits share one offset. Where such an address also has a bit
 * that the guest lacks, adding the offset gives nothing that the host maps. 0 if there is no
 * window.
 */
GuestAddr mem_upper_window(const GuestMemory *memory);

/*
 * The host address of the page at `page`, if the guest may access it in that way and nothing
 * needs to hear of it: no code flag for a write. Otherwise NULL, and mem_read or mem_write does
 * the access. If the page's file shrinks, using the address is a host fault.
 */
uint8_t *mem_plain_page(GuestMemory *memory, GuestAddr page, Access access);

/*
 * Marks a page as translated. Until the flag is gone, a direct write to it is a host fault, and
 * any other change to its contents or mapping clears the flag and calls `code_changed` first.
 */
void mem_mark_code(GuestMemory *memory, GuestAddr page);

/*
 * For a direct access that has faulted at this host address. True if it did so only because the
 * page had to be saved for a snapshot or put back from one. That is now done, so it can be
 * repeated.
 */
bool mem_resolve_fault(GuestMemory *memory, uintptr_t host_address, bool is_write);

typedef struct PageListener {
    void *context;
    /* `written` tells a write from a change of mapping. */
    void (*code_changed)(void *context, GuestAddr page, bool written);
    /* Earlier answers of mem_plain_page for this range no longer hold. */
    void (*pages_changed)(void *context, GuestAddr start, GuestAddr end);
} PageListener;

void mem_set_listener(GuestMemory *memory, PageListener listener);

/* Sets up our handlers, and the signal stack that every SA_ONSTACK handler runs on. Idempotent. */
void host_fault_install(void);

/*
 * Offers each host SIGSEGV and SIGBUS outside our own checked copies to `handler`, on a signal
 * stack. If it returns true, execution resumes with `context` as it left it.
 */
void host_fault_set_handler(bool (*handler)(const siginfo_t *info, ucontext_t *context));

/*
 * A SIGSEGV or SIGBUS that a process sent is no fault. It goes to `handler`, in signal context,
 * or without one has the effect that it had before.
 */
void host_fault_set_sent_handler(void (*handler)(const siginfo_t *info));
