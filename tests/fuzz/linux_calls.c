/* A Linux guest that makes random system calls. */
#include "tests/fuzz/caller.h"

#include "hle/linux/dispatch/dispatch.h"

#include <fcntl.h>
#include <linux/sched.h>

enum {
    ARM_NUMBER_REGISTER = 7,
    A64_NUMBER_REGISTER = 8,
    THREAD_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD,
};

/* clang-format off */
static const char *const words[] = {
    "", ".", "..", "/", "file", "folder", "folder/file", "folder/folder", "link", "../guests/arm64",
    "/dev/null", "/dev/zero", "/dev/stdin", "/proc/self", "/proc/self/auxv", "/proc/self/cmdline",
    "/proc/self/exe", "/proc/self/fd", "/proc/self/fd/3", "/proc/self/maps", "/proc/self/mem",
    "/proc/self/stat", "/proc/self/status", "/proc/self/task", "/proc/cpuinfo", NULL};
/* clang-format on */

static const uint64_t numbers[] = {
    AT_FDCWD,     O_CREAT | O_RDWR,
    THREAD_FLAGS, THREAD_FLAGS | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
    0x22, /* private anonymous memory, then the same at a fixed place */
    0x32,
};

static void make_calls(Caller *caller, const char *program, const uint8_t *data, size_t size)
{
    caller->words = words;
    caller->numbers = numbers;
    caller->number_count = COUNT_OF(numbers);
    caller_begin(caller, program, data, size);
    const bool is_arm = caller->run->machine->target.arch == ARCH_ARM;
    Task *task;
    for (int i = 0; i < MOST_CALLS && (task = caller_next(caller)); i++) {
        Registers *regs = &task->thread->regs;
        uint64_t number = read_unsigned(&caller->input, 2) % (SYSCALL_NUMBERS + ARM_PRIVATE_CALLS);
        if (number >= SYSCALL_NUMBERS)
            number += ARM_PRIVATE_BASE - SYSCALL_NUMBERS;
        regs->r[is_arm ? ARM_NUMBER_REGISTER : A64_NUMBER_REGISTER] = number;
        for (size_t r = 0; r < MAX_ARGUMENTS; r++)
            regs->r[r] = caller_value(caller);
        if (caller_call(caller, task, 0) && (int32_t)regs->r[0] > 0)
            caller_remember(caller, regs->r[0]);
    }
    caller_end(caller);
}

void fuzz_arm_calls(const uint8_t *data, size_t size)
{
    static Caller caller;
    make_calls(&caller, "../guests/armhf", data, size);
}

void fuzz_arm64_calls(const uint8_t *data, size_t size)
{
    static Caller caller;
    make_calls(&caller, "../guests/arm64", data, size);
}
