/*
 * Futexes. Waiters on private memory are queued here; those on shared memory wait in the host,
 * where other processes can wake them.
 */
#include "core/machine/ordering.h"
#include "hle/linux/base/durations.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/ipc/ipc.h"
#include "hle/linux/signals/signals.h"
#include "hle/linux/time/time.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>

enum {
    MAX_ROBUST_ENTRIES = 2048,
    COMMAND_LOCK_PI2 = 13,
    /* The mutexes of glibc, musl, Rust and Go spin for less than this before they wait again. */
    RETRY_INSTRUCTIONS = 4000,
};

typedef struct Futex {
    Process *process;
    GuestAddr address;
    uint32_t *shared; /* for the host's futex call, or NULL */
} Futex;

static Futex futex_at(Process *process, GuestAddr address, bool private)
{
    return (Futex){process, address, private ? NULL : mem_shared_address(process->memory, address)};
}

static struct FutexQueue *queue_of(Process *process, GuestAddr address)
{
    struct FutexQueue *queue =
        &process->futex_queues[(address * 0x9e3779b97f4a7c15ULL >> 32) % FUTEX_BUCKETS];
    if (TAILQ_EMPTY(queue))
        TAILQ_INIT(queue);
    return queue;
}

static void enqueue(Thread *thread, GuestAddr address)
{
    struct FutexQueue *queue = queue_of(thread->process, address);
    thread->futex.address = address;
    thread->futex.queued = true;
    TAILQ_INSERT_TAIL(queue, thread, futex.link);
}

void futex_cancel_wait(Thread *thread)
{
    if (thread->futex.queued) {
        struct FutexQueue *queue = queue_of(thread->process, thread->futex.address);
        TAILQ_REMOVE(queue, thread, futex.link);
    }
    thread->futex.queued = false;
}

/* Wakes up to `count` waiters, then moves up to `moves` more to `target`. */
static int64_t wake_private(const Futex *futex, int64_t count, uint32_t bitset, int64_t moves,
                            GuestAddr target)
{
    int64_t done = 0;
    for (Thread *thread = TAILQ_FIRST(queue_of(futex->process, futex->address)), *next;
         thread && done < count + moves; thread = next) {
        next = TAILQ_NEXT(thread, futex.link);
        if (thread->futex.address != futex->address || !(thread->futex.bitset & bitset))
            continue;
        if (done++ < count) {
            futex_cancel_wait(thread);
            thread->futex.woken = true;
            call_wake(thread);
            /* The lock is free now, and may not be when the waker's turn ends by itself. */
            if (thread->futex.is_starved)
                scheduler_hand_over(futex->process->scheduler, thread->task);
        } else if (target != futex->address) {
            futex_cancel_wait(thread);
            enqueue(thread, target);
        }
    }
    return done;
}

static int64_t wake(const Futex *futex, int32_t count, uint32_t bitset)
{
    if (futex->shared)
        return HOST_CALL(futex->process->host, SYS_futex, futex->shared, FUTEX_WAKE_BITSET, count,
                         NULL, NULL, bitset);
    return wake_private(futex, count > 0 ? count : 1, bitset, 0, 0);
}

/* For the kernel's own wakes, which do not know how the waiter waits. */
void futex_wake_one(Process *process, GuestAddr address)
{
    const Futex futex = futex_at(process, address, false);
    if (!wake_private(&futex, 1, FUTEX_BITSET_MATCH_ANY, 0, 0) && futex.shared)
        wake(&futex, 1, FUTEX_BITSET_MATCH_ANY);
}

static int64_t wait_shared(Call *call, const Futex *futex, uint32_t expected, uint32_t bitset,
                           int64_t interrupted)
{
    if (!call->state)
        call->state = call_scratch(call, sizeof(struct timespec));
    struct timespec *until = call->has_deadline ? call->state : NULL;
    if (until && !call->on_helper) {
        uint64_t now = 0;
        if (CALL_HOST(call, clock_gettime, CLOCK_MONOTONIC, until) != 0 ||
            !time_from_timespec(until, &now))
            return -EINVAL;
        *until = timespec_of(time_add(now, call_time_left(call)));
    }
    return call_host_waiting(
        call, SYS_futex,
        HOST_ARGUMENTS(futex->shared, FUTEX_WAIT_BITSET, expected, until, NULL, bitset),
        interrupted);
}

