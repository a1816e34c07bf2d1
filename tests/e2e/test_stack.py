"""faultline stack, --function and --stack-budget."""

import os
import pty
import random
import re
import subprocess
import xml.etree.ElementTree as ET

import pytest
from harness import FAULTLINE, faultline, functions, on_ports, rom

EVERYWHERE = on_ports("armel", "armhf", "arm64", "3ds")


def measure(*args, **options):
    return faultline("stack", *args, report=True, **options)


def stack_of(result, kind):
    return next(stack for stack in result.report["stacks"] if stack["kind"] == kind)


def setting_for(result, kind):
    return next(setting for setting in result.report["settings"] if setting["kind"] == kind)


def assert_is_the_least(minimum, port, *command):
    faultline("--stack-size", minimum, *command).assert_clean()
    smaller = faultline("--stack-size", minimum - (16 if port == "arm64" else 4), *command)
    assert smaller.status == 139
    assert "error[stack-overflow]" in smaller.stderr


@EVERYWHERE
@pytest.mark.parametrize("size", ["8K", "1M"])
def test_the_minimum_is_exact_whether_or_not_the_present_size_is_enough(port, size):
    program = rom(port, "stack_overflow")
    result = measure("--stack-size", size, program)
    assert result.stdout == "13 branches\n"
    assert result.status == (123 if size == "8K" else 0)
    assert ("would overflow" in result.stderr) == (size == "8K")
    assert result.report["minimum_stack_confirmed"]
    main = stack_of(result, "main")
    assert main["peak"] == result.report["minimum_stack"] == main["size"] - main["headroom"]
    assert main["peak"] == sum(frame["total_bytes"] for frame in main["deepest"])
    assert_is_the_least(main["peak"], port, program)


def test_a_use_that_depends_on_the_size_is_searched_for():
    for levels in (50, 500):
        command = rom("3ds", "deep_stacks"), "adaptive", levels
        result = measure(*command)
        assert "depends on the size" in result.stderr
        assert result.report["minimum_stack"] != stack_of(result, "main")["peak"]
        assert_is_the_least(result.report["minimum_stack"], "3ds", *command)
        assert f"__stacksize__ = {setting_for(result, 'main')['value']};" in result.stderr


@pytest.mark.parametrize(
    ("port", "name", "mode", "step"),
    [
        *((port, "deep_stacks", "thread", 4096) for port in ("armel", "armhf", "arm64")),
        *((port, "deep_stacks", "given", 4096) for port in ("armel", "arm64")),
        *((port, "deep_stacks", "signal", 16) for port in ("armel", "armhf", "arm64")),
        ("arm64", "deep_stacks-musl", "thread", 8192),  # musl rounds up to pages itself
        ("armhf", "deep_stacks-musl", "given", 4096),
        ("3ds", "deep_stacks", "thread", 8),
    ],
)
def test_the_setting_for_another_stack_is_just_enough(port, name, mode, step):
    command = rom(port, name), mode, 5000
    result = measure(*command)
    assert result.stdout == "5000 levels, heap intact\n"
    assert result.status == 123
    assert [finding["kind"] for finding in result.report["findings"]] == ["stack-overflow"]
    value = setting_for(result, "signal" if mode == "signal" else "thread")["value"]
    faultline(*command, value).assert_clean()
    assert faultline(*command, value - step).status == 139
    assert measure(*command, value).status == 0


def test_a_thread_gets_no_less_than_libc_accepts(port):
    command = rom(port, "deep_stacks"), "thread", 1
    value = setting_for(measure(*command), "thread")["value"]
    assert faultline(*command, value).status == 0
    assert faultline(*command, value - 4096).status == 2


def test_ulimit_pays_for_the_environment(port):
    command = rom(port, "deep_stacks"), "main", 1000
    plain, large = measure(*command), measure(*command, env={"FILLER": "x" * 100_000})
    assert plain.report["minimum_stack"] == large.report["minimum_stack"]
    assert setting_for(large, "main")["value"] * 1024 > large.report["minimum_stack"] + 100_000
    assert setting_for(plain, "main")["value"] * 1024 < plain.report["minimum_stack"] + 100_000


def test_threads_from_one_place_are_one_row():
    result = measure(rom("armhf", "many"), 200, 0)
    assert "the deepest of 200 alike" in result.stderr
    assert len(result.stderr.splitlines()) < 60


@pytest.mark.parametrize("options", [[], ["--function=fill"]])
def test_each_kind_of_stack_that_overflows_at_one_place_has_its_finding(options, compile_snippet):
    source = """
        #include <pthread.h>
        __attribute__((noipa)) void *fill(void *size) {
            volatile char bytes[(long)size];
            return (void *)(long)(bytes[0] = 0);
        }
        static void on_thread(long stack, long use) {
            pthread_attr_t attributes;
            pthread_t thread;
            pthread_attr_init(&attributes);
            pthread_attr_setstacksize(&attributes, stack);
            pthread_create(&thread, &attributes, fill, (void *)use);
            pthread_join(thread, 0);
        }
        int main(void) {
            for (volatile long i = 1; i <= 3; i++)
                on_thread(1 << 17, i << 18);
            on_thread(1 << 20, 2 << 20);
            on_thread(4 << 20, 2 << 20);
            fill((void *)100000);
        }"""
    result = measure("--stack-size=64K", *options, compile_snippet("arm64", source))
    found = {(it["kind"], it["thread"], it["count"]) for it in result.report["findings"]}
    assert found == {("stack-overflow", *each) for each in [(1, 1), (4, 3), (5, 1)]}


