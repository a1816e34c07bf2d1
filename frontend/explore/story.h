/* Tells what happened in a run, turn by turn: where each thread stopped, and what it had done. */
#pragma once

#include "core/tools/sharing/sharing.h"
#include "frontend/output/text.h"
#include "hle/run/run.h"

#include <jansson.h>

typedef struct Story Story;

/* Listens to a run that has not started, and that has the sharing tool. */
Story *story_create(Run *run, Sharing *sharing);

/* These are for when it has ended. */
void story_print(const Story *story, const TextOutput *out);
json_t *story_to_json(const Story *story);
