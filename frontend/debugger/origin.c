/* The `origin` command. */
#include "frontend/debugger/commands.h"

#include "core/debug/origin/origin.h"
#include "core/explain/inspect/expression.h"
#include "frontend/debugger/interrupts.h"

void do_origin(Shell *shell, const ShellCommand *command, const char *arguments)
{
    (void)command;
    Scope scope = shell_scope(shell);
    const Value value = expression_value(&scope, arguments);
    interrupts_begin_move();
    Finding *result = origin_of_value(shell->debugger, &scope, &value);
    interrupts_end_move();
    if (result) {
        shell_say(shell, STYLE_STRONG, "%s = %s%s%s", arguments,
                  format_value(&scope, &value, (Format){0}), result->message[0] ? ": " : "",
                  result->message);
        text_origin(&shell->out, result);
        finding_free(result);
    }
    shell_close_scope(shell, &scope);
}
