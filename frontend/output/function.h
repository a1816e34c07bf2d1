/* One function's disassembly, with its unwind rules beside it. */
#pragma once

#include "core/program/code/listing.h"
#include "frontend/output/text.h"

void text_function(const TextOutput *out, const Listing *listing, const Function *function);
