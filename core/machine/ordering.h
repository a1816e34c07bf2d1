/* How a guest system tells the tools that the kernel has ordered one thread after another. */
#pragma once

#include "core/machine/machine.h"

/*
 * What a thread did before it released an object comes before what another does after acquiring it.
 * An object is named by its address in the host, and a word by its address in the guest.
 */
typedef enum Ordering {
    ORDER_NEW_OBJECT, /* nothing has been released to it; there is no thread */
    ORDER_RELEASE,
    ORDER_ACQUIRE,
    ORDER_LOCK, /* an acquire that makes the thread the object's holder */
    ORDER_UNLOCK,
    ORDER_RELEASE_WORD, /* from now on, merely reading the word acquires it */
    ORDER_ACQUIRE_WORD,
} Ordering;

/* What a system call does that can race with another thread. */
typedef enum SystemUse {
    USE_READS_BYTES,
    USE_WRITES_BYTES,
    USE_DESCRIPTORS,
    USE_CLOSES_DESCRIPTORS,
} SystemUse;

/* Test this before spending time on finding the object. */
bool machine_follows_ordering(const Machine *machine);
void machine_note_order(Machine *machine, GuestThread *thread, Ordering ordering, uint64_t object);
/* `first` is an address or a descriptor. It takes its place among the thread's orderings. */
void machine_note_system_use(Machine *machine, GuestThread *thread, SystemUse use, uint64_t first,
                             uint64_t count);
