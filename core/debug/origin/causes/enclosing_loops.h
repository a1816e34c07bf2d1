/* Describes the loops that took an access to where it landed. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/*
 * Adds the test and the limit of each loop around the access, which is called `what`. It also
 * says where the address was last advanced. False if it finds no such test.
 */
bool describe_enclosing_loops(Explanation *explanation, const SliceStep *access, const char *what);

/* Names a counted loop, which may be a caller's, if the event came in its last iteration. */
bool describe_last_iteration(Explanation *explanation, const Site *event, const char *what);