def test_stacks_that_look_alike_keep_their_own_overflows(compile_snippet):
    source = """
        #include <pthread.h>
        #include <signal.h>
        #include <stdlib.h>
        __attribute__((noipa)) long fill(long size) { volatile char b[size]; return b[0] = 0; }
        void *first(void *unused) { return (void *)(fill(200000) + 1); }
        void *second(void *unused) { return (void *)(fill(200000) + 2); }
        void handle(int number) { fill(40000); }
        void *(*volatile jobs[])(void *) = {first, second, second, 0};
        int main(void) {
            pthread_attr_t small;
            pthread_t thread;
            pthread_attr_init(&small);
            pthread_attr_setstacksize(&small, 1 << 17);
            for (volatile int i = 0; jobs[i]; i++)
                pthread_create(&thread, &small, jobs[i], 0), pthread_join(thread, 0);
            sigaction(SIGIO, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, 0);
            sigaltstack(&(stack_t){malloc(16384), 0, 16384}, 0), raise(SIGIO);
            sigaltstack(&(stack_t){malloc(16384), 0, 16384}, 0), raise(SIGIO);
        }"""
    findings = measure(compile_snippet("arm64", source)).report["findings"]
    found = sorted((it["thread"], it["count"]) for it in findings)
    assert found == [(1, 1), (1, 1), (2, 1), (3, 2)]


def test_moved_stacks_are_given_back_as_threads_come_and_go(port, compile_snippet):
    source = """
        #include <pthread.h>
        #include <semaphore.h>
        #include <stdio.h>
        static sem_t done;
        static void *work(void *size) {
            volatile char bytes[(long)size];
            bytes[0] = sem_post(&done);
            return 0;
        }
        int main(void) {
            pthread_attr_t small;
            pthread_attr_init(&small);
            pthread_attr_setstacksize(&small, 1 << 17);
            sem_init(&done, 0, 0);
            for (long i = 0; i <= 1000; i++) {
                pthread_t thread;
                if (pthread_create(&thread, &small, work, (void *)(i == 1000 ? 8L << 20 : 8)) ||
                    (i % 2 ? pthread_detach(thread) : pthread_join(thread, 0)) || sem_wait(&done))
                    return 1;
            }
            puts("done");
        }"""
    result = measure(compile_snippet(port, source))
    assert result.stdout == "done\n"
    assert "would overflow" in result.finding("stack-overflow")["message"]
    assert setting_for(result, "thread")["value"] > 8 << 20


@on_ports("armhf", "3ds")
def test_endless_recursion_is_named_with_its_cycle(port):
    result = measure(rom(port, "deep_stacks"), "endless")
    assert result.status == 123
    message = result.finding("stack-overflow")["message"]
    assert re.fullmatch(
        r"endless recursion on the main stack: (read_\w+) -> read_\w+ -> \1", message
    )
    assert result.report["minimum_stack"] is None
    assert not result.report["settings"]


def test_a_million_frames_are_no_endless_recursion_and_read_well(tmp_path):
    page = tmp_path / "page.html"
    result = measure("--html", page, rom("armel", "deep_stacks"), "main", 1_000_000)
    assert result.report["minimum_stack_confirmed"]
    assert "1,000,000 calls of" in result.stderr
    assert len(result.stderr.splitlines()) < 40
    assert page.stat().st_size < 1_000_000


@pytest.mark.parametrize("source", ["pipe", "file", "terminal output"])
def test_repeats_see_what_the_first_run_saw_and_leave_no_mark(port, source, tmp_path):
    log, job, typed = tmp_path / "log", tmp_path / "job", tmp_path / "typed"
    job.write_text("300\n")
    typed.write_text("400\n")
    terminal, screen = pty.openpty()
    with typed.open() as file:
        result = subprocess.run(
            [FAULTLINE, "stack", rom(port, "leaves_marks"), log, job],
            **({"input": "400\n"} if source == "pipe" else {"stdin": file}),
            stdout=screen if source == "terminal output" else subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            timeout=60,
            check=True,
        )
    printed = result.stdout or os.read(terminal, 100).decode()
    os.close(terminal)
    os.close(screen)
    assert printed.split() == ["700", "levels"]
    assert "  confirmed by a run" in result.stderr
    assert log.read_text() == "ran\n"
    assert not job.exists()


