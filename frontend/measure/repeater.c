/* Runs a program again and again with the same input. */
#include "frontend/measure/repeater.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static Trial run_trial(const RunOptions *first, const TrialRequest *request)
{
    RunOptions options = *first;
    options.stack_size = request->stack_size;
    options.max_instructions = (Optional){true, request->max_instructions};
    options.timeout_ns = (Optional){true, request->timeout_ns};
    options.machine = (MachineOptions){.continue_on_fault = first->machine.continue_on_fault,
                                       .engine = first->machine.engine,
                                       .enlarge_stacks_to = first->machine.enlarge_stacks_to,
                                       .exact_main_stack = request->is_exact};
    options.process_hooks = NULL;
    options.sandbox.enabled = true;
    options.sandbox.show_output = false;
    options.sandbox.is_repeat = true;

    Failure failure;
    Run *run = run_start(&options, &failure);
    if (!run)
        return (Trial){.problem = phrase("%.200s", failure.message)};
    run_to_end(run);
    const Stack *stack = stacks_main(run->machine->stacks);
    if (!stack)
        return (Trial){.problem = {"the program cannot start with a stack of that size"}};
    const char *refusal = sandbox_refusal(run->host);
    return (Trial){.refusal = phrase("%s", refusal ? refusal : ""),
                   .outcome = run->machine->outcome,
                   .high_water = stack_high_water(stack)};
}

static bool send_message(int socket, const void *message, size_t size)
{
    return TEMP_FAILURE_RETRY(send(socket, message, size, MSG_NOSIGNAL)) == (ssize_t)size;
}

static bool receive_message(int socket, void *message, size_t size)
{
    return TEMP_FAILURE_RETRY(recv(socket, message, size, 0)) == (ssize_t)size;
}

/* Ends, and so closes the socket, as soon as a trial dies without an answer. */
static _Noreturn void serve(const RunOptions *options, int socket)
{
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)signal(SIGCHLD, SIG_DFL);
    TrialRequest request;
    for (int status = 0; !status && receive_message(socket, &request, sizeof request);) {
        pid_t pid = fork();
        if (pid == 0) {
            (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
            Trial trial = run_trial(options, &request);
            _exit(!send_message(socket, &trial, sizeof trial));
        }
        if (pid < 0 || waitpid(pid, &status, 0) < 0)
            break;
    }
    _exit(0);
}

Repeater repeater_start(RunOptions *options)
{
    int ends[2];
    if (!options->sandbox.enabled && !(options->sandbox.undo_log = undo_log_create()))
        return (Repeater){0};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (Repeater){0};
    /* A fork without SIGCHLD: the guest's own wait() does not see such a child. */
    pid_t pid = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (pid == 0) {
        close(ends[0]);
        serve(options, ends[1]);
    }
    close(ends[1]);
    if (pid > 0)
        return (Repeater){pid, host_hide_descriptor(ends[0])};
    close(ends[0]);
    return (Repeater){0};
}

Trial repeater_try(const Repeater *repeater, const TrialRequest *request)
{
    Trial trial;
    if (!repeater->pid || !send_message(repeater->socket, request, sizeof *request) ||
        !receive_message(repeater->socket, &trial, sizeof trial))
        return (Trial){.problem = {"the process for repeat runs is gone"}};
    return trial;
}

void repeater_stop(Repeater *repeater)
{
    if (!repeater->pid)
        return;
    (void)shutdown(repeater->socket, SHUT_RDWR);
    host_close_hidden(repeater->socket);
    (void)TEMP_FAILURE_RETRY(waitpid(repeater->pid, NULL, __WALL));
    repeater->pid = 0;
}
