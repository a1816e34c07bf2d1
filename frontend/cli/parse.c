/* Reads the command line and the environment into the settings. */
#include "frontend/cli/parse.h"

#include "core/base/containers.h"
#include "frontend/cli/commands.h"
#include "frontend/cli/help.h"
#include "frontend/cli/qemu.h"
#include "frontend/cli/suggest.h"
#include "frontend/cli/values.h"
#include "frontend/output/inputs.h"
#include "frontend/output/streamed_file.h"

#include <getopt.h>
#include <string.h>
#include <unistd.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty.h>

enum {
    FIRST_LONG_CODE = 256
};

typedef struct Word {
    const Option *option;
    Phrase spelling; /* as the user wrote it, for messages */
    const char *value;
} Word;

typedef struct Parser {
    Settings *settings;
    Failure *failure;
    struct option *names; /* for getopt; these three are stb_ds arrays */
    char *letters;
    Word *words;
} Parser;

static void describe_options(Parser *parser)
{
    arrput(parser->letters, '+'); /* stop at the first operand */
    arrput(parser->letters, ':');
    for (size_t i = 0; i < option_count; i++) {
        const Option *option = &options[i];
        int argument = option->value ? required_argument : no_argument;
        if (option->name)
            arrput(parser->names,
                   ((struct option){option->name, argument, NULL, FIRST_LONG_CODE + (int)i}));
        if (option->letter)
            arrput(parser->letters, option->letter);
        if (option->letter && option->value)
            arrput(parser->letters, ':');
    }
    arrput(parser->names, (struct option){0});
    arrput(parser->letters, '\0');
}

static const Option *option_for_code(int code)
{
    if (code >= FIRST_LONG_CODE)
        return &options[code - FIRST_LONG_CODE];
    for (size_t i = 0; code && i < option_count; i++) {
        if (options[i].letter == code)
            return &options[i];
    }
    return NULL;
}

static Phrase name_in(const char *argument)
{
    argument += strspn(argument, "-");
    return phrase("%.*s", (int)strcspn(argument, "="), argument);
}

static bool refuse_option(Parser *parser, const char *argument, bool lacks_value)
{
    int length = (int)strcspn(argument, "=");
    Phrase name = name_in(argument);
    Suggestion suggestion = {.typed = name.text};
    for (size_t i = 0; i < option_count; i++) {
        if (options[i].name)
            suggestion_offer(&suggestion, options[i].name);
    }
    bool known = suggestion.best && strcmp(suggestion.best, name.text) == 0;
    if (known || (lacks_value && length == 2))
        return fail(parser->failure, STATUS_OWN_FAILURE, "%.*s %s", length, argument,
                    lacks_value ? "needs a value" : "takes no value");
    return fail(parser->failure, STATUS_OWN_FAILURE, "unknown option '%.*s'%s", length, argument,
                suggestion_phrase(&suggestion, "--", "; `faultline --help` lists them").text);
}

/* Such as -sandbox, which getopt would read as -s andbox. */
static bool is_one_word(const char *argument)
{
    return !argument[strspn(argument, "-abcdefghijklmnopqrstuvwxyz")];
}

/* Reads options from argv[*next] on, up to an operand or the end. `ended` is set by "--". */
static bool read_options(Parser *parser, int argc, char **argv, int *next, bool *ended)
{
    /* getopt starts afresh only at index 1, so it is shown the tail. */
    int skipped = *next - 1;
    optind = 0;
    for (int at = 1;; at = optind) {
        const char *argument = argv[skipped + at];
        int code =
            getopt_long_only(argc - skipped, argv + skipped, parser->letters, parser->names, NULL);
        if (code == -1) {
            *ended = optind > at;
            *next = skipped + optind;
            return true;
        }
        const Option *option = option_for_code(code);
        bool by_letter = code < FIRST_LONG_CODE;
        /* No abbreviations: a later option would change what they mean. */
        if (!option || (!by_letter && strcmp(name_in(argument).text, option->name) != 0) ||
            (by_letter && argument[2] && (!option->value || is_one_word(argument))))
            return refuse_option(parser, argument, code == ':');
        arrput(parser->words,
               ((Word){option,
                       by_letter ? phrase("-%c", code)
                                 : phrase("%.*s", (int)strcspn(argument, "="), argument),
                       option->value ? optarg : NULL}));
    }
}

