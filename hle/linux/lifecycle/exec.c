/* execve: of an ARM program, by a new faultline; of anything else, by the host. */
#include "core/base/alloc.h"
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/limits.h"
#include "hle/linux/base/syscall.h"
#include "hle/linux/ipc/ipc.h"
#include "hle/linux/lifecycle/lifecycle.h"
#include "hle/linux/loader/loader.h"
#include "hle/linux/process/process.h"
#include "hle/linux/signals/signals.h"
#include "hle/linux/time/time.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_STRING_SIZE = 32 * GUEST_PAGE_SIZE
};

/* `list->argv` gets the strings; `*room` is what is left for both lists. */
static int read_strings(Call *call, GuestAddr address, Program *list, int64_t *capacity)
{
    Process *process = call->process;
    char *text = call_scratch(call, MAX_STRING_SIZE);
    for (uint64_t string; address; address += process->word_size) {
        if (!read_word(process, address, &string))
            return -EFAULT;
        if (!string)
            break;
        const ssize_t length = mem_read_string(process->memory, string, text, MAX_STRING_SIZE);
        if (length < 0)
            return length == -EFAULT ? -EFAULT : -E2BIG;
        if ((*capacity -= length + 1 + (int64_t)sizeof(char *)) < 0)
            return -E2BIG;
        program_add_argument(process, list, text);
    }
    return 0;
}

static int check_executable(Process *process, const char *path)
{
    struct stat status;
    const long error = HOST_CALL(process->host, SYS_newfstatat, AT_FDCWD, path, &status, 0);
    if (error)
        return error;
    return S_ISREG(status.st_mode) ? HOST_CALL(process->host, SYS_faccessat, AT_FDCWD, path, X_OK)
                                   : -EACCES;
}

/* So that what cannot start is an error to the caller, and not the death of the new program. */
static int check_guest_program(Process *process, const char *path)
{
    Failure failure;
    char loader[PATH_MAX];
    const char *sysroot = process->sysroot;
    const bool only_libraries = process->sysroot_only_has_libraries;
    ElfFile *elf = elf_file_open(path, &failure);
    if (!elf)
        return -ENOEXEC;
    const bool starts = !elf->interpreter || program_find_loader(process, elf, loader, &failure);
    elf_file_close(elf);
    process->sysroot = sysroot;
    process->sysroot_only_has_libraries = only_libraries;
    return starts ? 0 : -ENOENT;
}

/* Numbers with a space after each, then the program's name. */
static char *describe_state(Process *process, const Program *program)
{
    char *state = NULL;
    size_t size;
    FILE *out = open_memstream(&state, &size);
    if (!out)
        fatal("out of memory");
    fprintf(out, "%d %d %u %u ", process->has_other_processes, process->seeded_pid,
            process->personality, process->limits.changed);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        const Limit *limit = &process->limits.guest[resource];
        if (process->limits.changed >> resource & 1)
            fprintf(out, "%" PRIu64 " %" PRIu64 " ", limit->soft, limit->hard);
    }
    for (size_t fd = 0; fd < process->signalfd_end; fd++) {
        const Descriptor *descriptor = &process->descriptors[fd];
        if (descriptor->kind == DESCRIPTOR_SIGNALS &&
            HOST_CALL(process->host, SYS_fcntl, fd, F_GETFD) == 0)
            fprintf(out, "1 %zu %" PRIu64 " ", fd, descriptor->value);
    }
    fprintf(out, "0 %s", program->name);
    fclose(out);
    return state;
}

static uint64_t next_number(const char **state)
{
    char *end;
    const uint64_t number = strtoull(*state, &end, 10);
    *state = end + (*end == ' ');
    return number;
}

void exec_inherit(Process *process, const char *state, Program *program)
{
    process->has_other_processes = next_number(&state);
    process->seeded_pid = next_number(&state);
    process->personality = next_number(&state);
    const unsigned changed = next_number(&state);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        if (!(changed >> resource & 1))
            continue;
        limit_get(process, resource);
        process->limits.guest[resource].soft = next_number(&state);
        process->limits.guest[resource].hard = next_number(&state);
        process->limits.changed |= 1U << resource;
    }
    while (next_number(&state)) {
        const int fd = next_number(&state);
        const SignalSet signals = next_number(&state);
        if (descriptor_get(process, fd))
            descriptor_set(process, fd, DESCRIPTOR_SIGNALS, signals);
    }
    arena_free(process->arena, program->name);
    program->name = arena_string(process->arena, state);
}

