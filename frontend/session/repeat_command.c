/* Builds the shell command that repeats a run. */
#include "frontend/session/repeat_command.h"

#include "core/base/containers.h"
#include "frontend/cli/values.h"

#include <string.h>
#include <unistd.h>

char *shell_word(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=.,:/@%";
    if (word[0] && !word[strspn(word, plain)])
        return alloc_string(word);
    char *quoted = alloc_zeroed(strlen(word) + 1, strlen("'\\''")), *end = stpcpy(quoted, "'");
    for (; *word; word++)
        end = stpcpy(end, *word == '\'' ? "'\\''" : (char[]){*word, '\0'});
    *end = '\'';
    return quoted;
}

static void put(FILE *line, const char *lead, const char *word)
{
    if (!word)
        return;
    char *text = shell_word(word);
    (void)fprintf(line, " %s%s", lead, text);
    free(text);
}

/* Whether "--name=value" says how to run or judge the program. */
static bool carries_over(const char *given)
{
    const char *name = given + strlen("--");
    const size_t length = strcspn(name, "=");
    for (const Option *option = options; option < options + option_count; option++) {
        if (option->name && strlen(option->name) == length && !strncmp(option->name, name, length))
            return (option->groups & (FOR_GUEST | FOR_CPU | FOR_CHECKS | FOR_FINDINGS)) &&
                   option->take != take_output && option->field != offsetof(Settings, input_at) &&
                   option->field != offsetof(Settings, run.sandbox.enabled);
    }
    return false;
}

static bool has_entry(char *const *list, const char *text, size_t length)
{
    while (*list && strncmp(*list, text, length) != 0)
        list++;
    return *list != NULL;
}

static void put_environment(FILE *line, char *const *changed)
{
    for (char *const *variable = changed; *variable; variable++) {
        if (!has_entry(environ, *variable, strlen(*variable) + 1))
            put(line, "-E ", *variable);
    }
    for (char *const *variable = environ; *variable; variable++) {
        const int length = (int)strcspn(*variable, "=");
        char *name = alloc_printf("%.*s", length, *variable);
        if (!has_entry(changed, *variable, length + 1))
            put(line, "-U ", name);
        free(name);
    }
}

char *repeat_command(const Settings *settings, const RepeatedRun *run)
{
    char *text = NULL;
    size_t size = 0;
    FILE *line = alloc_stream(&text, &size);
    (void)fprintf(line, "faultline %s", run->command);
    put(line, "--input-at ", settings->input_at);
    put(line, "", run->is_throwaway && !settings->input_at ? "--throwaway" : NULL);
    for (size_t i = 0; i < run->option_count; i++)
        put(line, "", run->options[i]);
    for (size_t i = 0; i < arrlenu(settings->given); i++)
        put(line, "", carries_over(settings->given[i]) ? settings->given[i] : NULL);
    put_environment(line, settings->run.linux_options.environment);
    put(line, "-0 ", settings->run.linux_options.argv0);
    put(line, settings->run.program[0] == '-' ? "-- " : "", settings->run.program);
    for (char *const *argument = settings->run.arguments; *argument; argument++)
        put(line, "", *argument);
    put(line, "< ", run->input);
    alloc_stream_end(line);
    return text;
}
