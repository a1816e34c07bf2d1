"""Bare-metal programs on newlib and picolibc, which reach the host through semihosting."""

import os
import shlex

import pytest
from harness import FAULTLINE, ROOT, execute, faultline, functions, on_ports, qemu, rom

every_port = on_ports("newlib", "newlibthumb", "pico", "picothumb", "pico64")
both_libraries = on_ports("newlibthumb", "pico64")


def stripped(port, name, folder):
    tool = "aarch64-linux-gnu-strip" if port == "pico64" else "arm-none-eabi-strip"
    execute(tool, "-o", folder / name, rom(port, name)).assert_clean()
    return folder / name


def run(port, name, *arguments, options=(), **more):
    """The guest's own name is kept short, as newlib has room for only 255 bytes of arguments."""
    return faultline(*options, "-0", name, rom(port, name), *arguments, **more)


@every_port
def test_output_arguments_and_status(port, tmp_path):
    for program in rom(port, "tasks"), stripped(port, "tasks", tmp_path):
        result = faultline("-0", "tasks", program, "hello", "7", report=True)
        assert (result.status, result.stdout, result.stderr) == (7, "hello 7 42 1.25\n", "")
        assert result.report["os"] == "semihosting"


@pytest.mark.parametrize("engine", ["native", "portable"])
def test_a_program_may_be_linked_at_address_zero(engine, tmp_path):
    program, recording = tmp_path / "tasks", tmp_path / "run.rec"
    flags = ["--specs=picolibc.specs", "--oslib=semihost", "--crt0=semihost", "-O2", "-g"]
    flags += ["-Wl,--defsym=__flash=0", "-o", program, ROOT / "roms/semihosting/tasks.c"]
    execute("arm-none-eabi-gcc", *flags).assert_clean()
    options = ["--engine", engine, "--record", recording, "-0", "tasks"]
    for result in faultline(*options, program, "hello", "7"), faultline("replay", recording):
        assert (result.status, result.stdout, result.stderr) == (7, "hello 7 42 1.25\n", "")
    faultline(*options, program, "store", "1").assert_clean()
    crashed = faultline(*options, program, "store", "0", report=True)
    assert crashed.status == 139
    assert functions(crashed.report["findings"][0]["backtrace"])[0] == "store"


@pytest.mark.parametrize(
    ("port", "name"),
    [(port, "operations") for port in ("newlib", "newlibthumb", "pico", "picothumb", "pico64")]
    + [(port, "operations-hlt") for port in ("newlib", "newlibthumb")],
)
def test_each_operation(port, name, tmp_path):
    result = run(port, name, cwd=tmp_path)
    assert (result.status, result.stdout, result.stderr) == (0, "out\n", "error\n")
    assert not list(tmp_path.iterdir())
    if port.startswith("newlib"):
        # Without a base, qemu-user 10 tries to map below the host's lowest address.
        expected = qemu("armhf", "-B", "0x100000000", "-0", name, rom(port, name), cwd=tmp_path)
        assert (expected.status, expected.stdout, expected.stderr) == (0, "out\n", "error\n")


@both_libraries
def test_the_console_is_stdin_and_stdout(port):
    assert run(port, "operations", "console", "bc", stdin="a").assert_clean().stdout == "abc"


@every_port
def test_the_stack_has_its_limit(port):
    """picolibc's is in its linker script, and newlib takes the one that it is given."""
    options = ["--stack-size", "16K"] if port.startswith("newlib") else []
    run(port, "tasks", "descend", "50", options=options).assert_clean()
    result = run(port, "tasks", "descend", "100", options=options, report=True)
    assert result.status == 139
    assert "descend" in functions(result.finding("stack-overflow")["backtrace"])
    assert "16,384" in result.stderr


@on_ports("pico", "pico64")
def test_a_stripped_program_keeps_its_limit(port, tmp_path):
    program = stripped(port, "tasks", tmp_path)
    faultline(program, "descend", "50").assert_clean()
    result = faultline(program, "descend", "100", report=True)
    assert result.finding("stack-overflow") and "16,384" in result.stderr


@both_libraries
def test_stack_finds_the_size_that_is_needed(port):
    result = run(port, "tasks", "descend", "100", options=["stack"], report=True)
    needed = result.report["minimum_stack"]
    assert 100 * 200 < needed < 100 * 250
    run(port, "tasks", "descend", "100", options=["-s", needed]).assert_clean()
    assert run(port, "tasks", "descend", "100", options=["-s", needed - 16]).status == 139


@every_port
def test_a_crash_and_a_failed_assertion_are_explained(port):
    run(port, "tasks", "store", "1").assert_clean()
    result = run(port, "tasks", "store", "0", report=True)
    assert functions(result.finding("unmapped-write")["backtrace"])[0] == "store"
    run(port, "tasks", "insist", "1").assert_clean()
    result = run(port, "tasks", "insist", "0", report=True)
    assert result.status == 134
    assert "assertion failed in insist" in result.finding("abort")["message"]


@both_libraries
def test_the_heap_check_works(port):
    run(port, "tasks", "fill", "24", options=["--check", "heap"]).assert_clean()
    result = run(port, "tasks", "fill", "25", options=["--check", "heap"], report=True)
    assert result.finding("heap-overflow")


