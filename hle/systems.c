/* Chooses the guest system that recognises a program, and has it start the run. */
#include "hle/systems.h"

#include "core/base/alloc.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    HEAD_SIZE = 512
};

/* The choosier systems come first. */
static const GuestSystem *const systems[] = {&horizon_system, &semihosting_system, &linux_system};

const Platform *const platforms[] = {&horizon_platform, &semihosting_platform, &linux_platform,
                                     NULL};

static size_t read_head(const char *path, uint8_t head[HEAD_SIZE])
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return 0;
    ssize_t size = pread(fd, head, HEAD_SIZE, 0);
    close(fd);
    return size < 0 ? 0 : (size_t)size;
}

static const GuestSystem *system_named(const char *name, Failure *failure)
{
    for (size_t i = 0; i < COUNT_OF(systems); i++)
        if (strcasecmp(name, systems[i]->platform->name) == 0)
            return systems[i];
    fail(failure, STATUS_OWN_FAILURE, "--os takes linux, 3ds or semihosting, not '%s'", name);
    return NULL;
}

static bool load(Run *run, Failure *failure)
{
    const RunOptions *options = run->options;
    const GuestSystem *system = NULL;
    if (options->system && !(system = system_named(options->system, failure)))
        return false;

    uint8_t head[HEAD_SIZE] = {0};
    /* If no system knows the file, this failure says best what is wrong with it. */
    ElfFile *elf = options->program_fd.given
                       ? elf_file_adopt((int)options->program_fd.value, options->program, failure)
                       : elf_file_open(options->program, failure);
    /* By now the path may lead to another file, which must not get the first one's rights. */
    const size_t head_size =
        elf || options->program_fd.given ? 0 : read_head(options->program, head);
    if (!elf && (head_size == 0 || memcmp(head, ELFMAG, SELFMAG) == 0))
        return false;
    if (system && !elf && !system->recognises(NULL, head, head_size))
        return false;
    for (size_t i = 0; !system && i < COUNT_OF(systems); i++)
        if (systems[i]->recognises(elf, head, head_size))
            system = systems[i];
    if (!system && elf)
        fail(failure, STATUS_CANNOT_LOAD, "%s: cannot tell which system it is for; give --os",
             options->program);

    run->lowest_address = elf && !elf->position_independent ? elf->start : 0;
    bool started = system && system->start(run, elf, failure);
    if (elf)
        elf_file_close(elf);
    return started;
}

Run *run_start(const RunOptions *options, Failure *failure)
{
    Run *run = NEW(Run);
    run->options = options;
    run->arena = arena_create();
    if (load(run, failure))
        return run;
    run_destroy(run);
    return NULL;
}
