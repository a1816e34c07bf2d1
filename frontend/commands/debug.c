#include "frontend/commands/debug.h"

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

/* The next line, to be freed; NULL at the end. */
static char *read_script_line(FILE *input, bool is_first)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *line = NULL;
    size_t room = 0;
    /* The signals that are caught for a Linux guest interrupt us as well. */
    while (getline(&line, &room, input) < 0) {
        if (feof(input) || errno != EINTR) {
            free(line);
            return NULL;
        }
        clearerr(input);
    }
    if (is_first && strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        memset(line, ' ', strlen(byte_order_mark));
    return line;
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
    if (shell->is_interactive)
        shell_say(shell, STYLE_FAINT, "%s is ready. `run` starts it; `help` lists the commands.",
                  basename(shell->machine->target.program));
    for (bool is_first = true; !shell->is_done; is_first = false) {
        char *line = shell->is_interactive ? editor_read() : read_script_line(input, is_first);
        if (!line)
            break;
        shell_execute(shell, line);
        free(line);
    }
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
