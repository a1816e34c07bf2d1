// Writes through null with a handler, which then does what argv[1] says, as runtimes do.
#include "check.h"

#include <setjmp.h>
#include <ucontext.h>

static const char *reaction;
static sigjmp_buf escape;

static __attribute__((noipa)) void store(int *where)
{
    *where = 1;
}

static __attribute__((noipa)) void panic(void)
{
    fputs("panic\n", stderr);
    _exit(2);
}

/* As if the faulting instruction had called `panic`, which is Go's way. */
static void call_panic(mcontext_t *machine)
{
#ifdef __aarch64__
    machine->regs[30] = machine->pc;
    machine->pc = (uintptr_t)panic;
#else
    machine->arm_lr = machine->arm_pc;
    machine->arm_pc = (uintptr_t)panic & ~1U;
#endif
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)info;
    if (strcmp(reaction, "abort") == 0)
        abort();
    if (strcmp(reaction, "exit") == 0)
        _exit(3);
    if (strcmp(reaction, "expected") == 0)
        _exit(0);
    if (strcmp(reaction, "recover") == 0)
        siglongjmp(escape, 1);
    if (strcmp(reaction, "panic") == 0)
        call_panic(&((ucontext_t *)context)->uc_mcontext);
    signal(number, SIG_DFL);
    if (strcmp(reaction, "raise") == 0)
        raise(number);
}

int main(int argc, char **argv)
{
    reaction = argv[argc - 1];
    handle(SIGSEGV, on_fault, 0);
    if (!sigsetjmp(escape, 1))
        store(NULL);
    return 4;
}
