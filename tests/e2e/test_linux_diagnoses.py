"""Thread and signal stacks, deadlocks, and faults that pass through a handler."""

import re

import pytest
from harness import faultline, functions, rom


def stack_of_kind(result, kind):
    (stack,) = [stack for stack in result.report["stacks"] if stack["kind"] == kind]
    return stack


def test_a_thread_that_fits_glibc_overflows_musl(port):
    fits = faultline(rom(port, "thread_stack"), report=True).assert_clean()
    assert 200000 < stack_of_kind(fits, "thread")["peak"] < 202000
    result = faultline(rom(port, "thread_stack-musl"), report=True)
    finding = result.finding("stack-overflow")
    assert (result.status, finding["thread"]) == (139, 2)
    assert functions(finding["backtrace"])[:2] == ["decode_packet", "play"]
    assert "pthread_attr_setstacksize" in finding["help"]
    assert re.search(r"main.*thread_stack\.c", " ".join(finding["notes"]))


@pytest.mark.parametrize("libc", ["", "-musl"])
@pytest.mark.parametrize("supplied", [[], ["supplied"]])
def test_the_size_that_the_program_asks_for_is_the_limit(port, libc, supplied):
    program = rom(port, "thread_stack" + libc)
    result = faultline(program, 160 << 10, *supplied, report=True)
    assert result.finding("stack-overflow")["thread"] == 2
    assert abs(stack_of_kind(result, "thread")["size"] - (160 << 10)) <= 8192  # less libc's own
    faultline(program, 256 << 10, *supplied).assert_clean()


def test_thread_stack_size_is_exact(port):
    program = rom(port, "thread_stack")
    peak = stack_of_kind(faultline(program, report=True), "thread")["peak"]
    faultline("--thread-stack-size", peak, program).assert_clean()
    assert faultline("--thread-stack-size", peak - 4, program).status == 139


def test_a_handler_overflows_its_signal_stack(port):
    result = faultline(rom(port, "signal_stack"), report=True)
    finding = result.finding("stack-overflow")
    assert result.status == 139 and "signal stack" in finding["message"]
    assert functions(finding["backtrace"])[:2] == ["unwind", "on_signal"]
    fixed = faultline(rom(port, "signal_stack-fixed"), report=True).assert_clean()
    kernel_frame = 4704 if port == "arm64" else 888
    assert 0 <= stack_of_kind(fixed, "signal")["peak"] - 8000 - kernel_frame < 100


def test_a_deadlock_says_who_waits_for_whom(port):
    result = faultline(rom(port, "deadlock"), report=True)
    assert (result.status, result.report["outcome"]) == (124, "deadlock")
    assert "thread 1 waits for thread 2 to end" in result.stderr
    assert re.search(r"thread 2 waits for the mutex .*\(ledger\), which thread 3", result.stderr)
    assert re.search(r"thread 3 waits for the mutex .*\(accounts\), which thread 2", result.stderr)
    faultline(rom(port, "deadlock-fixed")).assert_clean()
    faultline(rom(port, "deadlock"), "with an alarm").assert_clean()


STUCK_CHILD = """
    #include <semaphore.h>
    #include <signal.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        sem_t never;
        int status, child = fork();
        sem_init(&never, 0, 0);
        if (child == 0)
            return sem_wait(&never);
        if (argc > 1) {
            usleep(200000);
            kill(child, SIGKILL);
        }
        wait(&status);
        return WIFSIGNALED(status) ? 0 : WEXITSTATUS(status);
    }"""


def test_a_stuck_child_is_a_deadlock_only_if_its_parent_leaves_it(compile_snippet):
    program = compile_snippet("arm64", STUCK_CHILD)
    faultline(program, "and kill it").assert_clean()
    result = faultline(program)
    assert result.status == 124 and "warning[deadlock]: in a child process" in result.stderr


@pytest.mark.parametrize(
    ("reaction", "status"),
    [("abort", 134), ("exit", 3), ("raise", 139), ("return", 139), ("panic", 2)],
)
def test_a_fault_that_the_guest_dies_of_is_explained_from_the_start(port, reaction, status):
    result = faultline(rom(port, "last_words"), reaction, report=True)
    (finding,) = result.report["findings"]
    assert (result.status, finding["kind"]) == (status, "unmapped-write")
    assert functions(finding["backtrace"])[:2] == ["store", "main"]


@pytest.mark.parametrize(("reaction", "status"), [("expected", 0), ("recover", 4)])
def test_a_fault_that_the_guest_survives_is_no_finding(port, reaction, status):
    result = faultline(rom(port, "last_words"), reaction)
    assert (result.status, result.stderr) == (status, "")


def test_a_crash_is_explained_after_the_guest_has_used_up_its_descriptors(compile_snippet):
    source = """
        #include <sys/resource.h>
        #include <unistd.h>
        int main(void) {
            for (int fd = 0; fd < 5000; fd++)
                close(fd);
            setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0});
            return *(volatile int *)8;
        }"""
    result = faultline(compile_snippet("arm64", source), report=True)
    assert functions(result.finding("unmapped-read")["backtrace"])[0] == "main"
    assert "error[unmapped-read]" in result.stderr
