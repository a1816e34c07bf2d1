/*
 * Does one of everything that a recording has to hold: an execve, input, changes to the memory map,
 * a thread, a signal on a stack of its own and a crash. With no C library, its recordings are
 * small.
 */
// rom: -nostdlib -fno-builtin -Wl,-z,max-page-size=4096 arm64:dynamic arm64:-static-pie
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifdef __aarch64__
#define REGISTER(n) "x" #n
#define ENTER_KERNEL "mov x8, %[number]; svc 0;"
#define CALL_IN_NEW_THREAD "cbnz x0, 1f; bl worker; 1:"
#define CLOBBERED "x8", "cc", "memory"
#define SYS_MAP SYS_mmap
#else
#define REGISTER(n) "r" #n
#define ENTER_KERNEL "mov ip, r7; mov r7, %[number]; svc 0; mov r7, ip;"
#define CALL_IN_NEW_THREAD "cmp r0, #0; bne 1f; bl worker; 1:"
#define CLOBBERED "ip", "cc", "memory"
#define SYS_MAP SYS_mmap2
#endif

/* `after` is assembly that follows the call. */
#define SYSTEM_CALL(after, call, ...)                                                              \
    ({                                                                                             \
        const long in[6] = {__VA_ARGS__};                                                          \
        register long a __asm__(REGISTER(0)) = in[0], b __asm__(REGISTER(1)) = in[1];              \
        register long c __asm__(REGISTER(2)) = in[2], d __asm__(REGISTER(3)) = in[3];              \
        register long e __asm__(REGISTER(4)) = in[4], f __asm__(REGISTER(5)) = in[5];              \
        __asm__ volatile(ENTER_KERNEL after                                                        \
                         : "+r"(a)                                                                 \
                         : "r"(b), "r"(c), "r"(d), "r"(e), "r"(f), [number] "r"((long)(call))      \
                         : CLOBBERED);                                                             \
        a;                                                                                         \
    })
#define CALL(...) SYSTEM_CALL("", __VA_ARGS__)
#define PRINT(fd, text) CALL(SYS_write, fd, (long)(text), sizeof(text) - 1)

enum {
    PAGE = 4096,
    STACK_SIZE = 8 * PAGE,
};

static volatile int worker_is_done;
static volatile unsigned sum;

static long map(long size, long flags, long fd)
{
    return CALL(SYS_MAP, 0, size, PROT_READ | PROT_WRITE, flags, fd, 0);
}

static __attribute__((noinline)) void count(void)
{
    for (unsigned i = 0; i < 300000; i++)
        sum = sum * 31 + i;
}

__attribute__((used)) void worker(void)
{
    count();
    PRINT(1, "thread\n");
    worker_is_done = 1;
    CALL(SYS_futex, (long)&worker_is_done, FUTEX_WAKE, 1);
    CALL(SYS_exit, 0);
}

static void run_thread(void)
{
    const long stack = map(STACK_SIZE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1);
    CALL(SYS_mprotect, stack, PAGE, PROT_NONE);
    SYSTEM_CALL(CALL_IN_NEW_THREAD, SYS_clone,
                CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM,
                stack + STACK_SIZE);
    count();
    while (!worker_is_done)
        CALL(SYS_futex, (long)&worker_is_done, FUTEX_WAIT, 0);
}

static void on_signal(void)
{
    PRINT(2, "signal\n");
}

static void take_signal(void)
{
    const long stack[] = {map(STACK_SIZE, MAP_PRIVATE | MAP_ANONYMOUS, -1), 0, STACK_SIZE};
    static volatile long action[5] = {0, SA_ONSTACK | SA_SIGINFO};
    action[0] = (long)on_signal; /* not in the initialiser, as nothing relocates this program */
    CALL(SYS_sigaltstack, (long)stack);
    CALL(SYS_rt_sigaction, SIGUSR1, (long)action, 0, 8);
    CALL(SYS_kill, CALL(SYS_getpid, 0), SIGUSR1);
}

/* Echoes stdin through memory that moves, and prints part of a mapped file. */
static void change_map(const char *program)
{
    long buffer = map(PAGE, MAP_SHARED | MAP_ANONYMOUS, -1);
    CALL(SYS_munmap, buffer, PAGE);
    buffer = map(PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    const long size = CALL(SYS_read, 0, buffer, PAGE);
    buffer = CALL(SYS_mremap, buffer, PAGE, STACK_SIZE, MREMAP_MAYMOVE);
    CALL(SYS_write, 1, buffer, size);
    CALL(SYS_madvise, buffer, PAGE, MADV_DONTNEED);
    const char *file =
        (char *)map(PAGE, MAP_PRIVATE, CALL(SYS_openat, AT_FDCWD, (long)program, O_RDONLY));
    const char line[] = {file[1], file[2], file[3], (char)('\n' + *(char *)buffer)};
    CALL(SYS_write, 1, (long)line, sizeof line);
}

static __attribute__((noinline)) void crash(volatile unsigned *volatile place)
{
    place[2] = sum;
}

__attribute__((used)) void begin(char **arguments)
{
    if (!arguments[2]) {
        char *again[] = {arguments[1], arguments[1], 0};
        PRINT(1, "execve\n");
        CALL(SYS_execve, (long)again[0], (long)again, (long)&again[2]);
    }
    change_map(arguments[1]);
    run_thread();
    take_signal();
    crash(0);
    CALL(SYS_exit, 0);
}

__asm__(".global _start; .type _start, %function; _start: mov " REGISTER(0) ", sp; bl begin");
