/* Fills the man page's and the shell completions' templates from the command and option tables. */
#include "frontend/cli/commands.h"
#include "frontend/cli/values.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define EACH_COMMAND(command)                                                                      \
    for (const Command *command = commands; (command) < commands + command_count; (command)++)
#define EACH_OPTION(option)                                                                        \
    for (const Option *option = options; (option) < options + option_count; (option)++)

static FILE *out;

#define PUT(...) (void)fprintf(out, __VA_ARGS__)

/* On one line, with a backslash before each character of `special`. */
static void put_escaped(const char *text, const char *special)
{
    for (; *text; text++)
        PUT("%s%c", strchr(special, *text) ? "\\" : "", *text == '\n' ? ' ' : *text);
}

static void put_roff(const char *before, const char *text, const char *after)
{
    PUT("%s", before);
    put_escaped(text, "-\\");
    PUT("%s", after);
}

/* To stand between single quotes, as a description for zsh's completion system. */
static void put_zsh(const char *text)
{
    for (; *text; text++) {
        if (*text == '\'')
            PUT("'\\''");
        else
            put_escaped((char[]){*text, '\0'}, "[]:\\");
    }
}

static bool offers(const Command *command, const Option *option)
{
    return option->help && command_takes(command, option);
}

static void man_synopsis(void)
{
    EACH_COMMAND (command) {
        PUT(command == commands ? "\\fBfaultline\\fR [\\fB%s\\fR]" : ".br\n\\fBfaultline %s\\fR",
            command->name);
        put_roff(" [OPTIONS] ", command->operands, "\n");
    }
}

static void man_commands(void)
{
    EACH_COMMAND (command) {
        put_roff(".TP\n.B ", command->name, "\n");
        put_roff("\\&", command->summary, ".\n");
        put_roff(".EX\n", command->example, "\n.EE\n");
    }
}

static void man_options(void)
{
    EACH_OPTION (option) {
        if (!option->help)
            continue;
        put_roff(".TP\n\\fB\\-\\-", option->name, "\\fR");
        put_roff(" \\fI", option->value ? option->value : "", "\\fR");
        const char *separator = "  (";
        EACH_COMMAND (command) {
            if (command_takes(command, option)) {
                PUT("%s%s", separator, command->name);
                separator = ", ";
            }
        }
        put_roff(")\n\\&", option->help, "\n");
    }
}

static void put_words(const Option *option)
{
    for (const Choice *choice = option->choices; choice && choice->name; choice++)
        PUT(" %s", choice->name);
    for (size_t i = 0; option->take == take_cpu && i < cpu_model_count; i++)
        PUT(" %s", cpu_models[i].name);
    for (EventKind kind = 0; option->take == take_traces && kind < EVENT_KIND_COUNT; kind++)
        PUT(" %s", trace_name(kind));
    bool takes_kinds = option->take == take_allowance || option->take == take_denial;
    for (FindingKind kind = 0; takes_kinds && kind < FINDING_KIND_COUNT; kind++)
        PUT(" %s", finding_kinds[kind].name);
}

static bool takes_path(const Option *option)
{
    return strstr(option->value, "FILE") || strstr(option->value, "DIR") ||
           strstr(option->value, "PATH");
}

static void bash_commands(void)
{
    EACH_COMMAND (command) {
        PUT("        [%s]='", command->name);
        EACH_OPTION (option) {
            if (offers(command, option))
                PUT("--%s ", option->name);
        }
        PUT("--help'\n");
    }
}

static void bash_values(void)
{
    EACH_OPTION (option) {
        for (int by_letter = 0; option->value && by_letter <= 1; by_letter++) {
            const char *name = by_letter ? (char[]){option->letter, '\0'} : option->name;
            if (!name || !name[0])
                continue;
            PUT("        [%s]='%s", name, takes_path(option) ? "/" : "");
            put_words(option);
            PUT("'\n");
        }
    }
}

static void zsh_commands(void)
{
    EACH_COMMAND (command) {
        PUT("    '%s:", command->name);
        put_zsh(command->summary);
        PUT("'\n");
    }
}

static void zsh_option(const Option *option)
{
    PUT("        '*--%s%s[", option->name, option->value ? "=" : "");
    put_zsh(option->help);
    PUT("]");
    if (option->value) {
        PUT(":");
        put_zsh(option->value);
        if (takes_path(option)) {
            PUT(":_files");
        } else {
            PUT(":%s compadd -", strcmp(option->value, "LIST") == 0 ? "_sequence" : "");
            put_words(option);
        }
    }
    PUT("'\n");
}

static void zsh_options(void)
{
    EACH_COMMAND (command) {
        PUT("    %s) options=(\n", command->name);
        EACH_OPTION (option) {
            if (offers(command, option))
                zsh_option(option);
        }
        PUT("    ) ;;\n");
    }
}

/* A line of a template that holds one of these marks is replaced. */
static const struct {
    const char *mark;
    void (*write)(void);
} parts[] = {
    {"@MAN_SYNOPSIS@", man_synopsis}, {"@MAN_COMMANDS@", man_commands},
    {"@MAN_OPTIONS@", man_options},   {"@BASH_COMMANDS@", bash_commands},
    {"@BASH_VALUES@", bash_values},   {"@ZSH_COMMANDS@", zsh_commands},
    {"@ZSH_OPTIONS@", zsh_options},
};

static void fill(const char *line)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strstr(line, parts[i].mark)) {
            parts[i].write();
            return;
        }
    }
    PUT("%s", line);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: make_manual TEMPLATE OUTPUT");
    FILE *template = fopen(argv[1], "r");
    if (!template)
        err(EXIT_FAILURE, "%s", argv[1]);
    out = fopen(argv[2], "w");
    if (!out)
        err(EXIT_FAILURE, "%s", argv[2]);
    char *line = NULL;
    size_t room = 0;
    while (getline(&line, &room, template) >= 0)
        fill(line);
    free(line);
    if (ferror(out) || fclose(out) != 0)
        err(EXIT_FAILURE, "%s", argv[2]);
    return fclose(template);
}