/* Whether the thread has done nothing since its last wake but find the same futex as it was. */
static bool is_futile_retry(const Thread *thread, GuestAddr address, uint32_t expected)
{
    const FutexWait *last = &thread->futex;
    return last->resumed_at && last->address == address && last->expected == expected &&
           thread->process->machine->instructions - last->resumed_at < RETRY_INSTRUCTIONS;
}

static int64_t wait_on(Call *call, const Futex *futex, uint32_t expected, uint32_t bitset)
{
    Thread *thread = call->thread;
    const int64_t interrupted = call->has_deadline ? -EINTR : RESULT_RESTARTABLE;
    if (thread->futex.woken) {
        thread->futex.woken = false;
        thread->futex.resumed_at = call->process->machine->instructions;
        return 0;
    }
    if (call->on_helper || (futex->shared && !thread->futex.queued))
        return wait_shared(call, futex, expected, bitset, interrupted);
    if (!thread->futex.queued) {
        uint32_t value;
        if (copy_in(call->process, futex->address, &value, sizeof value) != 0)
            return -EFAULT;
        if (value != expected)
            return -EAGAIN;
        thread->futex.is_starved = is_futile_retry(thread, futex->address, expected);
        thread->futex.expected = expected;
        thread->futex.bitset = bitset;
        enqueue(thread, futex->address);
    }
    const int64_t result =
        call_timed_out(call) ? -ETIMEDOUT : call_wait(call, NULL, 0, interrupted);
    if (result != RESULT_PARKED)
        futex_cancel_wait(thread);
    return result;
}