@both_libraries
def test_a_recording_replays_without_the_file(port, tmp_path):
    (tmp_path / "input").write_text("kept\n")
    options = ["--record", tmp_path / "run"]
    run(port, "tasks", "read", "input", options=options, cwd=tmp_path).assert_clean()
    (tmp_path / "input").unlink()
    assert faultline("replay", tmp_path / "run").assert_clean().stdout == "kept\n"


@both_libraries
def test_the_debugger_goes_back_over_a_call(port):
    commands = "break perform\ncontinue\ndelete\nbreak exit\ncontinue\nbreak perform\n"
    commands += "reverse-continue\nprint initialised\n"
    result = run(port, "tasks", "hello", "0", options=["debug"], stdin=commands)
    assert "= 42" in result.stdout + result.stderr
    assert result.stdout.count("hello 0 42") == 1


@pytest.fixture
def work(tmp_path):
    """The folder to run in. Beside it lies a file that the program must not reach."""
    (tmp_path / "secret").write_text("secret")
    folder = tmp_path / "work"
    (folder / "inner").mkdir(parents=True)
    (folder / "inner/own").write_text("own")
    (tmp_path / "work-too").write_text("secret")
    for name, target in ("up", ".."), ("out", "../secret"), ("new", "../new"), ("in", "inner/own"):
        (folder / name).symlink_to(target)
    return folder


@pytest.mark.parametrize("path", ["inner/own", "in", "inner/../in", "../work/in", "up/work/in"])
def test_a_file_below_the_current_folder_can_be_read(work, path):
    assert run("pico64", "tasks", "read", path, cwd=work).assert_clean().stdout == "own"


@pytest.mark.parametrize("path", ["../secret", "out", "up/secret", "../work-too", "ABSOLUTE"])
def test_a_file_elsewhere_needs_leave(work, path):
    path = path.replace("ABSOLUTE", str(work.parent / "secret"))
    result = run("pico64", "tasks", "read", path, cwd=work, report=True)
    assert (result.status, result.stdout) == (13, "")
    assert "--allow-folder" in result.finding("bad-request")["help"]
    allowed = run("pico64", "tasks", "read", path, options=["--allow-folder", ".."], cwd=work)
    assert allowed.assert_clean().stdout == "secret"


def test_nothing_elsewhere_is_written_removed_or_replaced(work):
    (work / "moved").write_text("moved")
    for task in ("write", "out"), ("write", "new"), ("remove", "up/secret"):
        assert run("pico64", "tasks", *task, stdin="text$", cwd=work).status != 0
    assert run("pico64", "operations", "rename", "../secret", cwd=work).status != 0
    assert (work.parent / "secret").read_text() == "secret"
    assert not (work.parent / "new").exists()
    run("pico64", "tasks", "remove", "out", cwd=work).assert_clean()
    run("pico64", "tasks", "write", "made", stdin="text$", cwd=work).assert_clean()
    assert (work.parent / "secret").exists() and (work / "made").read_text() == "text"


def test_faultlines_own_process_stays_out_of_reach():
    result = run("pico64", "tasks", "read", "/proc/self/maps", options=["--allow-folder", "/"])
    assert (result.status, result.stdout) == (13, "")


def test_a_throwaway_run_writes_nothing(tmp_path):
    assert run("pico64", "operations", options=["--throwaway"], cwd=tmp_path).status == 0
    run("pico64", "tasks", "write", "made", options=["--throwaway"], stdin="a$", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_command_needs_leave(tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\ntouch ran; exit 5\n")
    (tmp_path / "script").chmod(0o755)
    task = "pico64", "operations", "system", "./script"
    assert "--allow-commands" in run(*task, cwd=tmp_path).stderr
    assert not (tmp_path / "ran").exists()
    assert run(*task, options=["--allow-commands"], cwd=tmp_path).status == 5


def test_a_bad_pointer_and_an_unknown_operation_are_named():
    result = run("pico", "operations", "wild", "0", report=True)
    assert result.status == 5 and "SYS_WRITE" in result.finding("bad-request")["message"]
    result = run("pico", "operations", "number", "0x123", report=True)
    assert result.status == 127 and "0x123" in result.finding("unimplemented")["message"]


def test_calls_are_traced():
    result = run("newlib", "tasks", "read", "missing", options=["--trace", "syscalls"])
    assert 'SYS_OPEN("missing", 0, 7) = -1 ENOENT' in result.stderr


def test_a_time_limit_ends_a_wait_for_input(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    held_open = os.open(tmp_path / "pipe", os.O_RDWR)
    result = run("pico", "tasks", "read", "pipe", options=["--timeout", "1"], cwd=tmp_path)
    os.close(held_open)
    assert result.status == 124


def test_a_closed_pipe_ends_the_run():
    command = shlex.join(map(str, [FAULTLINE, rom("pico", "tasks"), "chatter", "y"]))
    result = execute("bash", "-o", "pipefail", "-c", f"{command} | head -n 1")
    assert (result.status, result.stdout, result.stderr) == (141, "y\n", "")


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m4", "cortex-m33"])
def test_cortex_m_is_refused_in_one_line(core, tmp_path):
    source = "int main(void) { return 0; }"
    flags = f"-mcpu={core}", "-mthumb", "--specs=picolibc.specs", "-x", "c", "-"
    execute("arm-none-eabi-gcc", *flags, "-o", tmp_path / "firmware", stdin=source).assert_clean()
    result = faultline("./firmware", cwd=tmp_path)
    assert result.status == 126
    assert result.stderr == "faultline: ./firmware: Cortex-M programs are not supported\n"
