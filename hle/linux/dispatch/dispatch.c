/* From registers to a handler and back. */
#include "hle/linux/dispatch/dispatch.h"
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/base/ordering.h"
#include "hle/linux/base/syscall.h"
#include "hle/linux/files/files.h"
#include "hle/linux/ipc/ipc.h"
#include "hle/linux/signals/signals.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>

enum {
    ARM_NUMBER_REGISTER = 7,
    A64_NUMBER_REGISTER = 8,
    /* The most that any call with ARG_BYTES uses: a message of a POSIX queue. */
    MAX_COPIED_BYTES = 16 << 20,
    NEVER_OPEN = INT_MAX,
    OLD_ABI_BASE = 0x900000,
};

#define KIND(name) (1U << ARG_##name)

/* Sets of kinds and not a switch: after a host call, every indirect jump is mispredicted. */
enum {
    SIGNED_32_BITS = KIND(INT) | KIND(DESCRIPTOR) | KIND(PID) | KIND(OPEN_FLAGS),
    UNSIGNED_32_BITS = KIND(UNSIGNED) | KIND(MODE),
    TEXT = KIND(STRING) | KIND(PATH),
    COPIED = TEXT | KIND(STRUCTURE) | KIND(BYTES),
    RENUMBERED = KIND(DESCRIPTOR) | KIND(PID) | KIND(OPEN_FLAGS),
};

/* Gives the set of the arguments that need converting. */
static unsigned widen_arguments(Call *call)
{
    const bool wide = is_aarch64(call->process);
    const uint64_t *registers = call->thread->regs->r;
    const Argument *argument = call->row->arguments;
    unsigned to_convert = 0;
    memset(call->arg, 0, sizeof call->arg);
    memset(call->host, 0, sizeof call->host);
    for (unsigned i = 0, next = 0; i < MAX_ARGUMENTS && argument->kind != ARG_END;
         i++, argument++) {
        const unsigned kind = 1U << argument->kind;
        int64_t value;
        if (kind == KIND(FIXED)) {
            value = argument->value;
        } else if (kind == KIND(INT64) && !wide) {
            next = align_up(next, 2) + 2;
            value = (uint32_t)registers[next - 2] | registers[next - 1] << 32;
        } else if ((kind & SIGNED_32_BITS) || (kind == KIND(LONG) && !wide)) {
            value = (int32_t)registers[next++];
        } else if ((kind & UNSIGNED_32_BITS) || !wide) {
            value = (uint32_t)registers[next++];
        } else {
            value = registers[next++];
        }
        call->arg[i] = value;
        /* No guest address may pass for a host one. */
        call->host[i] = kind & (COPIED | KIND(POINTER) | KIND(STRINGS) | KIND(BUFFER)) ? 0 : value;
        to_convert |= (kind & (COPIED | RENUMBERED) ? 1U : 0) << i;
    }
    return to_convert;
}

static int copy_string(Call *call, unsigned index, const Argument *argument)
{
    char text[PATH_MAX];
    const ssize_t length =
        mem_read_string(call->process->memory, call->arg[index], text, sizeof text);
    if (length < 0)
        return length;
    size_t size = length + 1;
    if (argument->kind == ARG_PATH && length) {
        path_to_host(call->process, text, argument->value);
        size = strlen(text) + 1;
    }
    call->data[index] = memcpy(call_scratch(call, size), text, size);
    return 0;
}

static int copy_structure(Call *call, unsigned index, const Argument *argument)
{
    Process *process = call->process;
    const size_t size = argument->layout->guest_size[process->arch];
    /* Checked first, so that a call does not take effect and then fail. */
    if (argument->out &&
        mem_accessible(process->memory, call->arg[index], size, ACCESS_WRITE) < size)
        return -EFAULT;
    call->data[index] = call_scratch(call, argument->layout->host_size);
    return argument->in
               ? layout_read(process, argument->layout, call->arg[index], call->data[index])
               : 0;
}