/* Atomic against other processes. 1 if it stored, 0 if `*seen` was out of date, or -EFAULT. */
static int exchange(Process *process, GuestAddr address, uint32_t *seen, uint32_t value)
{
    struct iovec span;
    uint32_t present;
    if (copy_in(process, address, &present, sizeof present) != 0 ||
        mem_spans(process->memory, address, sizeof value, ACCESS_WRITE, &span, 1) != 1)
        return -EFAULT;
    const bool stored = __atomic_compare_exchange_n((uint32_t *)span.iov_base, seen, value, false,
                                                    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    mem_wrote(process->memory, address, sizeof value);
    return stored;
}

static int64_t requeue(Call *call, const Futex *futex, const Futex *target, bool compare)
{
    const int32_t count = call->arg[2], moves = call->arg[3];
    uint32_t value;
    if (count < 0 || moves < 0 || target->address % sizeof value)
        return -EINVAL;
    if (compare && copy_in(call->process, futex->address, &value, sizeof value) != 0)
        return -EFAULT;
    if (compare && value != call->arg[5])
        return -EAGAIN;
    if (!futex->shared && !target->shared)
        return wake_private(futex, count, FUTEX_BITSET_MATCH_ANY, moves, target->address);
    /* Waking those that would have moved is allowed, as any waiter may wake for no reason. */
    return wake(futex, min_u64((uint64_t)count + moves, INT_MAX), FUTEX_BITSET_MATCH_ANY);
}

static int64_t wake_with_operation(Call *call, const Futex *first, const Futex *second)
{
    const uint32_t code = call->arg[5];
    const unsigned operation = code >> 28 & 7, comparison = code >> 24 & 15;
    const int32_t threshold = (int32_t)(code << 20) >> 20;
    uint32_t operand = (int32_t)(code << 8) >> 20, seen = 0;
    if (code >> 28 & FUTEX_OP_OPARG_SHIFT)
        operand = 1U << (operand & 31);
    if (second->address % sizeof seen)
        return -EINVAL;
    if (operation > FUTEX_OP_XOR || comparison > FUTEX_OP_CMP_GE)
        return -ENOSYS;
    for (int stored = 0; stored != 1;) {
        const uint32_t results[] = {operand, seen + operand, seen | operand, seen & ~operand,
                                    seen ^ operand};
        if ((stored = exchange(call->process, second->address, &seen, results[operation])) < 0)
            return stored;
    }
    const int32_t old = seen;
    const bool holds[] = {old == threshold, old != threshold,
                          old<threshold, old <= threshold, old> threshold, old >= threshold};
    const int64_t woken = wake(first, call->arg[2], FUTEX_BITSET_MATCH_ANY);
    return woken + (holds[comparison] ? wake(second, call->arg[3], FUTEX_BITSET_MATCH_ANY) : 0);
}

static void note_order(Thread *thread, Ordering ordering, GuestAddr word)
{
    machine_note_order(thread->process->machine, thread->task->thread, ordering, word);
}

/* All threads have one priority, so there is none to inherit, and the waiter takes the lock. */
static int64_t lock_with_owner(Call *call, const Futex *futex, bool may_wait)
{
    Thread *thread = call->thread;
    uint32_t seen = call->progress;
    for (bool waiting = call->retried;;) {
        if (waiting) {
            call->progress = seen;
            const int64_t result = wait_on(call, futex, seen, FUTEX_BITSET_MATCH_ANY);
            if (result == -EINTR || result == RESULT_RESTARTABLE)
                return RESULT_REPEAT;
            if (result != 0 && result != -EAGAIN)
                return result;
            if (copy_in(call->process, futex->address, &seen, sizeof seen) != 0)
                return -EFAULT;
        }
        const uint32_t owner = seen & FUTEX_TID_MASK;
        if (owner == (uint32_t)thread->tid)
            return -EDEADLK;
        if (owner && !may_wait)
            return -EAGAIN;
        const uint32_t others = owner || call->progress ? FUTEX_WAITERS : 0;
        const uint32_t value = seen | others | (owner ? 0 : thread->tid);
        const int stored = exchange(call->process, futex->address, &seen, value);
        if (stored > 0 && !owner)
            note_order(thread, ORDER_ACQUIRE_WORD, futex->address);
        if (stored < 0 || (stored && !owner))
            return stored < 0 ? stored : 0;
        waiting = stored;
        seen = stored ? value : seen;
    }
}

static int64_t unlock_with_owner(Call *call, const Futex *futex)
{
    uint32_t seen = call->thread->tid;
    for (int stored = 0; stored != 1;) {
        if ((seen & FUTEX_TID_MASK) != (uint32_t)call->thread->tid)
            return -EPERM;
        if ((stored = exchange(call->process, futex->address, &seen, 0)) < 0)
            return stored;
    }
    note_order(call->thread, ORDER_RELEASE_WORD, futex->address);
    /* All of them, as one that then timed out would leave the rest asleep. */
    wake(futex, INT_MAX, FUTEX_BITSET_MATCH_ANY);
    return 0;
}

static int read_timeout(Call *call, const Layout *layout, int command)
{
    struct timespec given;
    uint64_t time;
    if (!call->arg[3] || call->retried)
        return 0;
    if (layout_read(call->process, layout, call->arg[3], &given) != 0)
        return -EFAULT;
    if (!time_from_timespec(&given, &time))
        return -EINVAL;
    const bool real = (call->arg[1] & FUTEX_CLOCK_REALTIME) || command == FUTEX_LOCK_PI;
    if (command == FUTEX_WAIT)
        call_set_timeout(call, time);
    else
        call_set_deadline(
            call, clock_deadline(call->thread, real ? CLOCK_REALTIME : CLOCK_MONOTONIC, time));
    return 0;
}

/* A word is the same futex under any tag. */
static GuestAddr futex_address(const Call *call, unsigned index)
{
    const GuestAddr address = call->arg[index];
    return call->thread->passes_tagged_addresses ? without_tag(address) : address;
}

static int64_t serve(Call *call, const Layout *timeout_layout)
{
    const int command = call->arg[1] & FUTEX_CMD_MASK;
    const bool private = call->arg[1] & FUTEX_PRIVATE_FLAG;
    const bool has_bitset = command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET;
    const uint32_t bitset = has_bitset ? call->arg[5] : FUTEX_BITSET_MATCH_ANY;
    const Futex futex = futex_at(call->process, futex_address(call, 0), private);
    if (futex.address % sizeof(uint32_t) || !bitset)
        return -EINVAL;
    if (!private && !call->retried &&
        !mem_accessible(call->process->memory, futex.address, 1, ACCESS_READ))
        return -EFAULT;
    int error;
    switch (command) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        error = read_timeout(call, timeout_layout, command);
        return error ? error : wait_on(call, &futex, call->arg[2], bitset);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return wake(&futex, call->arg[2], bitset);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
    case FUTEX_WAKE_OP: {
        const Futex second = futex_at(call->process, futex_address(call, 4), private);
        return command == FUTEX_WAKE_OP
                   ? wake_with_operation(call, &futex, &second)
                   : requeue(call, &futex, &second, command == FUTEX_CMP_REQUEUE);
    }
    case FUTEX_LOCK_PI:
    case COMMAND_LOCK_PI2:
        error = read_timeout(call, timeout_layout, command);
        return error ? error : lock_with_owner(call, &futex, true);
    case FUTEX_TRYLOCK_PI:
        return lock_with_owner(call, &futex, false);
    case FUTEX_UNLOCK_PI:
        return unlock_with_owner(call, &futex);
    default:
        return CALL_UNIMPLEMENTED(call, ENOSYS, "the futex operation %d", command);
    }
}

