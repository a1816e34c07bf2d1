/*
 * Passes findings from a guest's child processes to the first one, and carries a run over execve.
 */
#include "frontend/session/children.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/explain/diagnose/phrase.h"
#include "core/explain/report/json.h"
#include "frontend/cli/commands.h"
#include "frontend/output/inputs.h"
#include "frontend/output/streamed_file.h"
#include "frontend/process/console.h"
#include "frontend/process/descriptor.h"
#include "frontend/session/binfmt.h"
#include "frontend/session/own_files.h"
#include "frontend/session/tool_outputs.h"

#include <argz.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAILBOX_LIMIT = 1 << 30
};

/* What outlives an exec. Strings follow: each output's path, the state, then the environment. */
typedef struct ExecState {
    Children children;
    int console;
    int outputs[OUTPUT_COUNT]; /* -1 where none is open */
    StreamState streams[OUTPUT_COUNT];
    int inputs_log, first_root; /* or -1 */
} ExecState;

void children_open_mailbox(Children *children)
{
    if (children->has_mailbox)
        return;
    int fd = memfd_create("faultline-findings", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return; /* each process then prints its own */
    (void)fcntl(fd, F_SETFL, O_APPEND);
    children->mailbox = host_hide_descriptor(fd);
    children->has_mailbox = true;
}

static size_t size_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
}

/* With a terminator after it; NULL if it cannot be read. */
static char *read_whole(int fd, size_t *size)
{
    *size = size_of(fd);
    char *data = alloc_zeroed(*size + 1, 1);
    if (pread(fd, data, *size, 0) == (ssize_t)*size)
        return data;
    free(data);
    return NULL;
}

/* In one write, with its terminator, so that messages never mix. It frees the text. */
static bool send_message(const Children *children, char *text)
{
    bool sent = text && children->has_mailbox && size_of(children->mailbox) <= MAILBOX_LIMIT &&
                write_whole(children->mailbox, text, strlen(text) + 1) == 0;
    free(text);
    return sent;
}

static void send_tool_outputs(const Children *children, const Settings *settings, Machine *machine)
{
    for (OutputKind kind = OUTPUT_FIRST_TOOL; kind < OUTPUT_COUNT; kind++) {
        char *text = tool_output_message(settings, machine, kind);
        if (text && !send_message(children, text))
            findings_unimplemented(machine, NULL,
                                   "adding to %s after the first process has ended, or past 1 GiB",
                                   settings->outputs[kind].pattern);
    }
    tool_outputs_clear(settings, machine);
}

bool children_send(const Children *children, const Settings *settings, Machine *machine)
{
    send_tool_outputs(children, settings, machine);
    Finding *const *list = findings_list(machine->findings);
    if (!arrlenu(list))
        return true;
    json_t *findings = json_array();
    for (size_t i = 0; i < arrlenu(list); i++)
        json_array_append_new(findings, finding_to_json(list[i]));
    json_t *message =
        json_pack("{s:i, s:o, s:o}", "process", children->is_child ? (int)getpid() : 0, "program",
                  json_printable(basename(machine->target.program)), "findings", findings);
    bool sent = send_message(children, json_dumps(message, JSON_COMPACT));
    json_decref(message);
    if (sent)
        findings_clear(machine->findings);
    return sent;
}

static void read_findings(Machine *machine, const char *text)
{
    json_t *message = json_loads(text, 0, NULL);
    int process = 0;
    const char *program = NULL;
    json_t *findings = NULL;
    (void)json_unpack(message, "{s:i, s:s, s:o}", "process", &process, "program", &program,
                      "findings", &findings);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        Finding *finding = finding_from_json(json_array_get(findings, i));
        if (!finding)
            continue;
        if (process) {
            finding->process = (uint32_t)process;
            finding->severity = min_u64(finding->severity, SEVERITY_WARNING);
            finding_message(finding, "in a child process (%s): %s", program, finding->message);
        }
        findings_add(machine, finding);
    }
    json_decref(message);
}

void children_collect(Children *children, const Settings *settings, Machine *machine)
{
    if (!children->has_mailbox)
        return;
    (void)fcntl(children->mailbox, F_ADD_SEALS, F_SEAL_WRITE);
    size_t size = 0;
    char *messages = read_whole(children->mailbox, &size);
    host_close_hidden(children->mailbox);
    children->has_mailbox = false;
    for (char *message = NULL; messages && (message = argz_next(messages, size, message));)
        if (!tool_output_merge(settings, machine, message))
            read_findings(machine, message);
    free(messages);
}

