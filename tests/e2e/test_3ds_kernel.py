"""The 3DS kernel, stacks, and the ways in which a run ends."""

import os
import pty
import subprocess

import pytest
from formats_3ds import make_3dsx
from harness import FAULTLINE, faultline, functions, rom


@pytest.fixture
def stripped(tmp_path):
    """Makes a 3DSX of a ROM, with no ELF file beside it."""

    def make(name):
        path = tmp_path / f"{name}.3dsx"
        path.write_bytes(make_3dsx(name))
        return path

    return make


@pytest.mark.parametrize(
    "part",
    [
        "priorities",
        "cores",
        "events",
        "mutexes",
        "semaphores",
        "timers",
        "arbiters",
        "handles",
        "memory",
    ],
)
def test_kernel_objects(part):
    faultline(rom("3ds", "kernel"), part).assert_clean()


def test_console_text_arguments_and_status_arrive_with_or_without_symbols(stripped):
    for program in rom("3ds", "hello"), stripped("hello"):
        result = faultline("--press", "START@30", program, "a b", "").assert_clean()
        assert (
            result.stdout == "Hello World!\nPress Start to exit.\nargument 1: a b\nargument 2: \n"
        )
        assert faultline("--press", "B@30", program).status == 7


def test_a_terminal_gets_the_escapes():
    reader, writer = pty.openpty()
    subprocess.run([FAULTLINE, "--frames", "2", rom("3ds", "hello")], stdout=writer, check=True)
    assert b"\x1b[16;20H\x1b[32mHello World!" in os.read(reader, 1000)


def test_streams_arrive_once_each(stripped):
    result = faultline(rom("3ds", "endings"), "streams")
    assert result.stdout == "out, with no console\non the console\n"
    assert result.stderr == "err, with no console\na message\nin pieces\n"
    result = faultline(stripped("endings"), "streams")
    assert (result.stdout, result.stderr) == ("on the console\n", "a message\nin pieces\n")


def test_clearing_the_console_ends_the_line(stripped):
    for program in rom("3ds", "endings"), stripped("endings"):
        assert faultline(program, "redraws").assert_clean().stdout == "score 1\nscore 2\n"


@pytest.mark.parametrize(
    "command",
    [("ptm:sysm", 0x407, 3), ("ptm:sysm", 0x409, 2), ("APT:U", 0x4E, 0), ("ns:s", 0x16, 0)],
)
def test_switching_the_console_off_ends_the_run(command):
    result = faultline(rom("3ds", "endings"), "switches_off", *command)
    assert result.assert_clean().stdout == "closing\n"


def test_a_sleep_of_minus_one_is_endless():
    faultline(rom("3ds", "stuck"), "sleeps", -2).assert_clean()
    result = faultline(rom("3ds", "stuck"), "sleeps", -1)
    assert result.status == 124
    assert "an endless sleep" in result.stderr


@pytest.mark.parametrize(("given", "status"), [(0, 0), (101, 101), (-1, 255), (256, 1)])
def test_the_status_is_the_programs_own(given, status):
    assert faultline(rom("3ds", "endings"), "status", given).status == status


def test_svc_break_is_a_crash_unless_it_is_for_a_debugger():
    result = faultline(rom("3ds", "endings"), "broken", 0, report=True)
    assert result.status == 134
    assert functions(result.finding("abort")["backtrace"]) == ["svcBreak", "main"]
    faultline(rom("3ds", "endings"), "broken", 3).assert_clean()


def test_a_fatal_error_ends_the_run():
    result = faultline(rom("3ds", "endings"), "fatal_error")
    assert result.status == 134
    assert "0xd8e007f7: no luck" in result.stderr


@pytest.mark.parametrize("limit", [["--frames", 50], []])
@pytest.mark.parametrize("hook", ["waits", "prints", "exits"])
def test_a_rust_panic_never_passes(hook, limit):
    result = faultline(*limit, rom("3ds", "endings"), "panics", hook)
    assert result.status == 134
    assert "panic" in result.stderr


def test_a_panic_is_known_by_its_text_in_a_stripped_file(stripped):
    result = faultline("--frames", 50, stripped("endings"), "panics", "prints")
    assert result.status == 134
    assert "panicked at src/main.rs:3:5" in result.stderr


def test_a_panic_that_a_test_harness_catches_is_not_blamed_for_the_exit():
    result = faultline(rom("3ds", "endings"), "fails_test")
    assert (result.status, result.stderr) == (101, "")
    result = faultline("--press", "A@9", rom("3ds", "endings"), "panics", "prints")
    assert "the panic ended the program" in result.stderr


def test_a_panic_that_is_caught_or_unwinds_keeps_the_programs_status():
    faultline("--frames", 50, rom("3ds", "endings"), "panics", "returns").assert_clean()
    assert faultline("--press", "A@9", rom("3ds", "endings"), "panics", "prints").status == 101


def test_the_main_stack_is_exact_in_a_stripped_file(stripped):
    program = stripped("hello")
    stacks = faultline("--frames", 2, program, report=True).report["stacks"]
    (main,) = (stack for stack in stacks if stack["kind"] == "main")
    assert main["size"] == 32768
    faultline("--frames", 2, "--stack-size", main["peak"], program).assert_clean()
    result = faultline("--frames", 2, "--stack-size", main["peak"] - 4, program, report=True)
    assert result.status == 139
    assert f"({main['peak'] - 4} bytes)" in result.finding("stack-overflow")["message"]


