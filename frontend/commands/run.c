/* faultline run, debug and replay: start the program, trace it, report, and end as it ended. */
#include "frontend/commands/run.h"

#include "core/base/containers.h"
#include "core/base/privilege.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/postmortem/core_file.h"
#include "core/explain/report/json.h"
#include "core/tools/recorder/recorder.h"
#include "frontend/cli/commands.h"
#include "frontend/commands/debug.h"
#include "frontend/output/streamed_file.h"
#include "frontend/process/console.h"
#include "frontend/process/descriptor.h"
#include "frontend/process/termination.h"
#include "frontend/session/binfmt.h"
#include "frontend/session/cause.h"
#include "frontend/session/children.h"
#include "frontend/session/code_cache.h"
#include "frontend/session/deliver.h"
#include "frontend/session/devices_3ds.h"
#include "frontend/session/own_files.h"
#include "frontend/session/recording.h"
#include "frontend/session/tool_outputs.h"
#include "frontend/session/tracing.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* The context of the machine's options. */
typedef struct Session {
    Settings *settings;
    Children children;
    Debugger *debugger; /* or NULL */
    Debugger *history;  /* has the run's past, whether or not it is being debugged; or NULL */
    RunExtras extras;
} Session;

/* Never taken apart, as the process ends with it and that would only cost time. */
static Run *run;

/* Ends without a report. The earlier trace and recording come back, unless the program has run. */
static int give_up(const Session *session, bool has_run, const Failure *failure)
{
    Failure trace_failure;
    own_files_enter_first_root();
    if (has_run && !tracing_end(session->settings, &trace_failure))
        (void)console_failure(&trace_failure);
    for (size_t i = 0; i < OUTPUT_COUNT && !has_run; i++)
        streamed_file_cancel(&session->settings->outputs[i]);
    return console_failure(failure);
}

static void before_fork(Machine *machine)
{
    Session *session = machine->options.context;
    tracing_flush();
    children_open_mailbox(&session->children);
}

static void in_child(Machine *machine)
{
    Session *session = machine->options.context;
    session->children.is_child = true;
    own_files_close_first_root();
    if (!session->settings->run.machine.traces || session->settings->outputs[OUTPUT_TRACE].pattern)
        console_release_pipe();
    findings_clear(machine->findings);
    tool_outputs_clear(session->settings, machine);
}

static void pass_findings_on(const Session *session, Machine *machine)
{
    if (children_send(&session->children, session->settings, machine))
        return;
    print_report(&(Report){.outcome = machine->outcome, .findings = machine->findings});
    findings_clear(machine->findings);
}

static void leave_debugger_at_exec(const Session *session)
{
    static const char parting[] = "faultline: the debugger cannot follow the program past execve\n";
    if (session->debugger && !session->children.is_child)
        console_write(parting, sizeof parting - 1);
}

/* NULL for a replay too. */
static Recorder *recorder(void)
{
    return run && recorder_is_on(run->recorder) ? run->recorder : NULL;
}

static int deliver(const Session *session, Machine *machine, Report *report)
{
    const OutputFile *outputs = session->settings->outputs;
    Failure failure;
    if (!tool_outputs_write(session->settings, machine, &failure))
        report->status = status_after_failure(report->status, &failure);
    if (outputs[OUTPUT_REPORT].pattern || outputs[OUTPUT_HTML].pattern)
        report_add_stacks(report, machine);
    if (session->extras.add_to_report)
        session->extras.add_to_report(machine, report);
    /* The debugger's console has shown it already. */
    int status = (session->settings->debug ? deliver_report_files
                                           : deliver_report)(session->settings, report);
    report_free(report);
    return status;
}

/* For an exec after which this run does not go on. */
static void end_before_exec(Machine *machine, bool is_host_program)
{
    Session *session = machine->options.context;
    Failure failure;
    leave_debugger_at_exec(session);
    own_files_enter_first_root();
    if (!recording_end(session->settings, recorder(),
                       is_host_program
                           ? "the recording ends where the program started one of the host's"
                           : "the recording ends where the program started another",
                       &failure))
        (void)console_failure(&failure);
    if (recorder() && is_host_program)
        findings_unimplemented(machine, machine->threads[0], "recording a program of the host");
    if (!tracing_end(session->settings, &failure))
        (void)console_failure(&failure);
    if (session->children.is_child) {
        pass_findings_on(session, machine);
    } else {
        children_collect(&session->children, session->settings, machine);
        Report report = report_of_run(machine);
        report.extra = json_pack(
            "{s:b}", is_host_program ? "replaced_by_host_program" : "replaced_by_arm_program",
            true);
        (void)deliver(session, machine, &report);
    }
    own_files_leave_first_root();
}

static void before_host_exec(Machine *machine)
{
    end_before_exec(machine, true);
}

