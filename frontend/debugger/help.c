/* Help and completion, both from the command table. */
#include "frontend/debugger/commands.h"

#include "core/base/containers.h"
#include "core/base/printable.h"
#include "core/explain/inspect/names.h"

#include <string.h>

static void list_commands(Shell *shell)
{
    for (size_t i = 0; i < shell_command_count; i++) {
        const ShellCommand *command = &shell_commands[i];
        if (shell->is_monitor && !(command->traits & IN_MONITOR))
            continue;
        if (!command->name) {
            shell_say(shell, STYLE_STRONG, "%s", command->help);
            continue;
        }
        int length = strchr(command->name, ' ') ? 0 : (int)strcspn(command->aliases, " ");
        Phrase names =
            phrase("%s%s%.*s", command->name, length ? ", " : "", length, command->aliases);
        shell_say(shell, STYLE_PLAIN, "  %-22s %.*s", names.text, (int)strcspn(command->help, "\n"),
                  command->help);
    }
}

void do_help(Shell *shell, const ShellCommand *command, const char *arguments)
{
    if (!*arguments) {
        list_commands(shell);
        return;
    }
    command = shell_find_command(shell, &arguments);
    if (!command)
        return;
    shell_say(shell, STYLE_STRONG, "%s %s", command->name, command->usage);
    for (const char *line = command->help; *line;) {
        int length = (int)strcspn(line, "\n");
        shell_say(shell, STYLE_PLAIN, "  %.*s", length, line);
        line += length + (line[length] != '\0');
    }
    if (*command->aliases)
        shell_say(shell, STYLE_FAINT, "  also: %s", command->aliases);
}

typedef struct Completions {
    const char *word;
    struct {
        char *key;
    } * found;
} Completions;

static void offer(void *context, const char *name)
{
    Completions *completions = context;
    if (strncmp(name, completions->word, strlen(completions->word)) != 0)
        return;
    char *safe = printable(name);
    shputs(completions->found, ((__typeof__(*completions->found)){safe}));
    free(safe);
}

/* The first or the second word of each command. */
static void offer_commands(Completions *completions, bool second)
{
    for (size_t i = 0; i < shell_command_count; i++) {
        const char *name = shell_commands[i].name;
        size_t length = name ? strcspn(name, " ") : 0;
        if (name && !second)
            offer(completions, phrase("%.*s", (int)length, name).text);
        else if (name && name[length])
            offer(completions, name + length + 1);
    }
}

static void offer_names(Shell *shell, Completions *completions)
{
    RegisterInfo *registers = registers_of(shell->machine->target.arch, shell->machine->target.cpu);
    for (size_t i = 0; *completions->word == '$' && i < arrlenu(registers); i++)
        offer(completions, phrase("$%s", registers[i].name).text);
    arrfree(registers);
    Scope scope = shell_scope(shell);
    names_list(&scope, offer, completions);
    scope_close(&scope);
}

char **shell_completions(Shell *shell, const char *before, const char *word)
{
    Completions completions = {.word = word};
    sh_new_arena(completions.found);
    before += strspn(before, " ");
    size_t length = strcspn(before, " ");
    if (strncmp(before, "help", length) == 0)
        offer_commands(&completions, false);
    else if (strncmp(before, "info", length) == 0)
        offer_commands(&completions, true);
    else
        offer_names(shell, &completions);
    char **words = NULL;
    for (size_t i = 0; i < shlenu(completions.found); i++)
        arrput(words, alloc_string(completions.found[i].key));
    shfree(completions.found);
    return words;
}
