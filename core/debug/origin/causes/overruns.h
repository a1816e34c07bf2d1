/* Describes what took an access past the bounds of its object. */
#pragma once

#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/explanation.h"

void describe_overrun(Explanation *explanation, const SliceStep *access, const AccessCheck *check);

/* The outermost of the calls that handed a pointer to the function which used it. */
void describe_lending(Explanation *explanation, const Slice *pointer, const char *subject);

/* Where the program took the address of a variable that it went on to use as something larger. */
void describe_source_of_address(Explanation *explanation, const Slice *pointer);
