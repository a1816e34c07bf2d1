"""What a report says about a stack overflow, and that the limit is exact."""

import re

from harness import PORTS, faultline, functions, on_ports, rom

everywhere = on_ports(*PORTS, "3ds")
SMALL = ("--stack-size", "32K")


@everywhere
def test_a_recursive_parser_overflows(port):
    result = faultline(*SMALL, rom(port, "stack_overflow"), report=True)
    finding = result.finding("stack-overflow")
    assert (result.status, result.report["outcome"]) == (139, "crash")
    assert finding["message"] == "the main stack (32768 bytes) overflowed in parse_group"
    assert functions(finding["backtrace"])[:3] == ["parse_group", "compile", "main"]
    assert "inexact" not in finding and "| static int parse_group(void)" in result.stderr
    recursion = finding["backtrace"][0]
    assert recursion["repeat"] >= 10 and recursion["frame_bytes"] > 3000
    assert recursion["file"].endswith("stack_overflow.c")

    (stack,) = (stack for stack in result.report["stacks"] if stack["kind"] == "main")
    assert sum(frame["total_bytes"] for frame in finding["backtrace"]) == stack["peak"]
    assert "error[stack-overflow]: the main stack (32,768 bytes)" in result.stderr
    assert f"{stack['peak'] - 32768:,} bytes past the limit" in result.stderr
    assert re.search(r"\d%  parse_group +stack_overflow.c:\d+ +1\d calls of ", result.stderr)
    assert ("__stacksize__" if port == "3ds" else "ulimit -s") in finding["help"]
    faultline(*SMALL, rom(port, "stack_overflow-fixed")).assert_clean()


def test_a_3ds_program_has_32_kib_by_default():
    assert "(32,768 bytes) overflowed" in faultline(rom("3ds", "stack_overflow")).stderr


@everywhere
def test_the_peak_is_the_exact_limit(port):
    program = rom(port, "stack_overflow")
    roomy = faultline("--stack-size", "1M", program, report=True).assert_clean()
    peak = max(stack["peak"] for stack in roomy.report["stacks"])
    faultline("--stack-size", peak, program).assert_clean()
    tight = faultline("--stack-size", peak - 4, program)
    assert tight.status == 139 and " 4 bytes past the limit" in tight.stderr


@everywhere
def test_one_frame_larger_than_the_stack(port):
    result = faultline(*SMALL, "--guard-size", "4K", rom(port, "huge_frame"), report=True)
    message = result.finding("stack-overflow")["message"]
    assert re.search(r"run_engine: this one frame \(2400\d\d bytes\) exceeds the whole", message)
    faultline(*SMALL, rom(port, "huge_frame-fixed")).assert_clean()


@everywhere
def test_a_frame_counts_even_where_it_is_never_written(port):
    result = faultline(rom(port, "unwritten_frame"), report=True).assert_clean()
    stack = max(result.report["stacks"], key=lambda stack: stack["peak"])
    assert stack["peak"] > 20000 and functions(stack["deepest"])[0] == "receive"
    assert faultline("--stack-size", "16K", rom(port, "unwritten_frame")).status == 139


def test_a_million_calls_of_mutual_recursion_fold(port):
    result = faultline("--stack-size", "32M", rom(port, "recursion"), report=True)
    finding = result.finding("stack-overflow")
    cycle = [frame for frame in finding["backtrace"] if "cycle" in frame]
    assert set(functions(cycle)) == {"parse_value", "parse_array", "parse_object"}
    assert sum(frame["repeat"] for frame in cycle) > 1_000_000
    assert "main" in functions(finding["backtrace"])
    assert len(result.stderr.splitlines()) < 25
    assert "check that the recursion" in finding["help"]
    faultline(rom(port, "recursion"), 1000).assert_clean()


@everywhere
def test_going_on_past_an_overflow_leads_with_it(port):
    arguments = ["--on-fault", "continue", "--trace", "unmapped", "--max-instructions", "3000000"]
    result = faultline(*SMALL, *arguments, rom(port, "stack_overflow"), report=True)
    first, *rest = result.report["findings"]
    assert first["kind"] == "stack-overflow" and result.status != 0
    assert "past the stack limit" in rest[0]["message"] and rest[0]["consequence"]
    line = r"^unmapped Write(32|64) 0x[0-9A-F]+ @ 0x[0-9A-F]+ at PC 0x[0-9A-F]{8} in \w+"
    assert re.search(line, result.stderr, re.M)


def test_a_thread_overflow_says_where_the_thread_was_created(port, compile_snippet):
    program = compile_snippet(
        port,
        """
        #include <pthread.h>
        static void *decode(void *size) { volatile char b[(long)size]; b[0] = 1; return 0; }
        __attribute__((noipa)) static void start_audio(pthread_t *thread) {
            if (pthread_create(thread, 0, decode, (void *)100000)) __builtin_trap();
        }
        int main(void) { pthread_t t; start_audio(&t); return pthread_join(t, 0); }
        """,
    )
    result = faultline("--thread-stack-size", "64K", program, report=True)
    finding = result.finding("stack-overflow")
    assert "the stack of thread 2" in finding["message"]
    assert "the thread was created in start_audio (snippet.c:5)" in finding["notes"]
    assert "pthread_attr_setstacksize" in finding["help"]
    faultline(program).assert_clean()


@everywhere
def test_a_budget_fails_a_run_that_went_to_its_end(port):
    result = faultline("--stack-budget", "16K", rom(port, "unwritten_frame"), report=True)
    assert (result.status, result.report["outcome"]) == (123, "exit")
    assert functions(result.finding("stack-budget")["backtrace"])[:2] == ["receive", "main"]
    peak = max(stack["peak"] for stack in result.report["stacks"])
    faultline("--stack-budget", peak, rom(port, "unwritten_frame")).assert_clean()


def test_a_cpp_thread_was_created_by_the_program_not_by_its_library(compile_snippet):
    source = """
        #include <thread>
        __attribute__((noipa)) void start_worker() {
            std::thread([] { volatile char b[100000]; b[0] = 1; }).join();
        }
        int main() { start_worker(); }"""
    program = compile_snippet("armhf", source, name="snippet.cpp")
    result = faultline("--thread-stack-size", "64K", program)
    assert "the thread was created in start_worker() (snippet.cpp:4)" in result.stderr