static void set_close_on_exec(const ExecState *exec_state, bool closing)
{
    int flags = closing ? FD_CLOEXEC : 0;
    if (exec_state->console != STDERR_FILENO)
        (void)fcntl(exec_state->console, F_SETFD, flags);
    (void)fcntl(exec_state->inputs_log, F_SETFD, flags);
    (void)fcntl(exec_state->first_root, F_SETFD, flags);
    if (exec_state->children.has_mailbox)
        (void)fcntl(exec_state->children.mailbox, F_SETFD, flags);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        (void)fcntl(exec_state->outputs[i], F_SETFD, flags);
}

/* Returns 0 or an errno. */
static int write_exec_state(int fd, const ExecState *exec_state, const Settings *settings,
                            const GuestCommand *command)
{
    char *strings = NULL;
    size_t size = 0;
    int error = 0;
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        error |=
            argz_add(&strings, &size, settings->outputs[i].path ? settings->outputs[i].path : "");
    error |= argz_add(&strings, &size, command->state ? command->state : "");
    for (char *const *variable = command->environment; *variable; variable++)
        error |= argz_add(&strings, &size, *variable);
    error = error ? error : write_whole(fd, exec_state, sizeof *exec_state);
    error = error ? error : write_whole(fd, strings, size);
    free(strings);
    return error;
}

static int exec_self(int exec_state_fd, const Settings *settings, const GuestCommand *command)
{
    Phrase exec_state_option = phrase("--exec-state=%d", exec_state_fd);
    const char **argv = NULL;
    arrput(argv, "faultline");
    arrput(argv, settings->command->name);
    arrput(argv, exec_state_option.text);
    for (size_t i = 0; i < arrlenu(settings->given); i++)
        arrput(argv, settings->given[i]);
    arrput(argv, "-0");
    arrput(argv, command->argv[0] ? command->argv[0] : "");
    arrput(argv, "--");
    arrput(argv, command->program);
    for (size_t i = 0; command->argv[i]; i++)
        arrput(argv, command->argv[i + 1]);
    arrput(argv, NULL);
    const int error = own_files_exec(argv, environ);
    arrfree(argv);
    return error;
}

int children_exec(const Children *children, const Settings *settings, const GuestCommand *command)
{
    ExecState exec_state = {.children = *children,
                            .console = console_descriptor(),
                            .inputs_log = inputs_log(),
                            .first_root = own_files_first_root()};
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        exec_state.outputs[i] = settings->outputs[i].is_open ? settings->outputs[i].fd : -1;
        exec_state.streams[i] = settings->outputs[i].stream;
    }
    int fd = memfd_create("faultline-exec-state", 0);
    if (fd < 0)
        return -errno;
    int error = write_exec_state(fd, &exec_state, settings, command);
    if (!error) {
        set_close_on_exec(&exec_state, false);
        error =
            binfmt_is_interpreter() ? binfmt_exec(command, fd) : exec_self(fd, settings, command);
        set_close_on_exec(&exec_state, true);
    }
    close(fd);
    return -error;
}

static int hide_again(int fd)
{
    return fd < 0 ? fd : host_hide_descriptor(fd);
}

bool children_take_over(Children *children, Settings *settings, Failure *failure)
{
    static char *data; /* the settings point into it */
    int fd = (int)settings->exec_state.value;
    size_t size = 0;
    data = read_whole(fd, &size);
    close(fd);
    ExecState exec_state;
    if (!data || size <= sizeof exec_state ||
        argz_count(data + sizeof exec_state, size - sizeof exec_state) <= OUTPUT_COUNT)
        return fail(failure, STATUS_OWN_FAILURE, "--exec-state is for faultline's own use");
    memcpy(&exec_state, data, sizeof exec_state);
    char *strings = data + sizeof exec_state;
    size -= sizeof exec_state;

    console_adopt(exec_state.console == STDERR_FILENO ? STDERR_FILENO
                                                      : hide_again(exec_state.console));
    own_files_adopt_first_root(hide_again(exec_state.first_root));
    *children = exec_state.children;
    if (children->has_mailbox)
        children->mailbox = hide_again(children->mailbox);
    char *next = strings;
    for (size_t i = 0; i < OUTPUT_COUNT; i++, next = argz_next(strings, size, next)) {
        settings->outputs[i].path = next;
        settings->outputs[i].fd = hide_again(exec_state.outputs[i]);
        settings->outputs[i].is_open = exec_state.outputs[i] >= 0;
        settings->outputs[i].stream = exec_state.streams[i];
    }
    if (exec_state.inputs_log >= 0) {
        inputs_start(exec_state.inputs_log);
        streamed_files_watch_opens(settings->outputs, OUTPUT_COUNT);
    }
    settings->run.inherited_state = next;
    arrfree(settings->environment);
    while ((next = argz_next(strings, size, next)))
        arrput(settings->environment, next);
    arrput(settings->environment, NULL);
    settings->run.linux_options.environment = settings->environment;
    return true;
}
