/* What the engine needs in order to reach guest memory without a call. */
#pragma once

#include "core/memory/memory.h"

#include <signal.h>
#include <ucontext.h>

/* The reserved range has this much inaccessible room on either side. */
enum {
    DIRECT_MARGIN = 1 << 20
};

/* False if there is no reserved range. The base is 0 where the host's lowest addresses are free. */
bool mem_direct_base(const GuestMemory *memory, uintptr_t *base);

/*
 * The host address of the page at `page`, if the guest may access it in that way and nothing
 * needs to hear of it: no code mark for a write, and no file that may have shrunk. Otherwise
 * NULL, and mem_read or mem_write does the access.
 */
uint8_t *mem_plain_page(GuestMemory *memory, GuestAddr page, Access access);

/*
 * Marks a page as translated. Until the mark is gone, a direct write to it is a host fault, and
 * any other change to its contents or mapping clears the mark and calls `code_changed` first.
 */
void mem_mark_code(GuestMemory *memory, GuestAddr page);

typedef struct MemoryListener {
    void *context;
    /* `written` tells a write from a change of mapping. */
    void (*code_changed)(void *context, GuestAddr page, bool written);
    /* Earlier answers of mem_plain_page for this range no longer hold. */
    void (*pages_changed)(void *context, GuestAddr start, GuestAddr end);
} MemoryListener;

void mem_set_listener(GuestMemory *memory, MemoryListener listener);

/*
 * Offers each host SIGSEGV and SIGBUS outside our own checked copies to `handler`, on a signal
 * stack. If it returns true, execution resumes with `context` as it left it.
 */
void host_fault_set_handler(bool (*handler)(const siginfo_t *info, ucontext_t *context));
