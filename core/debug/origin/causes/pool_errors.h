/* Checks an access against its piece of a program's own pool, and words what it finds. */
#pragma once

#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/explanation.h"

/* `check` has its pointer. False, and it is left as it is, if no piece was misused. */
bool check_piece(Past *past, const SliceStep *access, AccessCheck *check);

/* The history of a piece for VIOLATION_GIVEN_BACK. */
void describe_giving_back(Explanation *explanation, const Piece *piece, const Site *later);
