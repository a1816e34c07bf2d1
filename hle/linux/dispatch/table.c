/* Expands syscalls.def into the table of system calls. */
#include "hle/linux/base/syscall.h"
#include "hle/linux/dispatch/dispatch.h"
#include "hle/linux/files/files.h"
#include "hle/linux/ipc/ipc.h"
#include "hle/linux/lifecycle/lifecycle.h"
#include "hle/linux/memory/memory.h"
#include "hle/linux/net/sockets.h"
#include "hle/linux/process/process.h"
#include "hle/linux/signals/signals.h"
#include "hle/linux/time/time.h"

#include <fcntl.h>
#include <sched.h>
#include <time.h>

#define ARGUMENT(kind_name, ...)                                                                   \
    {                                                                                              \
        .kind = ARG_##kind_name, __VA_ARGS__                                                       \
    }

#define NONE NO_NUMBER
#define VOID ARGUMENT(END)
#define FIXED(constant) ARGUMENT(FIXED, .value = constant)
#define CWD FIXED(AT_FDCWD)
#define INT ARGUMENT(INT)
#define UINT ARGUMENT(UNSIGNED)
#define NAMED(table) ARGUMENT(INT, .names = &names_##table)
#define FLAGS NAMED(none)
#define SIGNAL NAMED(signal)
#define CLOCK NAMED(clock)
#define AT_FLAGS NAMED(at)
#define MODE ARGUMENT(MODE)
#define LONG ARGUMENT(LONG)
#define SIZE ARGUMENT(SIZE)
#define INT64 ARGUMENT(INT64)
#define PTR ARGUMENT(POINTER)
#define FD ARGUMENT(DESCRIPTOR)
#define DIRFD ARGUMENT(DESCRIPTOR, .names = &names_directory)
#define PID ARGUMENT(PID)
#define OPEN_FLAGS ARGUMENT(OPEN_FLAGS, .names = &names_open)
#define CREATE_FLAGS ARGUMENT(OPEN_FLAGS, .names = &names_descriptor)
#define STRING ARGUMENT(STRING)
#define OPT_STRING ARGUMENT(STRING, .optional = true)
#define STRINGS ARGUMENT(STRINGS)
/* Of something to read, which the sysroot may have; the second does not follow a last link. */
#define PATH ARGUMENT(PATH, .value = PATH_FOLLOW)
#define LINK_PATH ARGUMENT(PATH, .value = PATH_NO_FOLLOW)
/* Of something to create or change, and of a name to remove or move. */
#define HOST_PATH ARGUMENT(PATH, .value = PATH_ON_HOST)
#define ENTRY_PATH ARGUMENT(PATH, .value = PATH_OF_ENTRY)
#define OPT_PATH ARGUMENT(PATH, .value = PATH_ON_HOST, .optional = true)
#define STRUCTURE(name, ...) ARGUMENT(STRUCTURE, .layout = &layout_##name, __VA_ARGS__)
#define IN(name) STRUCTURE(name, .in = true)
#define OUT(name) STRUCTURE(name, .out = true)
#define OPT_IN(name) STRUCTURE(name, .in = true, .optional = true)
#define OPT_OUT(name) STRUCTURE(name, .out = true, .optional = true)
#define OPT_INOUT(name) STRUCTURE(name, .in = true, .out = true, .optional = true)
#define MAYBE_OUT(name) STRUCTURE(name, .optional = true) /* the handler calls call_store */
#define BYTES_IN ARGUMENT(BYTES, .in = true)
#define BYTES_OUT ARGUMENT(BYTES, .out = true)
#define BUFFER_IN ARGUMENT(BUFFER, .in = true)
#define BUFFER_OUT ARGUMENT(BUFFER, .out = true)

static int64_t absent(Call *call)
{
    (void)call;
    return -ENOSYS;
}

static int64_t missing(Call *call)
{
    return CALL_UNIMPLEMENTED(call, ENOSYS, "the system call %s", call->row->name);
}

bool call_is_absent(const Call *call)
{
    return call->row->handler == absent || call->row->handler == missing;
}

#define ROW(name, arm, a64, handler, host_number, is_address, ...)                                 \
    {name,         {[ARCH_ARM] = arm, [ARCH_AARCH64] = a64}, handler, host_number, is_address,     \
     {__VA_ARGS__}},

static const Syscall syscalls[] = {
    {0},
#define SYSCALL(name, arm, a64, handler, ...) ROW(#name, arm, a64, handler, 0, false, __VA_ARGS__)
#define ADDRESS(name, arm, a64, handler, ...) ROW(#name, arm, a64, handler, 0, true, __VA_ARGS__)
#define FORWARD(name, arm, a64, host, ...)                                                         \
    ROW(#name, arm, a64, call_forward, SYS_##host, false, __VA_ARGS__)
#define WAITING(name, arm, a64, host, ...)                                                         \
    ROW(#name, arm, a64, call_forward_waiting, SYS_##host, false, __VA_ARGS__)
#define ABSENT(name, arm, a64) ROW(#name, arm, a64, absent, 0, false, PTR, PTR, PTR)
#define MISSING(name, arm, a64) ROW(#name, arm, a64, missing, 0, false, PTR, PTR, PTR)
#include "hle/linux/dispatch/syscalls.def"
};

/* ARM's private calls take the places after the others. */
static uint64_t place_of(uint64_t number)
{
    if (number < SYSCALL_NUMBERS)
        return number;
    if (number - ARM_PRIVATE_BASE < ARM_PRIVATE_CALLS)
        return SYSCALL_NUMBERS + number - ARM_PRIVATE_BASE;
    return SYSCALL_NUMBERS + ARM_PRIVATE_CALLS;
}

enum {
    SIMPLE = 1 << 15 /* a mark beside the index of a row */
};

/* The calls that programs make by the thousand. */
static bool is_simple(Handler *handler)
{
    static Handler *const handlers[] = {
        sys_read,   sys_write,   sys_pread,         sys_pwrite,       sys_readv,   sys_writev,
        sys_lseek,  sys_llseek,  sys_fstat,         sys_statx,        sys_fstatat, sys_getpid,
        sys_gettid, sys_getppid, sys_clock_gettime, sys_gettimeofday,
    };
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (handlers[i] == handler)
            return true;
    }
    return false;
}

void syscalls_index(Process *process)
{
    uint16_t *rows =
        arena_alloc(process->arena, (SYSCALL_NUMBERS + ARM_PRIVATE_CALLS + 1) * sizeof *rows);
    for (size_t row = 1; row < COUNT_OF(syscalls); row++) {
        const int number = syscalls[row].number[process->arch];
        if (number != NO_NUMBER)
            rows[place_of(number)] = row | (is_simple(syscalls[row].handler) ? SIMPLE : 0);
    }
    process->rows = rows;
}

const Syscall *syscall_numbered(const Process *process, uint64_t number)
{
    const uint16_t row = process->rows[place_of(number)] & ~SIMPLE;
    return row ? &syscalls[row] : NULL;
}

const Syscall *simple_syscall_numbered(const Process *process, uint64_t number)
{
    const uint16_t row = process->rows[place_of(number)];
    return row & SIMPLE ? &syscalls[row & ~SIMPLE] : NULL;
}
