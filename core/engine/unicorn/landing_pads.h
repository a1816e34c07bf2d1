/*
 * Branch target identification: an indirect branch into a guarded page must reach a landing pad.
 * The branch looks ahead and sets PSTATE.BTYPE only if it will miss, and the dispatcher then raises
 * the fault at the target. So no block depends on how it was entered.
 */
#pragma once

#include "core/engine/shared/state.h"

struct DecodedInstruction;

/* Call when the mapping or the code of a page has changed. The first guarded one starts checks. */
void landing_pads_page_changed(GuestAddr page);

/* Adds the check to an instruction that has just been decoded, if it is an indirect branch. */
void landing_pads_check_branch(const struct DecodedInstruction *instruction, bool native);

/* Whether the instruction at PC refuses the branch that led there. If not, clears BTYPE. */
bool landing_pad_is_missing(Registers *regs);
