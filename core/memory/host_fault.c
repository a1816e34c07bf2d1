/* The host's SIGSEGV and SIGBUS. Signal handlers belong to the process, so this state is global. */
#include "core/memory/internal.h"

#include "core/base/alloc.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>

enum {
    SIGNAL_STACK_SIZE = 256 << 10
};

static bool (*fault_handler)(const siginfo_t *info, ucontext_t *context);
static void (*sent_handler)(const siginfo_t *info);
static struct sigaction earlier_segv, earlier_bus;
static _Thread_local sigjmp_buf *volatile copy_in_progress;

static void on_signal(int number, siginfo_t *info, void *context)
{
    bool sent = info->si_code <= 0;
    if (sent && sent_handler) {
        sent_handler(info);
        return;
    }
    if (!sent && copy_in_progress)
        siglongjmp(*copy_in_progress, 1);
    if (!sent && fault_handler && fault_handler(info, context))
        return;
    if (number == SIGBUS && info->si_code == BUS_ADRERR)
        fail_if_in_mapped_file(info->si_addr);

    const struct sigaction *earlier = number == SIGSEGV ? &earlier_segv : &earlier_bus;
    if (sent && earlier->sa_handler == SIG_IGN)
        return;
    /* A fault of our own happens again on return, and the core dump then shows where. */
    sigaction(number, earlier, NULL);
    if (sent)
        (void)raise(number);
}

void host_fault_install(void)
{
    static void *signal_stack;
    if (signal_stack)
        return;
    signal_stack = alloc_resize(NULL, SIGNAL_STACK_SIZE);
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = SIGNAL_STACK_SIZE}, NULL);

    /* With SA_NODEFER a handler can jump out without a call to restore the signal mask. */
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    sigaction(SIGSEGV, &action, &earlier_segv);
    sigaction(SIGBUS, &action, &earlier_bus);

    sigset_t faults; /* whoever started us may have left them blocked */
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    sigprocmask(SIG_UNBLOCK, &faults, NULL);
}

void host_fault_set_handler(bool (*handler)(const siginfo_t *info, ucontext_t *context))
{
    fault_handler = handler;
    host_fault_install();
}

void host_fault_set_sent_handler(void (*handler)(const siginfo_t *info))
{
    sent_handler = handler;
    host_fault_install();
}

bool host_fault_checked_copy(void *to, const void *from, uint8_t byte, size_t size)
{
    sigjmp_buf escape;
    if (sigsetjmp(escape, 0)) {
        copy_in_progress = NULL;
        return false;
    }
    copy_in_progress = &escape;
    atomic_signal_fence(memory_order_seq_cst);
    if (from)
        memmove(to, from, size);
    else
        memset(to, byte, size);
    atomic_signal_fence(memory_order_seq_cst);
    copy_in_progress = NULL;
    return true;
}
