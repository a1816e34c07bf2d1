/* Describes an access that was out of bounds, or to an object whose lifetime had ended. */
#pragma once

#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/explanation.h"

/* "just past the end of `table` (64 bytes)". */
Phrase phrase_violation(const SliceStep *access, const AccessCheck *check);
/* "strcpy(...) in load at level.c:8, called from main at level.c:20". */
Phrase phrase_accessor(const SliceStep *access, const AccessCheck *check);

/* Adds the object's history, and what took the access out of bounds. */
void describe_violation(Explanation *explanation, const SliceStep *access,
                        const AccessCheck *check);
/* The same for a store, with the headline. `victim` says what `load` expected to read. */
void describe_bad_store(Explanation *explanation, const SliceStep *store, const SliceStep *load,
                        const char *victim, const AccessCheck *check);