static int copy_bytes(Call *call, unsigned index, const Argument *argument)
{
    int64_t *size = &call->arg[index + 1];
    if (*size < 0 && call->row->arguments[index + 1].kind == ARG_INT)
        return -EINVAL;
    if (argument->in && (uint64_t)*size > MAX_COPIED_BYTES)
        return -EINVAL;
    const size_t copied = min_u64(*size, MAX_COPIED_BYTES);
    call->host[index + 1] = copied;
    if (copied == 0 && !call->arg[index])
        return 0;
    call->data[index] = call_scratch(call, copied);
    return argument->in ? copy_in(call->process, call->arg[index], call->data[index], copied) : 0;
}

static int convert_argument(Call *call, unsigned index)
{
    const Argument *argument = &call->row->arguments[index];
    const int64_t value = call->arg[index];
    if (argument->optional && value == 0)
        return 0;
    const unsigned kind = 1U << argument->kind;
    if (kind & TEXT)
        return copy_string(call, index, argument);
    if (kind & COPIED) {
        call->outputs |= argument->out << index;
        return (kind == KIND(BYTES) ? copy_bytes : copy_structure)(call, index, argument);
    }
    if (kind == KIND(DESCRIPTOR))
        call->host[index] = host_descriptor_is_hidden(value) ? NEVER_OPEN : value;
    else
        call->host[index] =
            kind == KIND(PID) ? pid_to_host(call->process, value) : open_flags_to_host(value);
    return 0;
}

static int64_t copy_results(Call *call, int64_t result)
{
    for (unsigned left = call->outputs; left; left &= left - 1) {
        const unsigned i = __builtin_ctz(left);
        const Argument *argument = &call->row->arguments[i];
        const int error = argument->kind == ARG_STRUCTURE
                              ? call_store(call, i, call->data[i])
                              : copy_out(call->process, call->arg[i], call->data[i],
                                         min_u64(result, call->host[i + 1]));
        if (error)
            return error;
    }
    return result;
}

/* The errors that are left out are answers that programs expect, and explain no crash. */
static void note_failure(Call *call, int error)
{
    const char *reason = strerrordesc_np(error);
    if (!reason || error == EAGAIN || error == EINTR || error == ENOTTY || error == ESPIPE ||
        error == ETIMEDOUT)
        return;
    const Argument *arguments = call->row->arguments;
    unsigned index = 0;
    while (index < MAX_ARGUMENTS && arguments[index].kind != ARG_PATH)
        index++;
    char path[PATH_MAX];
    const bool has_path =
        index < MAX_ARGUMENTS &&
        mem_read_string(call->process->memory, call->arg[index], path, sizeof path) >= 0;
    machine_note_failure(call->process->machine, call->thread->task->thread,
                         &(FailedRequest){call->row->name, reason, has_path ? path : ""});
}

static void release_arguments(Call *call)
{
    if (call->has_own_copy)
        descriptor_drop_own_copy(call);
    call_clear_scratch(call);
}

static void conclude(Call *call, int64_t result)
{
    if (result == RESULT_THREAD_GONE) /* and `call` with it */
        return;
    Thread *thread = call->thread;
    if (result >= 0)
        result = copy_results(call, result);
    /* We catch even the signals that the guest ignores or blocks, and those end host calls too. */
    else if (result == -EINTR && call->row->handler != sys_close && !signals_interrupt(thread))
        result = RESULT_REPEAT;
    if (machine_traces(call->process->machine, EVENT_SYSCALL) &&
        !(result == RESULT_PARKED && call->retried))
        trace_call(call, result);
    if (result < 0 && result >= -EHWPOISON)
        note_failure(call, (int)-result);
    call->parked = result == RESULT_PARKED;
    if (call->parked)
        return;

    if (result >= 0 && machine_follows_ordering(call->process->machine))
        order_after_call(call);
    release_arguments(call);
    call->restartable = result == RESULT_RESTARTABLE;
    if (result == RESULT_REPEAT)
        call_restart(thread);
    else if (result != RESULT_NONE)
        thread->regs->r[0] = truncate_to_word(call->process, call->restartable ? -EINTR : result);
    signals_after_call(thread, call->restartable || result == -EINTR);
    call->restartable = false;
}

