/* A profile as folded stacks, "main;parse;next_token 1234", for flamegraph.pl and speedscope. */
#pragma once

#include "core/explain/report/call_tree.h"

#include <stdio.h>

void folded_write(FILE *stream, const CallNode *tree);
