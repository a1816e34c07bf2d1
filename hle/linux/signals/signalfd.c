/*
 * Serves signalfd. Each is a host eventfd that we keep readable while one of its signals is
 * pending.
 */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/signals/signals.h"

#include <fcntl.h>
#include <sys/signalfd.h>

void signalfds_update(Process *process, const Thread *thread)
{
    const SignalSet pending = process->pending.set | (thread ? thread->pending.set : 0);
    for (size_t fd = 0; fd < process->signalfd_end; fd++) {
        const Descriptor *descriptor = &process->descriptors[fd];
        if (descriptor->kind != DESCRIPTOR_SIGNALS)
            continue;
        uint64_t count = 1;
        if (pending & descriptor->value)
            HOST_CALL(process->host, SYS_write, fd, &count, sizeof count);
        else if (descriptor_is_ready(process, fd, POLLIN))
            HOST_CALL(process->host, SYS_read, fd, &count, sizeof count);
    }
}

void signalfds_renew(Process *process)
{
    Host *host = process->host;
    for (size_t fd = 0; fd < process->signalfd_end; fd++) {
        if (process->descriptors[fd].kind != DESCRIPTOR_SIGNALS)
            continue;
        const int own =
            HOST_CALL(host, SYS_eventfd2, 0, descriptor_blocks(process, fd) ? 0 : O_NONBLOCK);
        HOST_CALL(host, SYS_dup3, own, fd, HOST_CALL(host, SYS_fcntl, fd, F_GETFD) ? O_CLOEXEC : 0);
        HOST_CALL(host, SYS_close, own);
    }
}

int64_t sys_signalfd4(Call *call)
{
    Process *process = call->process;
    if (call->arg[2] != sizeof(SignalSet) || (call->host[3] & ~(O_NONBLOCK | O_CLOEXEC)))
        return -EINVAL;
    const int fd = call->arg[0] == -1 ? CALL_HOST(call, eventfd2, 0, call->host[3]) : call->host[0];
    Descriptor *descriptor = descriptor_get(process, fd);
    if (!descriptor)
        return call->arg[0] == -1 ? fd : -EBADF;
    if (call->arg[0] != -1 && descriptor->kind != DESCRIPTOR_SIGNALS)
        return -EINVAL;
    descriptor_set(process, fd, DESCRIPTOR_SIGNALS,
                   *(SignalSet *)call->data[1] & ~UNBLOCKABLE_SIGNALS);
    signalfds_update(process, call->thread);
    return fd;
}

static struct signalfd_siginfo flatten(const siginfo_t *info)
{
    struct signalfd_siginfo flat = {.ssi_signo = info->si_signo, .ssi_code = info->si_code};
    const Layout *layout = siginfo_layout(info);
    if (layout == &layout_siginfo_poll) {
        flat.ssi_band = info->si_band;
        flat.ssi_fd = info->si_fd;
    } else if (info->si_code == SI_TIMER) {
        flat.ssi_tid = info->si_timerid;
        flat.ssi_overrun = info->si_overrun;
    } else {
        flat.ssi_pid = info->si_pid;
        flat.ssi_uid = info->si_uid;
    }
    if (layout == &layout_siginfo_child) {
        flat.ssi_status = info->si_status;
        flat.ssi_utime = info->si_utime;
        flat.ssi_stime = info->si_stime;
    } else if (layout == &layout_siginfo_sender) {
        flat.ssi_int = info->si_int;
        flat.ssi_ptr = (uintptr_t)info->si_ptr;
    }
    return flat;
}

int64_t signalfd_read(Call *call, int fd, GuestAddr buffer, uint64_t size)
{
    Process *process = call->process;
    const SignalSet wanted = process->descriptors[fd].value;
    struct signalfd_siginfo flat;
    siginfo_t info;
    uint64_t done = 0;
    if (size < sizeof flat)
        return -EINVAL;
    call->thread->awaited = 0;
    host_signals_collect(process, call->thread);
    for (; size - done >= sizeof flat && signal_take(call->thread, wanted, &info);
         done += sizeof flat) {
        flat = flatten(&info);
        if (copy_out(process, buffer + done, &flat, sizeof flat) != 0)
            return -EFAULT;
    }
    if (done)
        return done;
    if (!descriptor_blocks(process, fd))
        return -EAGAIN;
    return signals_await(call, wanted, RESULT_RESTARTABLE);
}