static int64_t refuse_unknown(Call *call, uint64_t number, const char *kind)
{
    static const Syscall unknown = {.name = "syscall", .arguments = {{.kind = ARG_SIZE}}};
    call->row = &unknown;
    call->arg[0] = number;
    return CALL_UNIMPLEMENTED(call, ENOSYS, "the %ssystem call number %" PRIu64, kind, number);
}

static uint32_t number_of_call(const Thread *thread)
{
    return thread->regs->r[is_aarch64(thread->process) ? A64_NUMBER_REGISTER : ARM_NUMBER_REGISTER];
}

static inline void start_call(Thread *thread, const Stop *stop, const Syscall *row)
{
    Call *call = &thread->call;
    call->row = row;
    call->pc = stop->pc;
    call->first_register = thread->regs->r[0];
    call->retried = call->on_helper = call->has_deadline = false;
    call->awaits_signal = false;
    call->outputs = 0;
    call->progress = 0;
    call->state = NULL;
}

static inline int convert_arguments(Call *call, unsigned set)
{
    int error = 0;
    for (; set && !error; set &= set - 1)
        error = convert_argument(call, __builtin_ctz(set));
    return error;
}

static int64_t call_handler(Thread *thread, const Stop *stop)
{
    Call *call = &thread->call;
    Process *process = thread->process;
    const uint32_t number = number_of_call(thread);
    start_call(thread, stop, syscall_numbered(process, number));
    if (stop->svc >= OLD_ABI_BASE)
        return refuse_unknown(call, stop->svc - OLD_ABI_BASE, "OABI ");
    if (!call->row)
        return refuse_unknown(call, number, "");
    const unsigned to_convert = widen_arguments(call);
    if (machine_wants_inputs(process->machine))
        call_note_inputs(call);
    const int error = convert_arguments(call, to_convert);
    if (machine_follows_ordering(process->machine))
        order_before_call(call);
    return error ? error : call->row->handler(call);
}

void call_begin(Thread *thread, const Stop *stop)
{
    Call *call = &thread->call;
    const bool was_held = call->is_held;
    call->is_held = false;
    conclude(call, was_held ? call->held_result : call_handler(thread, stop));
}

static const Syscall *futex_wake_row(const Thread *thread)
{
    if ((uint32_t)thread->regs->r[1] != FUTEX_WAKE_PRIVATE)
        return NULL;
    const Syscall *row = syscall_numbered(thread->process, number_of_call(thread));
    return row && row->handler == sys_futex ? row : NULL;
}

/*
 * Failures, waits and signals are all left to `conclude`. So is every call in the sandbox, which
 * may take a snapshot in the middle of a read.
 */
bool call_try_in_run(Thread *thread, const Stop *stop)
{
    Call *call = &thread->call;
    Process *process = thread->process;
    const Syscall *row =
        simple_syscall_numbered(process, number_of_call(thread)) ?: futex_wake_row(thread);
    if (!row || stop->svc || machine_traces(process->machine, EVENT_SYSCALL) ||
        host_has_sandbox(process->host))
        return false;
    scheduler_begin_call(process->scheduler);
    start_call(thread, stop, row);
    const unsigned to_convert = widen_arguments(call);
    if (machine_wants_inputs(process->machine))
        call_note_inputs(call);
    int64_t result = convert_arguments(call, to_convert) ?: row->handler(call);
    call->is_held = result < 0 || signals_due(thread) ||
                    !scheduler_continue_burst(process->scheduler) ||
                    (result = copy_results(call, result)) < 0;
    call->held_result = result;
    if (!call->is_held) {
        release_arguments(call);
        thread->regs->r[0] = truncate_to_word(process, result);
    }
    scheduler_end_call(process->scheduler, call->is_held ? stop : NULL);
    return true;
}

void call_retry(Thread *thread)
{
    Call *call = &thread->call;
    call->retried = true;
    conclude(call, call->row->handler(call));
}

int64_t call_forward(Call *call)
{
    return host_call(call->process->host, call->row->host_number, call->host);
}

int64_t call_forward_waiting(Call *call)
{
    return call_host_waiting(call, call->row->host_number, call->host, RESULT_RESTARTABLE);
}
