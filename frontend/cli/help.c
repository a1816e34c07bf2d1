/* Prints --help and --version from the tables of commands and options. */
#include "frontend/cli/help.h"

#include "core/explain/diagnose/phrase.h"
#include "frontend/cli/commands.h"

#include <stdio.h>
#include <string.h>

enum {
    LEFT_COLUMN = 25,
    WIDTH = 80
};

static int finish(void)
{
    return fflush(stdout) == 0 ? 0 : STATUS_OWN_FAILURE;
}

static void print_row(const char *left, const char *right)
{
    for (;; left = "") {
        int length = (int)strcspn(right, "\n");
        printf("  %-*s%.*s\n", LEFT_COLUMN, left, length, right);
        if (!right[length])
            return;
        right += length + 1;
    }
}

static bool needs_row(const Command *command, const Option *option)
{
    return !option->is_rare || !(command->groups & FOR_GUEST) ||
           strstr(command->example, phrase(" --%s ", option->name).text);
}

static void print_other_names(const Command *command)
{
    size_t column = 0;
    for (const Option *option = options; option < options + option_count; option++) {
        if (!option->help || !command_takes(command, option) || needs_row(command, option))
            continue;
        if (!column)
            column = (size_t)printf("\nAlso, as --help-all explains:");
        if (column + strlen(" --") + strlen(option->name) > WIDTH)
            column = (size_t)printf("\n ");
        column += (size_t)printf(" --%s", option->name);
    }
    if (column)
        printf("\n");
}

static int print_command(const Command *command, bool whole)
{
    bool is_default = command == commands;
    printf("%s.\n\n", command->summary);
    printf(is_default ? "Usage: faultline [%s] [OPTIONS] %s\n"
                      : "Usage: faultline %s [OPTIONS] %s\n",
           command->name, command->operands);
    for (size_t i = 1; is_default && i < command_count; i++)
        printf("%s%s%s", i == 1 ? "       faultline " : "|", commands[i].name,
               i + 1 == command_count ? " --help\n" : "");
    printf("\n");
    for (const Option *option = options; option < options + option_count; option++) {
        if (option->help && command_takes(command, option) && (whole || needs_row(command, option)))
            print_row(phrase("--%s %s", option->name, option->value ? option->value : "").text,
                      option->help);
    }
    if (!whole)
        print_other_names(command);
    if (is_default)
        printf("\nqemu-user's -L, -cpu, -s, -E, -U, -0, -r and -strace work too.\n"
               "FAULTLINE_OPTIONS holds default options.\n");
    printf("\nExample: %s\n", command->example);
    return finish();
}

int print_help(Settings *settings)
{
    return print_command(settings->command, false);
}

int print_whole_help(Settings *settings)
{
    return print_command(settings->command, true);
}

int print_version(Settings *settings)
{
    (void)settings;
    printf("faultline %s\n", FAULTLINE_VERSION);
    return finish();
}

int print_cpus(Settings *settings)
{
    (void)settings;
    for (const CpuModel *cpu = cpu_models; cpu < cpu_models + cpu_model_count; cpu++) {
        printf("%-13s %-13s %s", cpu->name, cpu->core, cpu->architecture);
        if (cpu->page_size)
            printf(", with %u KiB pages and %u address bits", cpu->page_size >> 10,
                   cpu->address_bits);
        putchar('\n');
    }
    return finish();
}
