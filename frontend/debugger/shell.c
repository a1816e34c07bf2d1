/* Finds and runs a command, and holds the helpers that all commands use. */
#include "frontend/debugger/commands.h"

#include "core/base/containers.h"
#include "core/base/path.h"
#include "core/debug/origin/origin.h"
#include "core/explain/inspect/expression.h"
#include "frontend/cli/suggest.h"
#include "frontend/debugger/interrupts.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

void shell_init(Shell *shell, Debugger *debugger)
{
    *shell = (Shell){
        .debugger = debugger,
        .machine = debugger_machine(debugger),
        .names = debugger_names(debugger),
        .examine_letter = 'x',
        .examine_size = sizeof(uint32_t),
    };
    arrput(shell->source_folders, absolute_path("."));
}

static void say(Shell *shell, Style style, const char *format, va_list arguments)
{
    char *text = alloc_vprintf(format, arguments);
    text_print(&shell->out, style, "%s", text);
    text_end_line(&shell->out);
    free(text);
}

void shell_say(Shell *shell, Style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(shell, style, format, arguments);
    va_end(arguments);
}

bool shell_error(Shell *shell, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_print(&shell->out, STYLE_ERROR, "error: ");
    say(shell, STYLE_PLAIN, format, arguments);
    va_end(arguments);
    return false;
}

const GuestThread *shell_thread(const Shell *shell)
{
    const GuestThread *thread = debugger_thread(shell->debugger, shell->thread);
    return thread ? thread : debugger_current_thread(shell->debugger);
}

const GuestThread *shell_need_thread(Shell *shell)
{
    const GuestThread *thread = shell_thread(shell);
    if (!thread)
        shell_error(shell, "no thread is left; `reverse-stepi` goes back to the last");
    return thread;
}

Scope shell_scope(Shell *shell)
{
    const GuestThread *thread = shell_thread(shell);
    if (!thread)
        return scope_open(shell->machine, shell->names, NULL, NULL);
    FrameWalk walk = frames_begin(shell->machine, thread);
    frames_skip_to(&walk, shell->frame);
    frames_end(&walk);
    return scope_open(shell->machine, shell->names, thread, &walk.frame);
}

bool shell_close_scope(Shell *shell, Scope *scope)
{
    scope_close(scope);
    return !scope->failed || shell_error(shell, "%s", scope->error);
}

bool shell_number(Shell *shell, const char *text, uint64_t *number)
{
    if (!*text)
        return true;
    Scope scope = shell_scope(shell);
    *number = value_integer(&scope, expression_value(&scope, text));
    return shell_close_scope(shell, &scope);
}

bool shell_redirect_input(const char *path, Failure *failure)
{
    int fd = open(path, O_RDONLY);
    if (fd < 0 || dup2(fd, STDIN_FILENO) < 0)
        return fail(failure, STATUS_OWN_FAILURE, "%s: %s", path, strerror(errno));
    if (fd != STDIN_FILENO)
        close(fd);
    return true;
}

const char *shell_report(Shell *shell)
{
    Machine *machine = shell->machine;
    bool has_ended = machine->outcome.kind != OUTCOME_RUNNING;
    if (!shell->report || !shell->has_seen_end) {
        Finding *last = origin_pending_finding(machine);
        if (last)
            origin_explain(shell->debugger, last, NULL);
        Report report =
            has_ended ? report_of_run(machine) : (Report){.findings = machine->findings};
        free(shell->report);
        shell->report = text_report(&report, shell->out.colour);
        shell->has_seen_end = has_ended;
    }
    shell->findings_told = arrlenu(findings_list(machine->findings));
    return shell->report;
}

/* Takes one word off the line. A format, as in `x/4x`, is no part of it. */
static Phrase take_word(const char **line)
{
    size_t length = 0;
    while (isalnum((unsigned char)(*line)[length]) || (*line)[length] == '-')
        length++;
    length = length ? length : strcspn(*line, " \t");
    Phrase word = phrase("%.*s", (int)length, *line);
    *line += length + strspn(*line + length, " \t");
    return word;
}

static bool has_alias(const ShellCommand *command, const char *word)
{
    return strcasestr(phrase(" %s", command->aliases).text, phrase(" %s ", word).text) != NULL;
}

const ShellCommand *shell_find_command(Shell *shell, const char **line)
{
    Phrase typed = take_word(line);
    if (strncasecmp("info", typed.text, strlen(typed.text)) == 0)
        typed = phrase("info %s", take_word(line).text);
    const ShellCommand *found = NULL;
    size_t matches = 0;
    Phrase candidates = {""};
    Suggestion suggestion = {.typed = typed.text};
    for (size_t i = 0; i < shell_command_count; i++) {
        const ShellCommand *command = &shell_commands[i];
        if (!command->name)
            continue;
        if (strcasecmp(command->name, typed.text) == 0 || has_alias(command, typed.text))
            return command;
        suggestion_offer(&suggestion, command->name);
        if (strncasecmp(command->name, typed.text, strlen(typed.text)) == 0) {
            candidates = phrase("%s%s%s", candidates.text, matches++ ? ", " : "", command->name);
            found = command;
        }
    }
    if (matches > 1)
        shell_error(shell, "that could be: %s", candidates.text);
    else if (!matches)
        shell_error(shell, "there is no command '%s'%s", typed.text,
                    suggestion_phrase(&suggestion, "", "; `help` lists them").text);
    return matches == 1 ? found : NULL;
}

static void dispatch(Shell *shell, const char *line)
{
    const char *arguments = line;
    const ShellCommand *command = shell_find_command(shell, &arguments);
    free(shell->repeat);
    shell->repeat = NULL;
    if (!command)
        return;
    if (command->traits & (REPEATS | CARRIES_ON))
        shell->repeat = alloc_string(command->traits & REPEATS ? line : command->name);
    (void)interrupts_take();
    if (shell->is_monitor && !(command->traits & IN_MONITOR))
        shell_error(shell, "GDB has its own `%s`; `monitor help` lists ours", command->name);
    else if (*arguments ? !*command->usage : isupper((unsigned char)*command->usage))
        shell_error(shell, "usage: %s %s", command->name, command->usage);
    else
        command->function(shell, command, arguments);
}

void shell_execute(Shell *shell, const char *line)
{
    char *text = alloc_string(line + strspn(line, " \t"));
    for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    if (!*text && shell->is_interactive && shell->repeat) {
        free(text);
        text = alloc_string(shell->repeat);
    }
    if (*text && *text != '#')
        dispatch(shell, text);
    free(text);
}
