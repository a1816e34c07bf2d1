/* Tells what happened in a run, as a list of intervals: where each thread stopped, and what it had
 * done. */
#pragma once

#include "core/tools/sharing/sharing.h"
#include "frontend/output/text.h"
#include "hle/run/run.h"

#include <jansson.h>

typedef struct Interleaving Interleaving;

/* Listens to a run that has not started, and that has the sharing tool. */
Interleaving *interleaving_create(Run *run, Sharing *sharing);

/* These are for when it has ended. */
void interleaving_print(const Interleaving *interleaving, const TextOutput *out);
json_t *interleaving_to_json(const Interleaving *interleaving);
