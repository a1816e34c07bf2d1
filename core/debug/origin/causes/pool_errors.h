/* Checks an access against its piece of a program's own pool, and words what it finds. */
#pragma once

#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/explanation.h"

/* `check` has its pointer. False, and it is left as it is, if no piece was misused. */
bool check_piece(Past *past, const SliceStep *access, AccessCheck *check);

/*
 * For a copy whose bytes `load` has read: whether it ran on from one piece into a later one, both
 * cut in line from the same cursor. `check` has the store's pointer.
 */
bool check_cut(Past *past, const SliceStep *store, const SliceStep *load, AccessCheck *check);

/* The history of a piece for VIOLATION_GIVEN_BACK. */
void describe_giving_back(Explanation *explanation, const Piece *piece, const Site *later);
