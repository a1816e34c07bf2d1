/* The checks cannot go back to a checkpoint from before they began, so they run in another copy. */
#include "core/debug/origin/history/checked_replay.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/time_limit.h"
#include "core/debug/workers.h"
#include "core/machine/findings/findings.h"
#include "core/tools/heap/heap.h"
#include "core/tools/uninit/uninit.h"

#include <jansson.h>

enum {
    MOST_ERRORS = 16,
    STRIDE = 1 << 20, /* instructions between looks at how many there are */
    MOST_SECONDS = 1,
    MOST_SECONDS_IF_LONG = 4,
};

static char *replay_with_checks(void *context)
{
    static const ToolType *const checks[] = {&heap_tool, &uninit_tool};
    Past *past = context;
    Machine *machine = past->machine;
    past->debugger->is_worker = true;
    time_limit_start(past->debugger, past_is_short(past) ? MOST_SECONDS : MOST_SECONDS_IF_LONG);
    if (!past_go_directly(past, past_first(past)))
        return NULL;
    /* Blocks must stay where the run had them. */
    if (!machine_tool(machine, &heap_tool))
        machine->tool_changes = CHANGES_NEVER;
    for (size_t i = 0; i < (past_is_short(past) ? COUNT_OF(checks) : 1); i++) {
        if (!machine_tool(machine, checks[i]))
            machine_attach(machine, checks[i], NULL);
    }
    /* At the very end, the run's own findings would take the place of the replay's. */
    const uint64_t end = past->end - 1;
    while (machine->instructions < end && arrlenu(findings_list(machine->findings)) < MOST_ERRORS &&
           past_run_on(past, min_u64(machine->instructions + STRIDE, end)))
        continue;

    json_t *errors = json_array();
    Finding *const *list = findings_list(machine->findings);
    for (size_t i = 0; i < min_u64(arrlenu(list), MOST_ERRORS); i++) {
        if (list[i]->has_address)
            json_array_append_new(
                errors, json_pack("[iIII]", list[i]->kind, (json_int_t)list[i]->instructions,
                                  (json_int_t)list[i]->count, (json_int_t)list[i]->address));
    }
    return json_dumps(errors, JSON_COMPACT);
}

void checked_replay_prepare(Past *past)
{
    if (past_is_short(past) && workers_most() > 1)
        past->checked_replay = worker_begin(replay_with_checks, past);
}

MemoryError *checked_replay_errors(Past *past, bool is_last_resort)
{
    if (!(past_is_short(past) || (is_last_resort && !past_first(past))) ||
        past->debugger->is_out_of_time)
        return NULL;
    past->debugger->interrupted = false;
    const Worker worker =
        past->checked_replay.pid ? past->checked_replay : worker_begin(replay_with_checks, past);
    past->checked_replay = (Worker){0};
    char *text = worker_finish(worker, &past->debugger->interrupted, NULL);
    json_t *list = text ? json_loads(text, 0, NULL) : NULL;
    MemoryError *errors = NULL;
    int kind;
    json_int_t moment, count, address;
    for (size_t i = 0;
         json_unpack(json_array_get(list, i), "[iIII]", &kind, &moment, &count, &address) == 0; i++)
        arrput(errors,
               ((MemoryError){kind, (uint64_t)moment, (uint64_t)count, (GuestAddr)address}));
    json_decref(list);
    free(text);
    return errors;
}
