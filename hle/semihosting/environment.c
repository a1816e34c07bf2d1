/* Tells a program the time, its arguments and its memory, runs its commands, and ends its run. */
#include "hle/semihosting/environment.h"

#include "core/base/alloc.h"
#include "hle/semihosting/image.h"
#include "hle/semihosting/request.h"

#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The specification's ADP_Stopped codes. */
enum {
    FIRST_STOP_REASON = 0x20000,
    STOPPED_RUN_TIME_ERROR = 0x20023,
    STOPPED_APPLICATION_EXIT = 0x20026,
};

static const char *const stop_reasons[] = {
    [0x00] = "a branch through zero", [0x01] = "an undefined instruction",
    [0x02] = "a software interrupt",  [0x03] = "a prefetch abort",
    [0x04] = "a data abort",          [0x05] = "an address exception",
    [0x06] = "an interrupt",          [0x07] = "a fast interrupt",
    [0x27] = "a stack overflow",      [0x28] = "a division by zero",
};

int64_t semihost_clock(Semihost *semihost)
{
    return (int64_t)(host_monotonic_ns(semihost->host) / (SECOND_NS / 100));
}

int64_t semihost_time(Semihost *semihost)
{
    return (int64_t)(host_realtime_ns(semihost->host) / SECOND_NS);
}

int64_t semihost_elapsed(Semihost *semihost)
{
    const uint64_t ticks = host_monotonic_ns(semihost->host);
    return semihost_copy_out(semihost, semihost->request.parameter, &ticks, sizeof ticks) ? 0 : -1;
}

int64_t semihost_tickfreq(Semihost *semihost)
{
    (void)semihost;
    return SECOND_NS;
}

int64_t semihost_errno(Semihost *semihost)
{
    return semihost->error;
}

int64_t semihost_iserror(Semihost *semihost)
{
    return (int64_t)(semihost->request.field[0] >> (8 * semihost->word_size - 1));
}

/* The words are joined as they are, since each C library has its own way to split them again. */
int64_t semihost_get_cmdline(Semihost *semihost)
{
    const RunOptions *options = semihost->run->options;
    const Request *request = &semihost->request;
    char *line = NULL;
    size_t length = 0;
    FILE *out = alloc_stream(&line, &length);
    const char *name = options->linux_options.argv0;
    (void)fputs(name ? name : options->program, out);
    for (char *const *argument = options->arguments; *argument; argument++)
        (void)fprintf(out, " %s", *argument);
    alloc_stream_end(out);

    int64_t result = -1;
    if (length >= request->field[1])
        semihost_refuse(semihost, E2BIG, NULL,
                        "the program gets no arguments: the command line has %zu bytes, and it has "
                        "room for %" PRIu64,
                        length + 1, request->field[1]);
    else if (semihost_copy_out(semihost, request->field[0], line, length + 1) &&
             semihost_copy_out(semihost, request->parameter + semihost->word_size, &length,
                               semihost->word_size))
        result = 0;
    free(line);
    return result;
}

int64_t semihost_heapinfo(Semihost *semihost)
{
    Failure failure;
    if (!image_provide_heap_and_stack(semihost, &failure))
        return semihost_refuse(semihost, ENOMEM, NULL, "%s", failure.message);
    const StackSpec *stack = &semihost->stack;
    const GuestAddr limit = stack->size ? stack->top - stack->size : 0;
    const bool shares_ram = limit >= semihost->heap.start && limit < semihost->heap.end;
    const GuestAddr answers[] = {semihost->heap.start, shares_ram ? limit : semihost->heap.end,
                                 stack->top, limit};
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        if (!semihost_copy_out(semihost, semihost->request.field[0] + i * semihost->word_size,
                               &answers[i], semihost->word_size))
            return -1;
    }
    return 0;
}

/* Returns 0 or an errno. */
static int start_command(Semihost *semihost, char *command)
{
    char *const argv[] = {"sh", "-c", command, NULL};
    posix_spawnattr_t attributes;
    sigset_t defaults;
    sigemptyset(&defaults);
    sigaddset(&defaults, SIGPIPE);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    host_note_arguments(argv);
    const int error = posix_spawn(&semihost->request.command_pid, "/bin/sh", NULL, &attributes,
                                  argv, semihost->run->options->linux_options.environment);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* The result is that of system() on the host. */
int64_t semihost_system(Semihost *semihost)
{
    Request *request = &semihost->request;
    if (!request->command_pid) {
        char command[PATH_MAX];
        if (!semihost_copy_string(semihost, request->field[0], command))
            return -1;
        if (!semihost->run->options->semihosting_options.runs_commands)
            return semihost_refuse(semihost, EPERM, "`--allow-commands` lets the program run them",
                                   "SYS_SYSTEM was refused a command on the host: %s", command);
        const int error = sandbox_refuses(semihost->host, "starting another program")
                              ? EPERM
                              : start_command(semihost, command);
        if (error)
            return semihost_result(semihost, -error, command);
        request->command_fd =
            (int)HOST_CALL(semihost->host, SYS_pidfd_open, request->command_pid, 0);
        if (request->command_fd >= 0)
            return semihost_wait(semihost, request->command_fd, POLLIN);
    }
    HOST_CALL(semihost->host, SYS_close, request->command_fd);
    int status = 0;
    const long result = HOST_CALL(semihost->host, SYS_wait4, request->command_pid, &status, 0, 0);
    return semihost_result(semihost, result < 0 ? result : status, "");
}

/* newlib's abort gives SIGABRT as the subcode, and picolibc's exits with a status. */
static bool report_abort(Semihost *semihost, uint64_t reason, uint64_t subcode)
{
    Finding *finding =
        diagnose_abort(semihost->machine, semihost->thread, "the program stopped itself with %s",
                       semihost->request.operation->name);
    if ((reason != STOPPED_RUN_TIME_ERROR || subcode != SIGABRT) &&
        !backtrace_has_function(&finding->backtrace, "abort") &&
        !backtrace_has_function(&finding->backtrace, "__stack_chk_fail") &&
        !backtrace_has_function(&finding->backtrace, "__chk_fail")) {
        finding_free(finding);
        return false;
    }
    findings_add(semihost->machine, finding);
    findings_keep_latest(semihost->machine->findings);
    return true;
}

/*
 * Any reason but a normal exit is status 1, which is all that 32-bit SYS_EXIT can say of a failure.
 */
static int64_t stop(Semihost *semihost, uint64_t reason, uint64_t subcode)
{
    Scheduler *scheduler = semihost->run->scheduler;
    const int status = reason == STOPPED_APPLICATION_EXIT ? (int)subcode : 1;
    const uint64_t index = reason - FIRST_STOP_REASON;
    if (index < COUNT_OF(stop_reasons) && stop_reasons[index])
        findings_add(semihost->machine,
                     diagnose_here(semihost->machine, semihost->thread, FINDING_ABORT,
                                   "the program stopped itself, and gave %s as the reason",
                                   stop_reasons[index]));
    else if (status && report_abort(semihost, reason, subcode))
        scheduler_end(scheduler, OUTCOME_CRASH, SIGABRT);
    scheduler_end(scheduler, OUTCOME_EXIT, status);
    return 0;
}

int64_t semihost_exit_extended(Semihost *semihost)
{
    return stop(semihost, semihost->request.field[0], semihost->request.field[1]);
}

int64_t semihost_exit(Semihost *semihost)
{
    return stop(semihost, semihost->request.parameter, 0);
}
