/* Buttons, circle pad and touch screen, which a program reads from a shared page. */
#pragma once

#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/kernel/sync.h"

/* Call once a frame. */
void hid_update(Horizon *h, const Controls *controls);
/* The page and the event of ir:rst, for the C stick, ZL and ZR. The caller gets a reference. */
MemoryBlock *hid_stick_block(Horizon *h);
KernelEvent *hid_stick_event(Horizon *h);

/*
 * Reading the page takes no system call. To notice the next read, hid_watch takes the page's
 * permissions away, and the fault that follows gives them back.
 */
void hid_watch(Horizon *h);
bool hid_claims_fault(Horizon *h, const Fault *fault);
/* How many watches a read has ended. */
uint64_t hid_read_count(Horizon *h);
