/* The process: its program, threads, children, identity and limits. */
#pragma once

#include "hle/linux/state.h"

#include <stdio.h>
#include <sys/utsname.h>

enum {
    /* Linux's ids are all below this, so those that we make up name no other process. */
    PID_LIMIT = 1 << 22,
    SEEDED_PID = PID_LIMIT,
    SEEDED_PARENT_PID = PID_LIMIT + 1,
};
#define DEFAULT_STACK_SIZE (8ULL << 20)
#define UNLIMITED UINT64_MAX

/* program.c */

enum {
    MAX_ARGUMENT_BYTES = 6 << 20
};

/* What an exec comes to, once `#!` lines have been followed. The strings are in the arena. */
typedef struct Program {
    char *path; /* on the host */
    char *name; /* as the guest gave it */
    char **argv;
    size_t argc;
    bool is_guest; /* an ARM program, and not one for the host */
} Program;

void program_add_argument(Process *process, Program *program, const char *argument);
/* Replaces a script by its interpreter. 0 or a negative errno. */
int program_resolve(Process *process, Program *program);
void program_free(Process *process, Program *program);
/* Finds the file's dynamic loader, and with it the default sysroot if none is set. */
bool program_find_loader(Process *process, const ElfFile *elf, char *path, Failure *failure);

/* image.c */

/* Maps the program, its loader (or NULL) and its stack, and points the thread at its start. */
bool image_load(Thread *thread, const Program *program, const ElfFile *elf, const ElfFile *loader,
                Failure *failure);

/* exec.c */

/* Reads what the process kept across an exec of ours. */
void exec_inherit(Process *process, const char *state, Program *program);

/* fork.c */

/* At the end of a vfork child that did not exec: lets its parent go on. */
void vfork_release_parent(Process *process);
int64_t fork_process(Call *call);

/* kernel_pages.c */

MUST_CHECK bool kernel_pages_map(Process *process);
GuestAddr kernel_signal_return(const Process *process, bool has_siginfo);

/* threads.c */

Thread *thread_create(Process *process, int tid);
/* Frees our record of it, but leaves its task to the scheduler. */
void thread_forget(Thread *thread);
void thread_change_id(Thread *thread, int tid);
void thread_set_name(Thread *thread, const char *name);
Thread *thread_with_id(const Process *process, int64_t tid);
/* Gives a new thread or process what clone's arguments ask for. */
void thread_apply_clone(Thread *thread, const Call *call);

/* cores.c */

/* Copies the mask. With NULL the thread has the host's. */
void cores_set(Thread *thread, const uint8_t *mask);
/* For the thread that is left after a fork or an exec. */
void cores_impose(const Thread *thread);

/* thread_stack.c */

/* Declares the stack that `creator` has just given to `thread`. */
void thread_stack_declare(Thread *thread, Thread *creator);
/* Before other threads can learn that it has ended. */
void thread_stack_end(Thread *thread);

/* futex.c */

void futex_cancel_wait(Thread *thread);
/* Marks the thread's robust mutexes as abandoned, and wakes their waiters. */
void futex_release_robust(Thread *thread);
void futex_wake_one(Process *process, GuestAddr address);
void futex_describe_wait(const Thread *thread, char *text, size_t room);

/* identity.c */

int pid_to_host(Process *process, int pid);
int pid_from_host(const Process *process, int pid);
struct utsname system_names(Process *process);
/* How many random bytes it wrote, or -EFAULT. */
int64_t fill_with_entropy(Process *process, GuestAddr address, uint64_t size);

static inline int process_id(const Process *process)
{
    return pid_from_host(process, process->host_pid);
}

/* limits.c */

Limit limit_get(Process *process, int resource);
uint64_t limit_main_stack_size(Process *process);
/* Gives the host process its own limits back, so that we can read symbols and write reports. */
void limits_lift(Process *process);
/* Puts the guest's limits on the host process; for a host program, `all` of them. */
void limits_impose(Process *process, bool all);

/* cpu_info.c */

/* AT_HWCAP is `word` 0, and AT_HWCAP2 is 1. */
uint64_t cpu_hwcap(const Process *process, unsigned word);
const char *cpu_platform(const Process *process);
const char *cpu_machine_name(const Process *process);
void cpu_write_info(Process *process, FILE *out);