/* A command that runs a program leaves it all that follows its name. Others mix freely. */
static bool read_arguments(Parser *parser, int argc, char **argv)
{
    Settings *settings = parser->settings;
    bool ended = false;
    for (int next = 1; next < argc; next++) {
        if (!ended && !read_options(parser, argc, argv, &next, &ended))
            return false;
        if (next == argc)
            break;
        if (!settings->command) {
            settings->command = ended ? NULL : command_named(argv[next]);
            if (settings->command)
                continue;
            settings->command = commands;
        }
        arrput(settings->operands, argv[next]);
        ended |= (settings->command->groups & FOR_GUEST) != 0;
    }
    if (!settings->command)
        settings->command = commands;
    settings->operand_count = arrlenu(settings->operands);
    arrput(settings->operands, NULL);
    return true;
}

static bool take_word(Parser *parser, const Word *word)
{
    const Option *option = word->option;
    Settings *settings = parser->settings;
    OptionUse use = {option,
                     word->spelling.text,
                     word->value,
                     settings,
                     (char *)settings + option->field,
                     parser->failure};
    if (!command_takes(settings->command, option))
        return fail(parser->failure, STATUS_OWN_FAILURE, "`faultline %s` does not take %s",
                    settings->command->name, word->spelling.text);
    if (!option->take(&use))
        return false;
    const char *value = option->take == take_path ? *(const char **)use.field : word->value;
    if (option->name && use.field != &settings->exec_state)
        arrput(settings->given,
               alloc_printf("--%s%s%s", option->name, value ? "=" : "", value ? value : ""));
    return true;
}

/* Defaults for other commands are passed over, so that one setting can serve them all. */
static bool take_defaults(Parser *parser, const char *text)
{
    static char **argv; /* the settings point into it */
    char *line = alloc_printf("faultline %s", text);
    argv = buildargv(line);
    free(line);
    int argc = countargv(argv);
    if (!argv[argc - 1][0])
        argc--; /* trailing space */
    int next = 1;
    bool ended = false;
    Word *from_command_line = parser->words;
    parser->words = NULL;
    bool ok = read_options(parser, argc, argv, &next, &ended) &&
              (next == argc ||
               fail(parser->failure, STATUS_OWN_FAILURE, "'%s' is no option", argv[next]));
    for (size_t i = 0; ok && i < arrlenu(parser->words); i++) {
        if (command_takes(parser->settings->command, parser->words[i].option))
            ok = take_word(parser, &parser->words[i]);
    }
    arrfree(parser->words);
    parser->words = from_command_line;
    return ok || fail(parser->failure, STATUS_OWN_FAILURE, "in FAULTLINE_OPTIONS: %s",
                      phrase("%s", parser->failure->message).text);
}

static const Option *option_spelled(const char *spelling)
{
    const Option *option = options;
    while (spelling[1] ? !option->name || strcmp(option->name, spelling) != 0
                       : option->letter != spelling[0])
        option++;
    return option;
}

static bool take_qemu_variables(Parser *parser, bool needing_trace)
{
    for (const QemuVariable *variable = qemu_variables; variable->name; variable++) {
        const char *value = getenv(variable->name);
        if (!value || !value[0] || variable->needs_trace != needing_trace)
            continue;
        const Option *option = option_spelled(variable->option);
        const Word word = {option, phrase("%s", variable->name), option->value ? value : NULL};
        if (command_takes(parser->settings->command, option) && !take_word(parser, &word))
            return false;
    }
    return true;
}

