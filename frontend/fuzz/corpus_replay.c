/* Runs the corpus under the tools that add up what it reaches. */
#include "frontend/fuzz/corpus_replay.h"

#include "core/base/containers.h"
#include "core/explain/report/report.h"
#include "core/tools/stack_bound/stack_bound.h"
#include "frontend/fuzz/target.h"
#include "frontend/session/tool_outputs.h"

static bool writes_file(const Settings *settings, const ToolType *type)
{
    for (size_t kind = 0; kind < OUTPUT_COUNT; kind++) {
        if (settings->output_tools[kind] == type)
            return true;
    }
    return false;
}

void corpus_replay_reserve_tools(Settings *settings)
{
    MachineOptions *machine = &settings->run.machine;
    size_t kept = 0;
    for (size_t i = 0; i < machine->tool_count; i++) {
        if (!writes_file(settings, machine->tools[i].type))
            machine->tools[kept++] = machine->tools[i];
    }
    machine->tool_count = kept;
}

/* Without its part in snapshots, a tool keeps its counts through each reset. */
static void add_accumulating_tools(Settings *settings, ToolType types[OUTPUT_COUNT])
{
    for (size_t kind = 0; kind < OUTPUT_COUNT; kind++) {
        if (!settings->output_tools[kind])
            continue;
        types[kind] = *settings->output_tools[kind];
        types[kind].events.save = NULL;
        types[kind].events.restore = NULL;
        types[kind].events.drop_saved = NULL;
        settings->output_tools[kind] = &types[kind];
        machine_options_add_tool(&settings->run.machine, &types[kind], NULL);
    }
}

/* The corpus must not hide that there was nothing to count. */
static void take_notes(CorpusReplay *replay, const Machine *machine)
{
    Finding *const *findings = findings_list(machine->findings);
    for (size_t i = 0; i < arrlenu(findings); i++) {
        if (findings[i]->kind == FINDING_UNIMPLEMENTED && !findings[i]->thread)
            replay->warning = phrase("%s", findings[i]->message);
    }
}

void corpus_replay_run(Summary *summary, const Folder *folder, Bytes first_input)
{
    CorpusReplay *replay = &summary->replay;
    Settings settings = *summary->settings;
    ToolType types[OUTPUT_COUNT];
    FuzzTarget target;
    add_accumulating_tools(&settings, types);
    machine_options_add_tool(&settings.run.machine, &stack_bound_tool, NULL);
    if (!target_start(&target, &settings, first_input.data, first_input.size, &replay->failure)) {
        target_stop(&target);
        return;
    }
    target.finishes = true;
    uint8_t **inputs = folder_load_kept(folder);
    for (size_t i = 0; i < arrlenu(inputs); i++)
        target_run(&target, inputs[i], min_u64(arrlenu(inputs[i]), settings.fuzz.max_length));
    free_inputs(inputs);

    Machine *machine = target.run->machine;
    Report report = {0};
    take_notes(replay, machine);
    machine_add_to_report(machine, &report);
    replay->bounds = report.bounds;
    (void)tool_outputs_write(&settings, machine, &replay->failure);
    target_stop(&target);
}