int64_t sys_futex(Call *call)
{
    return serve(call, &layout_timespec);
}

int64_t sys_futex_time64(Call *call)
{
    return serve(call, &layout_timespec64);
}

/* A checked mutex holds its owner's id; glibc's plain one has it after the lock and a count. */
static const Thread *mutex_owner(Process *process, GuestAddr address)
{
    const uint32_t contended = 2;
    uint32_t words[3];
    if (!mem_read(process->memory, address, words, sizeof words))
        return NULL;
    return thread_with_id(process, words[0] == contended ? words[2] : words[0] & FUTEX_TID_MASK);
}

void futex_describe_wait(const Thread *thread, char *text, size_t capacity)
{
    Process *process = thread->process;
    const GuestAddr address = thread->futex.address;
    const Thread *owner = mutex_owner(process, address);
    if (owner && owner->clear_tid == address) {
        snprintf(text, capacity, "thread %" PRIu32 " to end", owner->task->thread->id);
        return;
    }
    Symbol symbol;
    const bool named = symbols_at(process->machine->symbols, address, &symbol);
    const int length =
        snprintf(text, capacity, "the %s at %#" PRIx64 "%s%.100s%s", owner ? "mutex" : "futex",
                 address, named ? " (" : "", named ? symbol.name : "", named ? ")" : "");
    if (owner && (size_t)length < capacity)
        snprintf(text + length, capacity - length, ", which thread %" PRIu32 " holds",
                 owner->task->thread->id);
}

static void abandon(Thread *thread, GuestAddr address, bool was_changing)
{
    Process *process = thread->process;
    uint32_t seen;
    if (address % sizeof seen || copy_in(process, address, &seen, sizeof seen) != 0)
        return;
    if (was_changing && !(seen & FUTEX_TID_MASK))
        futex_wake_one(process, address);
    while ((seen & FUTEX_TID_MASK) == (uint32_t)thread->tid) {
        const int stored =
            exchange(process, address, &seen, (seen & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
        if (stored > 0)
            note_order(thread, ORDER_RELEASE_WORD, address);
        if (stored > 0 && (seen & FUTEX_WAITERS))
            futex_wake_one(process, address);
        if (stored)
            return;
    }
}

/* The head is a link, the offset from a link to its futex, and the entry being changed. */
void futex_release_robust(Thread *thread)
{
    Process *process = thread->process;
    const GuestAddr head = thread->robust_list, flag_bit = 1;
    uint64_t entry, offset, changing;
    if (!head || !read_word(process, head, &entry) ||
        !read_word(process, head + process->word_size, &offset) ||
        !read_word(process, head + 2ULL * process->word_size, &changing))
        return;
    changing &= ~flag_bit;
    for (unsigned i = 0; i < MAX_ROBUST_ENTRIES && (entry &= ~flag_bit) != head; i++) {
        const GuestAddr present = entry;
        const bool linked = read_word(process, present, &entry);
        if (present != changing)
            abandon(thread, truncate_to_word(process, present + offset), false);
        if (!linked)
            break;
    }
    if (changing)
        abandon(thread, truncate_to_word(process, changing + offset), true);
}

int64_t sys_set_robust_list(Call *call)
{
    if (call->arg[1] != 3LL * call->process->word_size)
        return -EINVAL;
    call->thread->robust_list = call->arg[0];
    return 0;
}

int64_t sys_get_robust_list(Call *call)
{
    const Thread *thread =
        call->arg[0] ? thread_with_id(call->process, call->arg[0]) : call->thread;
    if (!thread)
        return -ESRCH;
    *(uint64_t *)call->data[1] = thread->robust_list;
    *(uint64_t *)call->data[2] = 3ULL * call->process->word_size;
    return 0;
}
