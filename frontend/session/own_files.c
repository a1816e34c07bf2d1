/* Opens what faultline will need before a new root hides it. */
#include "frontend/session/own_files.h"

#include "core/arch/disassemble.h"
#include "core/base/alloc.h"
#include "core/program/symbols/module.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define SELF "/proc/self/exe"
/* The kernel's AT_EXECFN for a file that was executed by its descriptor. */
#define DESCRIPTOR_PREFIX "/dev/fd/"

/* Hidden descriptors, each -1 unless it is needed. */
static int executable = -1, first_root = -1, guest_folder = -1;

static int hold(const char *path)
{
    const int fd = open(path, O_PATH | O_CLOEXEC);
    return fd < 0 ? -1 : host_hide_descriptor(fd);
}

static void release(int *fd)
{
    if (*fd >= 0)
        host_close_hidden(*fd);
    *fd = -1;
}

bool is_static_build(void)
{
    return getauxval(AT_BASE) == 0;
}

/* The root may have no /proc, or the guest may unmount it. */
void own_files_start(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    if (!is_static_build() || !path)
        return;
    if (strncmp(path, DESCRIPTOR_PREFIX, strlen(DESCRIPTOR_PREFIX)) == 0 &&
        !strchr(path + strlen(DESCRIPTOR_PREFIX), '/'))
        executable = host_hide_descriptor((int)strtol(path + strlen(DESCRIPTOR_PREFIX), NULL, 10));
    else if ((executable = hold(SELF)) < 0)
        executable = hold(path);
}

/* An ARM root has none of the host's libraries, so only the static build can start in it. */
static int hold_static_executable(void)
{
    char *self = is_static_build() ? NULL : realpath(SELF, NULL);
    char *beside = self ? alloc_printf("%s/faultline-static", dirname(self)) : NULL;
    const int fd = hold(beside ? beside : SELF);
    free(beside);
    free(self);
    return fd;
}

/* A crash may yet need these, and they are normally read on first use. */
static void load_for_reports(Machine *machine)
{
    GuestAddr address, bias;
    for (size_t i = 0; symbols_module_address(machine->symbols, i, &address); i++)
        (void)symbols_module_at(machine->symbols, address, &bias);
    (void)disassemble(&(Instruction){ISA_ARM, .size = 4});
}

static void make_outputs_relative(Settings *settings)
{
    /* An earlier string may be part of a larger block, so it cannot be freed. */
    static char *absolute_paths[OUTPUT_COUNT];
    for (size_t i = 0; i < OUTPUT_COUNT; i++) {
        OutputFile *output = &settings->outputs[i];
        if (!output->path || output->path[0] != '/')
            continue;
        if (first_root < 0 && (first_root = hold("/")) < 0)
            return;
        absolute_paths[i] = output->path;
        output->path = alloc_printf(".%s", absolute_paths[i]);
    }
}

void own_files_before_root_change(Settings *settings, Machine *machine)
{
    if (executable < 0)
        executable = hold_static_executable();
    load_for_reports(machine);
    if (settings)
        make_outputs_relative(settings);
}

int own_files_exec(const char *const *argv, char *const *environment)
{
    if (executable < 0) {
        execve(SELF, (char *const *)argv, environment);
        return errno;
    }
    (void)fcntl(executable, F_SETFD, 0); /* the next faultline needs it too */
    fexecve(executable, (char *const *)argv, environment);
    const int error = errno;
    (void)fcntl(executable, F_SETFD, FD_CLOEXEC);
    return error;
}

int own_files_first_root(void)
{
    return first_root;
}

void own_files_adopt_first_root(int fd)
{
    first_root = fd;
}

void own_files_close_first_root(void)
{
    release(&first_root);
}

void own_files_enter_first_root(void)
{
    if (first_root < 0 || guest_folder >= 0)
        return;
    guest_folder = hold(".");
    (void)!fchdir(first_root); /* if it fails, so does the write, with a message */
}

void own_files_leave_first_root(void)
{
    if (first_root >= 0 && fchdir(guest_folder) != 0)
        fatal("cannot return to the program's working folder");
    release(&guest_folder);
}
