/* Starts the debugger's console or the GDB server for a run or a replay. */
#include "frontend/commands/debug.h"

#include "core/base/text_file.h"
#include "core/debug/origin/causes/exits.h"
#include "frontend/debugger/editor.h"
#include "frontend/debugger/interrupts.h"
#include "frontend/gdb/server.h"
#include "frontend/process/console.h"
#include "frontend/process/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *open_hidden(int fd, const char *mode)
{
    int copy = hidden_copy(fd);
    return copy < 0 ? NULL : fdopen(copy, mode);
}

static bool run_script_line(Shell *shell, char *line, size_t size, Failure *failure)
{
    if (!check_is_text(line, size, "the debugger's command file", failure))
        return false;
    char *rest = after_byte_order_mark(line);
    const char *command = take_line(&rest);
    if (rest[strspn(rest, " \t\r\n")])
        return fail(failure, STATUS_OWN_FAILURE,
                    "the debugger's command file has CR line ends; save it with LF or CRLF");
    shell_execute(shell, command ? command : "");
    return true;
}

static bool run_script(Shell *shell, FILE *input, Failure *failure)
{
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    while (ok && !shell->is_done && !feof(input)) {
        const ssize_t size = getline(&line, &capacity, input);
        if (size >= 0)
            ok = run_script_line(shell, line, size, failure);
        else if (!feof(input) && errno == EINTR) /* by a signal that is caught for a Linux guest */
            clearerr(input);
        else if (!feof(input))
            ok = fail(failure, STATUS_OWN_FAILURE, "cannot read the debugger's commands: %s",
                      strerror(errno));
    }
    free(line);
    return ok;
}

static bool run_console(Shell *shell, Failure *failure)
{
    FILE *input = open_hidden(STDIN_FILENO, "r");
    FILE *output = open_hidden(console_descriptor(), "w");
    if (!input || !output)
        return fail(failure, STATUS_OWN_FAILURE, "the debugger needs stdin and stderr");
    /* A forked child that exits must find nothing of ours to write, or to give back. */
    (void)setvbuf(input, NULL, _IONBF, 0);
    (void)setvbuf(output, NULL, _IOLBF, 0);
    shell->out = (TextOutput){output, .colour = console_has_colour()};
    shell->is_interactive = isatty(fileno(input));
    if (shell->is_interactive ? !editor_open(shell, input, output, failure)
                              : !shell_redirect_input("/dev/null", failure))
        return false;
    interrupts_catch(shell->debugger, shell->is_interactive);
    /* By the time that a panic ends the program, its calls have been unwound. */
    Symbol panic;
    if (find_rust_panic(shell->machine->symbols, &panic))
        shell_execute(shell, phrase("break *%s", phrase_hex(panic.address).text).text);
    if (!shell->is_interactive)
        return run_script(shell, input, failure);
    shell_say(shell, STYLE_FAINT, "%s is ready. `run` starts it; `help` lists the commands.",
              basename(shell->machine->target.program));
    for (char *line; !shell->is_done && (line = editor_read()); free(line))
        shell_execute(shell, line);
    return true;
}

bool debug_session(const Settings *settings, Debugger *debugger, Failure *failure)
{
    /* The debugger's points refer to it for as long as the process lasts. */
    static Shell shell;
    shell_init(&shell, debugger);

    if (settings->debug && settings->gdb_port.given)
        return fail(failure, STATUS_OWN_FAILURE, "choose one of --debug and --gdb");
    return settings->debug ? run_console(&shell, failure)
                           : gdb_serve(&shell, (uint16_t)settings->gdb_port.value, failure);
}