static int exec_guest(Machine *machine, const GuestCommand *command)
{
    Session *session = machine->options.context;
    code_cache_close();
    if (binfmt_is_interpreter() &&
        !binfmt_shares_outputs(session->settings, command, session->children.is_child)) {
        end_before_exec(machine, false);
        return -binfmt_exec(command, -1);
    }
    leave_debugger_at_exec(session);
    if (recorder()) {
        session->children.recording_error = recorder_before_exec(recorder());
        session->children.streams = host_streams_for_exec(run->host);
    }
    before_fork(machine);
    pass_findings_on(session, machine);
    return children_exec(&session->children, session->settings, command);
}

static void before_root_change(Machine *machine)
{
    Session *session = machine->options.context;
    own_files_before_root_change(session->children.is_child ? NULL : session->settings, machine);
}

static const ProcessHooks process_hooks = {
    .before_fork = before_fork,
    .in_child = in_child,
    .exec_guest = exec_guest,
    .before_host_exec = before_host_exec,
    .before_root_change = before_root_change,
};

static void write_core(FILE *stream, const void *context)
{
    Machine *machine = (Machine *)context;
    Finding *const *list = findings_list(machine->findings);
    core_file_write(stream, machine, list ? arrlast(list)->thread : 0);
}

static int finish(Session *session, Machine *machine)
{
    ensure_free_descriptor();
    if (session->history && !has_raised_rights())
        cause_find(session->history);
    own_files_enter_first_root();
    Failure trace_failure, recording_failure;
    bool traced = tracing_end(session->settings, &trace_failure);
    bool recorded = recording_end(session->settings, recorder(), "", &recording_failure);
    Report report = report_of_run(machine);
    if (session->children.is_child) {
        /* Its findings are the first process's to judge, so its parent sees what it would have. */
        pass_findings_on(session, machine);
        return report_status(machine->outcome, machine->findings);
    }
    if (machine->outcome.kind == OUTCOME_RUNNING)
        report.extra = json_pack("{s:b}", "left_in_debugger", true);
    Failure failure;
    const OutputFile *core = &session->settings->outputs[OUTPUT_CORE];
    if (core->pattern && machine->outcome.kind == OUTCOME_CRASH &&
        !output_replace(core, write_core, machine, &failure))
        (void)console_failure(&failure);
    children_collect(&session->children, session->settings, machine);
    report.status = report_status(machine->outcome, machine->findings);
    if (!traced)
        report.status = status_after_failure(report.status, &trace_failure);
    if (!recorded)
        report.status = status_after_failure(report.status, &recording_failure);
    if (!devices_3ds_finish(&report, &failure))
        report.status = status_after_failure(report.status, &failure);
    return deliver(session, machine, &report);
}

/* As the program would have on hardware, but without a core dump of the emulator. */
static void die_of(int signal_number)
{
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    (void)prctl(PR_SET_DUMPABLE, 0); /* a handler that cores are piped to ignores the limit */
    (void)signal(signal_number, SIG_DFL);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    (void)raise(signal_number);
}

static void stop_run(void *scheduler, int signal_number)
{
    scheduler_terminate(scheduler, signal_number);
}

static void on_full_output(void)
{
    if (run)
        stop_run(run->scheduler, 0);
}

static void warn_if_schedule_was_left(void)
{
    static const char warning[] = "faultline: the run did not follow --schedule throughout; a "
                                  "schedule fits one build, with the same arguments and input\n";
    if (scheduler_left_schedule(run->scheduler))
        console_write(warning, sizeof warning - 1);
}