@pytest.mark.parametrize(
    ("option", "status", "words"),
    [
        ("--stack-size=40M", 139, "larger than the heap"),
        ("--stack-size=1G", 125, "64 MiB"),
        ("--guard-size=1G", 125, "too large"),
    ],
)
def test_sizes_that_cannot_fit_are_named(option, status, words):
    result = faultline(option, rom("3ds", "hello"))
    assert result.status == status
    assert words in result.stderr


def test_a_thread_that_leaves_its_stack_is_caught_in_the_heap(stripped):
    result = faultline(rom("3ds", "thread_overflow"), report=True)
    finding = result.finding("stack-overflow")
    assert (result.status, finding["thread"]) == (139, 2)
    assert functions(finding["backtrace"])[0] == "mix_samples"
    assert "4096 bytes" in finding["message"]
    assert "play_sound" in result.stderr
    assert faultline(stripped("thread_overflow")).status == 139
    faultline(rom("3ds", "thread_overflow-fixed")).assert_clean()
    assert faultline("--thread-stack-size=4K", rom("3ds", "thread_overflow-fixed")).status == 139


@pytest.mark.parametrize(
    ("options", "arguments"), [([], []), ([], ["graphics"]), (["--frames", 60], ["graphics"])]
)
def test_a_deadlock_names_each_thread_and_its_wait(options, arguments):
    result = faultline(*options, rom("3ds", "stuck"), "deadlock", *arguments, report=True)
    assert (result.status, result.report["outcome"]) == (124, "deadlock")
    assert "thread 1 waits for a mutex that thread" in result.stderr
    assert "(lock_in_reverse) waits for a mutex that thread 1 holds" in result.stderr


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("hello", [], "--press"),
        ("stuck", ["prompt"], "--press"),
        ("stuck", ["frames"], "--frames"),
        ("stuck", ["server"], "offline"),
        ("input", ["keyboard"], "keyboard TEXT"),
    ],
)
def test_a_program_that_waits_for_input_that_never_comes_is_stopped_with_advice(
    name, arguments, advice
):
    result = faultline(rom("3ds", name), *arguments)
    assert result.status == 124
    assert advice in result.stderr
    faultline("--frames", 900, rom("3ds", name), *arguments).assert_clean()


@pytest.mark.parametrize("arguments", ["long_join", "prompt counts", "animation", "frames ends"])
def test_a_program_that_takes_its_time_is_left_alone(arguments):
    faultline(rom("3ds", "stuck"), *arguments.split()).assert_clean()


@pytest.mark.parametrize("arguments", [[], ["graphics"]])
@pytest.mark.parametrize("options", [["--frames", 8], []])
def test_a_loop_with_no_way_out_is_a_deadlock(options, arguments):
    result = faultline(*options, rom("3ds", "stuck"), "gives_up", *arguments, report=True)
    assert result.status == 124
    assert "thread 1 spins in a loop that has no way out" in result.stderr
    assert "gives_up" in functions(result.report["findings"][0]["backtrace"])


def test_a_spin_that_starves_the_thread_which_would_end_it_is_a_deadlock():
    result = faultline("--frames", 40, rom("3ds", "stuck"), "spins_on_flag", 0x3F)
    assert result.status == 124
    assert "no other thread can run to end it" in result.stderr
    faultline("--frames", 40, rom("3ds", "stuck"), "spins_on_flag", 0x20).assert_clean()


@pytest.mark.parametrize("part", ["spins_on_keys", "counts_in_memory"])
def test_a_busy_loop_is_no_deadlock(part):
    faultline("--frames", 40, rom("3ds", "stuck"), part).assert_clean()


@pytest.mark.parametrize(
    ("failed", "passed"),
    [
        ("test result: FAILED. 0 passed; 1 failed", "test result: ok. 1 passed; 0 failed"),
        ("test a::b ... \x1b[31mFAILED\x1b[0m", "test a::FAILED ... ok"),
        ("[  FAILED  ] Suite.Case (0 ms)", "[       OK ] Suite.Case (0 ms)"),
        ("not ok 2 - adds", "not ok 2 - adds # TODO"),
    ],
)
def test_a_failed_test_fails_the_run_though_the_program_returns_0(failed, passed):
    result = faultline(rom("3ds", "endings"), "prints", failed, report=True)
    assert result.status == 123
    assert "a test failed" in result.finding("failed-test")["message"]
    faultline(rom("3ds", "endings"), "prints", passed, "not ok at all").assert_clean()


def test_stdout_goes_to_stderr_where_cargo_3ds_would_swallow_it():
    command = rom("3ds", "endings"), "prints", "running 1 test"
    result = faultline(*command, env={"CARGO": "cargo", "RUSTFLAGS": " -lctrud"})
    assert (result.stdout, result.stderr) == ("", "running 1 test\n")
    assert faultline(*command, env={"CARGO": "cargo"}).stdout == "running 1 test\n"


def test_input_that_is_still_to_come_keeps_the_run_going():
    faultline("--press", "START@5000", rom("3ds", "hello")).assert_clean()


def test_two_runs_are_identical(tmp_path):
    def run(name, *arguments):
        files = [tmp_path / kind for kind in ("report", "trace", "screenshot")]
        options = ["--report", files[0], "--trace-file", files[1], "--screenshot", files[2]]
        result = faultline(*options, "--trace", "ipc,syscalls,stack", rom("3ds", name), *arguments)
        return result.stdout, result.stderr, [file.read_bytes() for file in files]

    for command in ("requests", "facts"), ("screens", "corners", 1), ("stuck", "prompt"):
        assert run(*command) == run(*command)
