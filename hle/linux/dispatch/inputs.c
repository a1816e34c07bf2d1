/* Tells tools which registers and which memory decide what a system call does. */
#include "hle/linux/base/syscall.h"
#include "hle/linux/dispatch/dispatch.h"

#include <limits.h>
#include <poll.h>
#include <string.h>

typedef struct Exception {
    const char *call;
    unsigned always_used; /* C libraries pass the later arguments on even where there are none */
    enum {
        NO_BUFFERS,
        VECTORS,    /* its second argument is an array of iovec */
        MESSAGE,    /* or a msghdr that points to one */
        POLL_LIST,  /* its first is an array of pollfd */
        HAS_PADDING /* its bytes are a structure, such as a socket's address */
    } buffers;
} Exception;

static const Exception exceptions[] = {
    {"openat", 3, NO_BUFFERS},     {"open", 3, NO_BUFFERS},         {"mq_open", 2, NO_BUFFERS},
    {"fcntl", 2, NO_BUFFERS},      {"fcntl64", 2, NO_BUFFERS},      {"ioctl", 2, NO_BUFFERS},
    {"mremap", 4, NO_BUFFERS},     {"semctl", 3, NO_BUFFERS},       {"clone", 2, NO_BUFFERS},
    {"futex", 3, NO_BUFFERS},      {"futex_time64", 3, NO_BUFFERS}, {"prctl", 1, NO_BUFFERS},
    {"membarrier", 2, NO_BUFFERS}, {"getcpu", 2, NO_BUFFERS},       {"preadv", 4, NO_BUFFERS},
    {"preadv2", 4, NO_BUFFERS},    {"writev", 3, VECTORS},          {"pwritev", 4, VECTORS},
    {"pwritev2", 4, VECTORS},      {"sendmsg", 3, MESSAGE},         {"bind", 3, HAS_PADDING},
    {"connect", 3, HAS_PADDING},   {"setsockopt", 5, HAS_PADDING},  {"poll", 3, POLL_LIST},
    {"ppoll", 5, POLL_LIST},       {"ppoll_time64", 5, POLL_LIST},
};

static void note(const Call *call, InputKind kind, uint64_t place, uint64_t size)
{
    if (kind == INPUT_MEMORY)
        size = mem_accessible(call->process->memory, place, size, ACCESS_READ);
    machine_note_input(call->process->machine, call->thread->task->thread,
                       &(SystemInput){call->row->name, kind, place, size});
}

static void note_vectors(const Call *call, GuestAddr vectors, uint64_t count)
{
    Machine *machine = call->process->machine;
    const uint64_t word = arch_word_size(call->process->arch);
    for (uint64_t i = 0; count <= IOV_MAX && i < count; i++, vectors += 2 * word) {
        note(call, INPUT_MEMORY, vectors, 2 * word);
        note(call, INPUT_MEMORY, machine_word_at(machine, vectors),
             machine_word_at(machine, vectors + word));
    }
}

/* A negative descriptor makes the kernel skip its entry. */
static void note_poll_list(const Call *call, GuestAddr entries, uint32_t count)
{
    struct pollfd entry;
    for (; count-- && mem_peek(call->process->memory, entries, &entry, sizeof entry);
         entries += sizeof entry)
        note(call, INPUT_MEMORY, entries,
             entry.fd < 0 ? sizeof entry.fd : offsetof(struct pollfd, revents));
}

static void note_string(const Call *call, GuestAddr address)
{
    uint64_t length = 0;
    for (char byte = 1; byte && length < PATH_MAX; length++) {
        if (!mem_peek(call->process->memory, address + length, &byte, 1))
            break;
    }
    note(call, INPUT_MEMORY, address, length);
}

/* Of structures, only times are used whole by every call that takes one. */
static void note_time(const Call *call, const Layout *layout, GuestAddr address)
{
    if (layout != &layout_timespec && layout != &layout_timespec64 && layout != &layout_timeval)
        return;
    for (size_t i = 0; i < layout->field_count; i++) {
        const Slot *slot = &layout->fields[i].guest[call->process->arch];
        note(call, INPUT_MEMORY, address + slot->offset, slot->size);
    }
}

static void note_memory(const Call *call, unsigned index)
{
    const Argument *argument = &call->row->arguments[index];
    const GuestAddr address = call->arg[index];
    if (argument->kind == ARG_STRING || argument->kind == ARG_PATH)
        note_string(call, address);
    else if (argument->in && argument->kind == ARG_STRUCTURE)
        note_time(call, argument->layout, address);
    else if (argument->in)
        note(call, INPUT_MEMORY, address, call->arg[index + 1]);
}

void call_note_inputs(const Call *call)
{
    Exception exception = {.always_used = call_is_absent(call) ? 0 : MAX_ARGUMENTS};
    const char *name = call->row->name;
    for (size_t i = 0; i < COUNT_OF(exceptions); i++) {
        if (exceptions[i].call[0] == name[0] && strcmp(exceptions[i].call, name) == 0)
            exception = exceptions[i];
    }
    for (unsigned i = 0, next = 0; i < exception.always_used; i++) {
        const ArgumentKind kind = call->row->arguments[i].kind;
        if (kind == ARG_END || kind == ARG_FIXED)
            continue;
        if (kind == ARG_INT64 && !is_aarch64(call->process)) {
            next = align_up(next, 2);
            note(call, INPUT_REGISTER, next++, sizeof(uint32_t));
        }
        note(call, INPUT_REGISTER, next++, sizeof(uint32_t));
        if (exception.buffers != HAS_PADDING)
            note_memory(call, i);
    }
    Machine *machine = call->process->machine;
    const uint64_t word = arch_word_size(call->process->arch);
    if (exception.buffers == VECTORS)
        note_vectors(call, call->arg[1], call->arg[2]);
    if (exception.buffers == POLL_LIST)
        note_poll_list(call, call->arg[0], (uint32_t)call->arg[1]);
    if (exception.buffers == MESSAGE)
        note_vectors(call, machine_word_at(machine, call->arg[1] + 2 * word),
                     machine_word_at(machine, call->arg[1] + 3 * word));
}