int run_program(Settings *settings, const RunExtras *extras)
{
    static Session session;
    Failure failure;
    session.settings = settings;
    session.extras = *extras;
    settings->run.process_hooks = &process_hooks;
    settings->run.machine.before_diagnosis = ensure_free_descriptor;
    settings->run.machine.context = &session;
    tracing_prepare(settings);
    if (settings->exec_state.given && !children_take_over(&session.children, settings, &failure))
        return console_failure(&failure);
    if (debug_is_wanted(settings) && settings->outputs[OUTPUT_RECORDING].pattern) {
        fail(&failure, STATUS_OWN_FAILURE,
             "record the run first, then use `faultline replay --gdb`");
        return console_failure(&failure);
    }
    settings->run.machine.is_child = session.children.is_child;
    if (session.children.is_child)
        tracing_in_child();
    if (extras->before_start && !session.children.is_child)
        extras->before_start(settings);
    if (!debug_is_wanted(settings))
        prepare_for_report(settings);
    devices_3ds_connect(settings);
    streamed_file_set_limit(settings->max_file_size, on_full_output);
    recording_prepare(settings, session.children.recording_error);
    run = run_start(&settings->run, &failure);
    if (!run || !recording_begin(settings, &failure) || !tracing_begin(settings, &failure) ||
        !devices_3ds_start(run->machine, &failure))
        return give_up(&session, settings->exec_state.given, &failure);

    Machine *machine = run->machine;
    if (settings->exec_state.given && recorder())
        host_inherit_streams(run->host, &session.children.streams);
    bool has_signals = machine->target.platform->has_signals;
    if (has_signals)
        keep_spare_descriptor();
    else /* a Linux guest gets the signals itself */
        termination_catch(stop_run, run->scheduler);
    if (debug_is_wanted(settings)) {
        session.debugger = debugger_for_live(machine, run_live_system(run));
        if (!debug_session(settings, session.debugger, &failure))
            return give_up(&session, machine->instructions > 0, &failure);
        if (!session.children.is_child) {
            session.history = session.debugger;
            return finish(&session, machine);
        }
    } else {
        code_cache_open(settings);
        session.history = debugger_in_background(machine, run_live_system(run));
        while (machine->outcome.kind == OUTCOME_RUNNING)
            debugger_run_on(session.history);
        ensure_free_descriptor();
        code_cache_close();
        warn_if_schedule_was_left();
    }

    int status = finish(&session, machine);
    Outcome outcome = machine->outcome;
    if (outcome.code && status == STATUS_SIGNAL_BASE + outcome.code &&
        (outcome.kind == OUTCOME_LIMIT || (outcome.kind == OUTCOME_CRASH && has_signals)))
        die_of(outcome.code);
    return status;
}

int command_run(Settings *settings)
{
    return run_program(settings, &(RunExtras){0});
}

int command_debug(Settings *settings)
{
    settings->debug = true;
    return command_run(settings);
}

static void repeat_output(void *context, OutputStream stream, const void *data, size_t size)
{
    (void)context;
    tracing_flush();
    if (stream == STREAM_MESSAGE)
        console_guest_text(data, size);
    else if (stream == STREAM_STDOUT)
        console_output(data, size);
    else
        console_write(data, size);
}

static void stop_replay(void *replay, int signal_number)
{
    (void)signal_number;
    replay_pause(replay);
}

static void follow_exec(Session *session, Replay *replay)
{
    before_fork(replay_machine(replay));
    pass_findings_on(session, replay_machine(replay));
    tracing_forget_machine();
    replay_next_program(replay);
}

int command_replay(Settings *settings)
{
    static Session session;
    static Replay *replay;
    Failure failure;
    session.settings = settings;
    settings->run.machine.context = &session;
    tracing_prepare(settings);
    if (!debug_is_wanted(settings))
        prepare_for_report(settings);
    streamed_file_set_limit(settings->max_file_size, NULL);
    replay = replay_open(settings->operands[0], platforms, &settings->run.machine, repeat_output,
                         &failure);
    if (!replay || !tracing_begin(settings, &failure))
        return console_failure(&failure);
    if (debug_is_wanted(settings)) {
        static const char skipping[] = "faultline: history starts at the run's last execve\n";
        if (replay_skip_to_last_program(replay))
            console_write(skipping, sizeof skipping - 1);
        session.debugger = debugger_for_replay(replay);
        if (!debug_session(settings, session.debugger, &failure))
            return give_up(&session, replay_machine(replay)->instructions > 0, &failure);
        if (replay_state(replay) != REPLAY_FAILED)
            return finish(&session, replay_machine(replay));
    }
    termination_catch(stop_replay, replay);
    while (replay_state(replay) == REPLAY_GOING && !termination_signal()) {
        replay_run(replay, (RunUntil){.instructions = UINT64_MAX});
        if (replay_state(replay) == REPLAY_REPLACED)
            follow_exec(&session, replay);
    }

    Machine *machine = replay_machine(replay);
    if (replay_state(replay) == REPLAY_FAILED) {
        fail(&failure, STATUS_OWN_FAILURE, "%s: %s", settings->operands[0], replay_problem(replay));
        return give_up(&session, true, &failure);
    }
    const int stopped_by = replay_state(replay) == REPLAY_GOING ? termination_signal() : 0;
    if (stopped_by || replay_state(replay) == REPLAY_EXHAUSTED) {
        const GuestThread *thread = replay_current(replay);
        Finding *finding = thread ? diagnose_here(machine, thread, FINDING_LIMIT, "%s", "")
                                  : finding_create(FINDING_LIMIT);
        if (stopped_by)
            finding_message(finding, "the replay was stopped by SIG%s", sigabbrev_np(stopped_by));
        else
            finding_message(finding, "%s", replay_problem(replay));
        findings_add(machine, finding);
        machine->outcome.kind = OUTCOME_LIMIT;
        machine->outcome.code = stopped_by;
    }
    const int status = finish(&session, machine);
    if (stopped_by)
        die_of(stopped_by);
    return status;
}
