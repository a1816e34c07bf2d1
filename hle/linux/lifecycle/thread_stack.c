/* Works out where a new thread's stack ends, since clone gives only its top. */
#include "core/machine/enlarge.h"
#include "hle/linux/lifecycle/lifecycle.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* glibc and musl keep their record of a thread just below its thread pointer. */
    RECORD_SIZE = 2048,
    /* musl starts a thread a few words below the top that it records. */
    MAX_START_ARGUMENTS = 256,
    MAX_UNEXPLAINED_TOP = 64 << 10,
};

/* PTHREAD_STACK_MIN */
static const uint64_t least_in_glibc[] = {[ARCH_ARM] = 16384, [ARCH_AARCH64] = 131072};
static const uint64_t least_in_musl = 2048;

typedef struct Extent {
    GuestAddr limit;  /* 0 if it is unknown */
    uint64_t asked;   /* the size that the program asked for */
    GuestAddr record; /* of the two words in which libc says where it is, or 0 */
    bool is_musl;
} Extent;

static bool is_writable(Process *process, GuestAddr limit, GuestAddr top)
{
    return limit < top &&
           mem_accessible(process->memory, limit, top - limit, ACCESS_WRITE) == top - limit;
}

/* glibc records the block, its size and its guard's; the record is at the block's end. */
static Extent as_glibc_block(const Registers *regs, const uint64_t words[3])
{
    const uint64_t block = words[0], size = words[1], guard = words[2];
    const bool fits = block < regs->sp && guard < regs->sp - block &&
                      guard % GUEST_PAGE_SIZE == 0 && regs->sp < regs->tls &&
                      size > regs->tls - block;
    return fits ? (Extent){block + guard, size - guard, .is_musl = false} : (Extent){0};
}

/* musl records the top and the size. */
static Extent as_musl_stack(const Registers *regs, const uint64_t words[2])
{
    const uint64_t top = words[0], size = words[1];
    const bool fits =
        top - regs->sp <= MAX_START_ARGUMENTS && size > MAX_START_ARGUMENTS && size < top;
    return fits ? (Extent){top - size, size, .is_musl = true} : (Extent){0};
}

/* The only way to learn of a stack from pthread_attr_setstack, which has no guard. */
static Extent from_thread_record(Process *process, const Registers *regs)
{
    const unsigned word_size = process->word_size;
    uint64_t words[3] = {0};
    for (GuestAddr at = regs->tls - word_size; regs->tls - at <= RECORD_SIZE; at -= word_size) {
        memmove(words + 1, words, 2 * sizeof words[0]);
        if (!read_word(process, at, &words[0]))
            break;
        Extent extent = as_musl_stack(regs, words);
        if (!extent.limit)
            extent = as_glibc_block(regs, words);
        extent.record = at;
        if (extent.limit && is_writable(process, extent.limit, extent.limit + extent.asked))
            return extent;
    }
    return (Extent){0};
}

/* A mapping that holds nothing but the stack, above an inaccessible one. */
static Extent from_guard(Process *process, GuestAddr top)
{
    const Region *region = mem_region_at(process->memory, top - 1);
    const Region *below = region ? mem_region_at(process->memory, region->start - 1) : NULL;
    if (!below || below->permissions != PERM_NONE || region->kind != REGION_ANONYMOUS ||
        region->end - top > MAX_UNEXPLAINED_TOP || region->end - top > top - region->start)
        return (Extent){0};
    return (Extent){region->start, region->end - region->start, .record = 0};
}

static void write_record(Thread *thread, const uint64_t words[2])
{
    const unsigned word_size = thread->process->word_size;
    for (size_t i = 0; i < 2; i++)
        try_copy_out(thread->process, thread->moved_record.address + i * word_size, &words[i],
                     word_size);
}

/* pthread_getattr_np reads libc's record, and glibc asserts at a thread's end that SP agrees. */
static void record_move(Thread *thread, const StackSpec *spec)
{
    Process *process = thread->process;
    const GuestAddr record = thread->moved_record.address;
    uint64_t *original = thread->moved_record.words;
    if (!record || !read_word(process, record, &original[0]) ||
        !read_word(process, record + process->word_size, &original[1]))
        return;
    /* musl records the top, and glibc the bottom. */
    const bool is_musl = original[0] >= spec->moved_from;
    thread->moved_record.is_needed_again = !is_musl;
    const GuestAddr start = align_down(spec->top, GUEST_PAGE_SIZE) - spec->enlarged_size;
    const uint64_t size = spec->enlarged_size + GUEST_PAGE_SIZE;
    write_record(thread, (uint64_t[]){is_musl ? start + size : start, size});
}

bool thread_stack_enlarge(Thread *thread, const Fault *fault)
{
    Machine *machine = thread->process->machine;
    const Stack *stack = machine_thread_stack(machine, thread->task->thread);
    const StackKind kind = stack_spec(stack)->kind;
    if ((kind != STACK_THREAD && kind != STACK_SIGNAL) ||
        !machine_move_overflowing_stack(machine, thread->task->thread, fault))
        return false;
    if (stack == thread->stack)
        record_move(thread, stack_spec(stack));
    return true;
}

/* libc puts a guard below the stacks that it makes. One without may be the program's own memory. */
static bool has_guard(Process *process, GuestAddr limit)
{
    const Region *below = mem_region_at(process->memory, limit - 1);
    return below && below->permissions == PERM_NONE;
}

void thread_stack_end(Thread *thread)
{
    /* A detached musl thread has unmapped its record by now, and the place may be another's. */
    if (thread->moved_record.is_needed_again)
        write_record(thread, thread->moved_record.words);
}

void thread_stack_declare(Thread *thread, Thread *creator)
{
    Process *process = thread->process;
    const Registers *regs = thread->regs;
    if (regs->sp == creator->regs->sp)
        return;
    Extent extent =
        regs->tls != creator->regs->tls ? from_thread_record(process, regs) : (Extent){0};
    if (!extent.limit)
        extent = from_guard(process, regs->sp);

    StackSpec spec = {
        .kind = STACK_THREAD,
        .thread = thread->task->thread->id,
        .top = regs->sp,
        .size = extent.limit ? regs->sp - extent.limit : 0,
        .least = extent.is_musl ? least_in_musl : least_in_glibc[process->arch],
        .origin = machine_stack_origin(process->machine, creator->task->thread, 1),
        .setting = "pthread_attr_setstacksize",
    };
    spec.overhead = extent.asked - spec.size;
    const Optional cap = process->run->options->thread_stack_size;
    if (cap.given && cap.value < spec.top && (!spec.size || cap.value < spec.size))
        spec.size = cap.value;
    thread->moved_record.address = extent.record;
    if (has_guard(process, extent.limit))
        machine_move_stack(process->machine, &spec);
    if (spec.moved_from)
        record_move(thread, &spec);
    thread->regs->sp = spec.top;
    thread->stack = stacks_declare(process->machine->stacks, &spec);
}