static bool take_words(Parser *parser)
{
    const char *defaults = getenv("FAULTLINE_OPTIONS");
    /* After an exec, the command line holds the defaults already. */
    bool handed_over =
        parser->words && parser->words[0].option->field == offsetof(Settings, exec_state);
    if (!handed_over && !take_qemu_variables(parser, false))
        return false;
    if (defaults && !handed_over && !take_defaults(parser, defaults))
        return false;
    for (size_t i = 0; i < arrlenu(parser->words); i++) {
        if (!take_word(parser, &parser->words[i]))
            return false;
    }
    const Settings *settings = parser->settings;
    return handed_over || !settings->run.machine.traces ||
           settings->outputs[OUTPUT_TRACE].pattern || take_qemu_variables(parser, true);
}

static bool check_for_mistyped_command(const char *word, Failure *failure)
{
    if (strchr(word, '/') || access(word, F_OK) == 0)
        return true;
    Suggestion suggestion = {.typed = word};
    for (size_t i = 0; i < command_count; i++)
        suggestion_offer(&suggestion, commands[i].name);
    if (!suggestion.best)
        return true;
    return fail(failure, STATUS_NO_SUCH_FILE, "%s: no such file or command%s", word,
                suggestion_phrase(&suggestion, "faultline ", "").text);
}

/* What the command line names is known before the run; the rest shows as the run opens it. */
static void watch_inputs(Settings *settings)
{
    inputs_start(-1);
    streamed_files_watch_opens(settings->outputs, OUTPUT_COUNT);
    for (size_t i = 0; i < settings->operand_count; i++) {
        const char *word = settings->operands[i], *equals = strchr(word, '=');
        inputs_add(word);
        if (equals)
            inputs_add(equals + 1);
    }
    for (const Option *option = options; option < options + option_count; option++) {
        char *const *path = (void *)((char *)settings + option->field);
        if (option->take == take_path && *path)
            inputs_add(*path);
    }
}

static bool prepare_outputs(Settings *settings, Failure *failure)
{
    bool writes_files = settings->run.horizon_options.script != NULL; /* it may take screenshots */
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        writes_files |= settings->outputs[i].pattern != NULL;
    if (writes_files)
        watch_inputs(settings);
    bool ok = true;
    for (size_t i = 0; ok && i < OUTPUT_COUNT; i++) {
        OutputFile *output = &settings->outputs[i];
        ok = !output->pattern || output_prepare(output, settings->run.program, failure);
        for (size_t other = 0; ok && output->pattern && other < i; other++)
            ok = output_is_apart(output, &settings->outputs[other], failure);
    }
    return ok;
}

static bool settle(Settings *settings, Failure *failure)
{
    const Command *command = settings->command;
    if (settings->operand_count < command->least_operands ||
        settings->operand_count > command->most_operands)
        return fail(failure, STATUS_OWN_FAILURE,
                    "usage: faultline %s [OPTIONS] %s; `faultline %s --help` says more",
                    command->name, command->operands, command->name);
    if (command == commands && !check_for_mistyped_command(settings->operands[0], failure))
        return false;
    if (settings->outputs[OUTPUT_TRACE].pattern && !settings->run.machine.traces)
        return fail(failure, STATUS_OWN_FAILURE, "--trace-file needs --trace to say what to trace");

    settings->action = command->function;
    settings->run.program = settings->operands[0];
    settings->run.arguments = settings->operands + 1;
    settings->run.machine.policy = &settings->policy;
    settings->run.linux_options.environment =
        settings->environment ? settings->environment : environ;
    settings->outputs[OUTPUT_CORE].is_private = true;
    settings->outputs[OUTPUT_RECORDING].is_private = true;
    return settings->exec_state.given || prepare_outputs(settings, failure);
}

bool parse_command_line(int argc, char **argv, Settings *settings, Failure *failure)
{
    Parser parser = {.settings = settings, .failure = failure};
    describe_options(&parser);
    bool ok = read_arguments(&parser, argc, argv) && take_words(&parser);
    arrfree(parser.names);
    arrfree(parser.letters);
    arrfree(parser.words);
    return ok && (settings->action || settle(settings, failure));
}