def test_a_use_that_varies_is_not_called_confirmed(compile_snippet):
    program = compile_snippet(
        "arm64",
        """
        #include <sys/random.h>
        int main(void) {
            unsigned n = 0;
            getrandom(&n, sizeof n, 0);
            volatile char bytes[8192 + n % 4000000];
            return bytes[0] = 0;
        }""",
    )
    result = measure(program)
    assert not result.report["minimum_stack_confirmed"]
    assert "varies between runs" in result.stderr
    assert measure("--seed", 1, program).report["minimum_stack_confirmed"]


@EVERYWHERE
@pytest.mark.parametrize("mode", ["main", "thread"])
def test_a_function_is_measured_alone(port, mode):
    def deepest(name, levels):
        result = measure("--function", name, rom(port, "deep_stacks"), mode, levels)
        assert result.status == 0
        assert result.report["minimum_stack"] > 5000
        return stack_of(result, mode)

    one, four, outer = deepest("descend", 0), deepest("descend", 3), deepest("work", 3)
    assert four["peak"] == 4 * one["peak"] > 0
    assert set(functions(four["deepest"])) == {"descend"}
    assert functions(outer["deepest"])[-1] == "work"
    assert outer["peak"] == four["peak"] + outer["deepest"][-1]["frame_bytes"]


@on_ports("armhf", "arm64")
def test_a_function_ends_at_a_longjmp_and_may_be_in_a_library(port):
    program = rom(port, "call_shapes-dynamic")
    left = stack_of(measure("--function", "abandoned", program), "main")
    assert functions(left["deepest"])[-1] == "abandoned"
    assert "use_the_system" not in functions(left["deepest"])
    assert stack_of(measure("--function", "pthread_create", program), "main")["peak"] > 0


@EVERYWHERE
@pytest.mark.parametrize("command", ["run", "stack"])
@pytest.mark.parametrize("only", [(), ("--function", "work")])
def test_a_budget_gates_at_the_byte(port, command, only, tmp_path):
    program = rom(port, "deep_stacks")
    peak = stack_of(measure(*only, program), "main")["peak"]
    junit = tmp_path / "junit.xml"
    assert faultline(command, *only, "--stack-budget", peak, "--junit", junit, program).status == 0
    assert ET.parse(junit).find(".//failure") is None
    over = faultline(command, *only, "--stack-budget", peak - 1, "--junit", junit, program)
    assert (over.status, over.stdout) == (123, "100 levels, heap intact\n")
    failure = ET.parse(junit).find(".//failure")
    assert failure.get("type") == "stack-budget"
    assert f"peaked at {peak} bytes" in failure.get("message")


@pytest.mark.parametrize(
    ("name", "complaint"), [("wrok", "has no function wrok"), ("read_list", "was never called")]
)
def test_a_gate_that_measured_nothing_fails(name, complaint):
    result = faultline("--function", name, "--stack-budget", "1M", rom("armel", "deep_stacks"))
    assert result.status == 123
    assert complaint in result.stderr


def generated_chain(chance, length):
    """Functions f0 to f`length`, each calling the next, with frames of many shapes."""
    source = "#include <stdarg.h>\nstruct S { int a[6]; };\nvolatile int sink;\n"
    call = "sink"
    for i in reversed(range(length)):
        parameters, arguments, use = chance.choice(
            [
                ("int a", "sink", "a"),
                ("int a, int b, int c, int d, int e, long long g", "1, 2, sink, 4, 5, 6", "e + g"),
                ("int a, struct S s", "sink, (struct S){{sink}}", "s.a[sink]"),
                ("int a, ...", "1, sink", "({ va_list v; va_start(v, a); va_arg(v, int); })"),
            ]
        )
        size = chance.choice([1, chance.randrange(1, 200), chance.randrange(200, 70_000)])
        kept = range(chance.randrange(12))
        source += f"""
            __attribute__((noipa)) int f{i}({parameters}) {{
                volatile char bytes[{size + (8192 if i == length - 1 else 0)}];
                {"".join(f"int k{k} = sink;" for k in kept)}
                bytes[0] = {use};
                return {call} + bytes[0] {"".join(f"+ k{k} * sink" for k in kept)};
            }}"""
        call = f"f{i}({arguments})"
    return source + f"int main(void) {{ {call}; return 0; }}\n"


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_frame_sizes_agree_with_the_compiler(port, level, compile_snippet, tmp_path):
    length = 40
    source = generated_chain(random.Random(f"{port}{level}"), length)
    program = compile_snippet(port, source, level, "-fstack-usage", "-save-temps=obj")
    usage = next(tmp_path.glob("*.su")).read_text()
    expected = {name: int(size) for name, size in re.findall(r":(f\d+)\t(\d+)", usage)}
    assembly = next(tmp_path.glob("*.s")).read_text()
    for name, size in re.findall(r"^(f\d+):.*?pretend = (\d+)", assembly, re.M | re.S):
        expected[name] += int(size)
    deepest = stack_of(measure("--function", "f0", program), "main")["deepest"]
    assert len(expected) == length
    assert {frame["function"]: frame["frame_bytes"] for frame in deepest} == expected
