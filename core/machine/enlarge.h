/*
 * Under MachineOptions.enlarge_stacks_to, stacks get more room than the program gave them, so that
 * a run can show how much they need. Each function is for a spec that is about to be declared, and
 * leaves it alone if there is no such option, no known size or no free memory.
 */
#pragma once

#include "core/machine/machine.h"

/* How many bytes a stack of this size should have; 0 if it is to stay as it is. */
uint64_t machine_enlarged_size(const Machine *machine, StackKind kind, uint64_t size);

/* For a stack that begins a region, and has only a guard below it, down to `floor`. */
void machine_extend_stack(Machine *machine, StackSpec *spec, GuestAddr floor);

/* For one with neighbours, as in a heap. It gets a mapping of its own, and so another top. */
void machine_move_stack(Machine *machine, StackSpec *spec);
/* Gives that mapping back, once nothing runs on it. */
void machine_unmap_moved_stack(Machine *machine, const Stack *stack);

/*
 * A program that supplies a stack's memory may check that its locals lie there, as crash handlers
 * do, or jump back into it later, as the coroutines of QEMU and GNU Pth do. Such a stack is
 * declared where it is, and moved by this only once it overflows, so a correct program never sees
 * a move. Pointers into it are mended in the thread's registers and in the stack itself.
 *
 * Returns the thread's stack if it was moved; the thread then tries the instruction again.
 */
Stack *machine_move_overflowing_stack(Machine *machine, GuestThread *thread, const Fault *fault);
