"""Correct programs that look like faulty ones, each beside a faulty twin that is still caught."""

import re

import pytest
from harness import faultline, functions, on_ports
from test_crash_report import FAR_JUMP

PROBE = r"""
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
static sigjmp_buf probed;
static int dies;
static char signal_stack[65536];
static void on_fault(int number) {
    if (dies)
        abort();
    siglongjmp(probed, number);
}
__attribute__((noipa)) static void leaf(void) { *(volatile int *)8 = 0; }
__attribute__((noipa)) static void give_up(void) { abort(); }
int main(int argc, char **argv) {
    dies = !!strstr(argv[1], "dies");
    sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, 0);
    int flags = strstr(argv[1], "onstack") ? SA_ONSTACK : 0;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = flags}, 0);
    if (!sigsetjmp(probed, 1)) {
        if (strstr(argv[1], "leaf"))
            leaf();
        else
            *(volatile int *)8 = 0;
    }
    give_up();
}"""


def test_a_fault_is_blamed_only_while_its_handler_runs(port, compile_snippet):
    program = compile_snippet(port, PROBE)
    for way in ("plain", "leaf", "onstack", "leaf onstack"):
        (finding,) = faultline(program, way, report=True).report["findings"]
        assert finding["kind"] == "abort"
        chain = functions(finding["backtrace"])
        assert chain[chain.index("give_up") + 1] == "main", way
        (finding,) = faultline(program, way + " dies", report=True).report["findings"]
        assert finding["kind"] == "unmapped-write"


POOL = r"""
#include <pthread.h>
#include <stdlib.h>
void call_on(void (*function)(void), void *top);
#ifdef __aarch64__
asm("call_on: stp x29, x30, [sp, -16]!; mov x29, sp; mov sp, x1; blr x0;"
    "mov sp, x29; ldp x29, x30, [sp], 16; ret");
#else
asm(".text; .arm; .type call_on, %function; call_on: push {r4, lr}; mov r4, sp; mov sp, r1; blx r0;"
    "mov sp, r4; pop {r4, pc}");
#endif
static char pool[2][1 << 18] __attribute__((aligned(4096)));
static long use;
static pthread_barrier_t both;
static void work(void) { volatile char bytes[use]; bytes[0] = 0; }
static void *run(void *grows) {
    volatile char here;
    if (&here < pool[1] || &here >= pool[1] + sizeof pool[1])
        abort();
    grows ? work() : call_on(work, pool[1]);
    pthread_barrier_wait(&both);
    pthread_barrier_wait(&both);
    return 0;
}
int main(int argc, char **argv) {
    pthread_attr_t attributes;
    pthread_t thread;
    use = argc > 1 ? 300000 : 1000;
    pthread_barrier_init(&both, 0, 2);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, pool[1], sizeof pool[1]);
    pthread_create(&thread, &attributes, run, argv[1]);
    pthread_barrier_wait(&both);
    if (argc == 1)
        call_on(work, pool[1]);
    pthread_barrier_wait(&both);
    return pthread_join(thread, 0);
}"""


@on_ports("armel", "arm64")
def test_a_switch_to_the_stack_below_is_no_overflow(port, compile_snippet):
    program = compile_snippet(port, POOL)
    faultline(program).assert_clean()
    assert faultline("stack", program).status == 0
    assert faultline(program, "grow", report=True).finding("stack-overflow")["thread"] == 2
    assert "would overflow" in faultline("stack", program, "grow").stderr


COROUTINES = r"""
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
enum { SIZE = 32768 };
static jmp_buf coroutines[2], scheduler;
static char *blocks[2];
static int turn, use;
__attribute__((noipa)) static int fill(int size) {
    volatile char bytes[size];
    return bytes[0] = 1;
}
static void start(int number) {
    volatile char local = 0;
    if (&local < blocks[turn] || &local >= blocks[turn] + SIZE)
        abort();
    local = fill(use);
    if (_setjmp(coroutines[turn])) {
        printf("coroutine %d\n", turn + local);
        _longjmp(scheduler, 1);
    }
}
int main(int argc, char **argv) {
    use = argc > 1 && *argv[1] == '+' ? 2 * SIZE : 100;
    getchar();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = start, .sa_flags = SA_ONSTACK}, 0);
    for (turn = 0; turn < 2; turn++) {
        stack_t old;
        sigaltstack(&(stack_t){blocks[turn] = malloc(SIZE), 0, SIZE}, &old);
        raise(SIGUSR1);
        sigaltstack(&old, 0);
    }
    for (turn = 0; turn < 2; turn++)
        if (!_setjmp(scheduler))
            _longjmp(coroutines[turn], 1);
}"""