static int replace_process(Call *call, const Program *program, char *const *environment)
{
    Process *process = call->process;
    const ProcessHooks *hooks = process->run->options->process_hooks;
    if (sandbox_refuses(process->host, "starting another program"))
        return -EPERM;
    if (!hooks)
        return CALL_UNIMPLEMENTED(call, ENOSYS, "execve under this command");
    trace_call(call, RESULT_NONE);
    if (!program->is_guest) {
        host_note_arguments(program->argv);
        hooks->before_host_exec(process->machine);
    }
    for (Thread *thread = TAILQ_FIRST(&process->threads); thread; thread = TAILQ_NEXT(thread, link))
        futex_release_robust(thread);
    cores_apply_to_host(call->thread);
    host_signals_before_exec(call->thread);
    timers_give_to_host(process);

    int error;
    if (program->is_guest) {
        char *state = describe_state(process, program);
        error = hooks->exec_guest(
            process->machine, &(GuestCommand){program->path, program->argv, environment, state});
        free(state);
    } else {
        limits_apply_to_host(process, true);
        error = CALL_HOST(call, execve, program->path, program->argv, environment);
    }
    timers_take_from_host(process);
    host_signals_after_failed_exec();
    return error;
}

/* A path that still leads to the file once the descriptor has closed on exec. */
static int locate(Call *call, Program *program)
{
    Process *process = call->process;
    const char *given = call->data[1];
    char name[PATH_MAX], folder[PATH_MAX];
    if (call->arg[4] & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
        return -EINVAL;
    if (!*given && !(call->arg[4] & AT_EMPTY_PATH))
        return -ENOENT;
    if ((call->arg[4] & AT_SYMLINK_NOFOLLOW) &&
        CALL_HOST(call, readlinkat, call->host[0], given, name, 1) > 0)
        return -ELOOP;
    if (mem_read_string(process->memory, call->arg[1], name, sizeof name) < 0)
        return -EFAULT;
    char *path = NULL;
    if (*given != '/' && call->arg[0] != AT_FDCWD) {
        struct stat status;
        if (CALL_HOST(call, fstat, call->host[0], &status) != 0 ||
            !descriptor_path(process, call->host[0], folder))
            return -EBADF;
        /* A file without a name, such as a memfd, needs a descriptor that stays open. */
        if (status.st_nlink == 0)
            snprintf(folder, sizeof folder, "/proc/self/fd/%ld",
                     CALL_HOST(call, fcntl, call->host[0], F_DUPFD, 0));
        path = alloc_printf("%s%s%s", folder, *given ? "/" : "", given);
    }
    program->path = arena_string(process->arena, path ? path : given);
    program->name = arena_string(process->arena, path ? path : name);
    free(path);
    return 0;
}

int64_t sys_execveat(Call *call)
{
    Process *process = call->process;
    Program program = {0}, environment = {0};
    int64_t capacity = MAX_ARGUMENT_BYTES;
    limits_restore_host(process);
    int error = locate(call, &program);
    error = error ? error : check_executable(process, program.path);
    error = error ? error : read_strings(call, call->arg[2], &program, &capacity);
    error = error ? error : read_strings(call, call->arg[3], &environment, &capacity);
    if (!error && program.argc == 0)
        program_add_argument(process, &program, "");
    error = error ? error : program_resolve(process, &program);
    error = error ? error : check_executable(process, program.path);
    if (!error && program.is_guest)
        error = check_guest_program(process, program.path);
    if (!error)
        error =
            replace_process(call, &program, environment.argv ? environment.argv : (char *[]){NULL});
    limits_apply_to_host(process, false);
    program_free(process, &program);
    program_free(process, &environment);
    return error;
}
