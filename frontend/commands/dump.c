/* faultline dump: explain a crash that happened on a console. */
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/postmortem/luma_dump.h"
#include "frontend/cli/commands.h"
#include "frontend/process/console.h"
#include "frontend/session/deliver.h"

static int explain(const Settings *settings, const LumaDump *dump, Machine *machine)
{
    findings_add(machine, luma_dump_explain(dump, machine));
    Report report = report_of_run(machine);
    report.status = 0;
    return deliver_report(settings, &report);
}

int command_dump(Settings *settings)
{
    LumaDump dump;
    Failure failure;
    if (!luma_dump_read(settings->operands[0], &dump, &failure))
        return console_failure(&failure);

    if (settings->operand_count == 1) {
        Target target = {.platform = &horizon_platform,
                         .arch = ARCH_ARM,
                         .cpu = cpu_model_named("3ds"),
                         .cpu_reason = "the dump is from a 3DS",
                         .program = settings->operands[0]};
        Machine *machine = machine_create(&target, &settings->run.machine);
        int status = explain(settings, &dump, machine);
        machine_destroy(machine);
        return status;
    }

    /* Loaded as for a run, for its code and symbols. Nothing of it is executed. */
    settings->run.program = settings->operands[1];
    settings->run.arguments = settings->operands + 2;
    settings->run.system = horizon_platform.name;
    Run *run = run_start(&settings->run, &failure);
    if (!run)
        return console_failure(&failure);
    int status = explain(settings, &dump, run->machine);
    run_destroy(run);
    return status;
}