def test_a_signal_stack_is_moved_only_if_it_overflows(port, compile_snippet, tmp_path):
    program = compile_snippet(port, COROUTINES)
    fits, overflows = (faultline("stack", program, word, report=True) for word in "-+")
    assert fits.stdout == overflows.stdout == "coroutine 1\ncoroutine 2\n"
    assert (fits.status, overflows.status) == (0, 123)
    assert "would overflow" in overflows.finding("stack-overflow")["message"]
    assert faultline("fuzz", "--runs=5", "--output", tmp_path / "found", program).status == 0


def test_a_program_can_raise_its_own_stack_limit(port, compile_snippet):
    source = r"""
        #include <stdlib.h>
        #include <sys/resource.h>
        __attribute__((noipa)) static int descend(int megabytes) {
            volatile char bytes[1 << 20];
            bytes[0] = 0;
            return (megabytes > 1 ? descend(megabytes - 1) : 0) + bytes[0];
        }
        int main(int argc, char **argv) {
            struct rlimit limit = {64 << 20, RLIM_INFINITY};
            return setrlimit(RLIMIT_STACK, &limit) || descend(atoi(argv[1]));
        }"""
    program = compile_snippet(port, source)
    faultline(program, 60).assert_clean()
    assert faultline("stack", program, 60).status == 0
    finding = faultline(program, 70, report=True).finding("stack-overflow")
    assert "main" in functions(finding["backtrace"])
    assert faultline("--stack-size=8M", program, 60).status == 139


@pytest.mark.parametrize("gap", [0, 4096])
def test_a_3ds_program_can_map_more_stack_below_the_loaders(gap, compile_snippet):
    source = f"""
        .globl _start
        _start: b 1f
        .ascii "_prm"
        .skip 24
        1: sub r2, sp, #4
        svc 2                     @ QueryMemory gives the stack's base in r1
        mov r3, #0x100000
        sub r1, r1, r3
        sub r1, r1, #{gap}
        mov r0, #3
        mov r2, #0
        mov r4, #3
        svc 1                     @ ControlMemory allocates there
        sub sp, sp, #0x100000
        str r0, [sp]
        svc 3
        """
    program = compile_snippet(
        "armel", source, "-nostdlib", "-Wl,-Ttext-segment=0x100000", name="a.S"
    )
    for command in ([], ["stack"]):
        result = faultline(*command, program, report=True)
        kinds = [finding["kind"] for finding in result.report["findings"]]
        assert kinds == (["stack-overflow"] if gap else [])


@pytest.mark.parametrize(
    ("section", "is_data"), [('.section .debug_x, ""', False), (".text", True)]
)
def test_only_a_mark_in_the_code_makes_it_data(section, is_data, compile_snippet):
    source = f"""
        .globl _start
        _start: nop; mov x0, #8
        store: str w0, [x0]
        {section}
        base: .skip 0x2000
        .set "$d.1", {"store" if is_data else "base + 0x1004"}
        .set inside, base + 0x1008
        """
    flags = "-nostdlib", "-static-pie", "-Wl,-Ttext=0x1000"
    result = faultline(compile_snippet("arm64", source, *flags, name="marks.S", static=False))
    assert result.status == 139
    assert "inside" not in result.stderr or is_data
    assert ("data" in result.stderr) == is_data


def test_the_debugger_takes_no_far_jump_for_a_call(compile_snippet):
    program = compile_snippet("armel", FAR_JUMP, "-mthumb")
    commands = "run", "bt", "reverse-finish", "bt", "reverse-finish", "bt 1"
    said = faultline("debug", program, stdin="\n".join(commands)).stderr
    frames = re.findall(r"^#(\d) +(\w+) \(", said, re.MULTILINE)
    assert frames == [
        ("0", "store"),
        *[("0", "store"), ("1", "large"), ("2", "main")],
        ("0", "large"),
        *[("0", "large"), ("1", "main")],
        *[("0", "main")] * 2,
    ]


def test_the_debugger_steps_over_a_call_after_far_jumps(compile_snippet):
    source = FAR_JUMP.replace("*target = 1", "target = &total")
    program = compile_snippet("armel", source, "-mthumb")
    commands = "break large", "run", "next", "next", "next", "reverse-next", "finish"
    said = faultline("debug", program, stdin="\n".join(commands)).stderr
    assert "total = 0;" in said
    assert re.search(r"#0 +main \(", said.rsplit("store();", 1)[1])
