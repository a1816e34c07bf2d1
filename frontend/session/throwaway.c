/* Prepares the input and the sandbox options of a throwaway run. */
#include "frontend/session/throwaway.h"

#include "core/base/containers.h"
#include "core/tools/heap/heap.h"
#include "frontend/cli/commands.h"
#include "frontend/process/descriptor.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_INPUT_SIZE = 1 << 30
};

static const char card_prefix[] = "sdmc:";

void throwaway_configure(Settings *settings)
{
    SandboxOptions *sandbox = &settings->run.sandbox;
    const char **card = &settings->run.horizon_options.sdmc;
    const char *path = settings->input_at;
    sandbox->enabled = true;
    sandbox->input_path = path;
    if (!path || strncasecmp(path, card_prefix, strlen(card_prefix)) != 0)
        return;
    if (!*card)
        *card = "/faultline/sdmc"; /* it exists only in the sandbox */
    sandbox->input_path = alloc_printf("%s/%s", *card, path + strlen(card_prefix));
}

static bool read_input(uint8_t **input, Failure *failure)
{
    struct stat status;
    const bool is_huge = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
                         status.st_size - lseek(STDIN_FILENO, 0, SEEK_CUR) >= MAX_INPUT_SIZE;
    const int error = is_huge ? 0 : read_bytes(STDIN_FILENO, MAX_INPUT_SIZE, input);
    if (is_huge || error || arrlenu(*input) == MAX_INPUT_SIZE)
        return fail(failure, STATUS_OWN_FAILURE, "cannot take stdin as the input: %s",
                    error ? strerror(error) : "it has 1 GiB or more");
    return true;
}

bool throwaway_take_stdin(Settings *settings, Failure *failure)
{
    static uint8_t *input; /* the settings point to it */
    if (!isatty(STDIN_FILENO) && !read_input(&input, failure))
        return false;
    settings->run.sandbox.input = input;
    settings->run.sandbox.input_size = arrlenu(input);
    return true;
}

void throwaway_add_entry(RunOptions *options, EntryOptions *entry)
{
    if (!entry->function)
        return;
    entry->input = (Bytes){options->sandbox.input, options->sandbox.input_size};
    entry->checks_end = machine_options_have_tool(&options->machine, &heap_tool);
    machine_options_add_tool(&options->machine, &entry_tool, entry);
}

bool throwaway_from_options(Settings *settings, Failure *failure)
{
    SandboxOptions *sandbox = &settings->run.sandbox;
    if ((settings->command->groups & FOR_FUZZ) ||
        (!sandbox->enabled && !settings->input_at && !settings->entry.function))
        return true;
    throwaway_configure(settings);
    sandbox->show_output = true;
    if (!throwaway_take_stdin(settings, failure))
        return false;
    if (settings->entry.function && sandbox->input_size > MAX_ENTRY_INPUT)
        return fail(failure, STATUS_OWN_FAILURE, "--entry takes an input of at most %d MiB",
                    MAX_ENTRY_INPUT >> 20);
    throwaway_add_entry(&settings->run, &settings->entry);
    return true;
}
