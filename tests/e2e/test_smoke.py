"""The main jobs, once each. FAULTLINE_SMOKE is the command that starts another copy to try."""

import json
import os
import shlex

from harness import FAULTLINE, PORTS, execute, functions, on_ports, rom

COMMAND = shlex.split(os.environ.get("FAULTLINE_SMOKE", "")) or [FAULTLINE]


def crash(tmp_path, *arguments):
    path = tmp_path / "report.json"
    result = execute(*COMMAND, "--report", path, *arguments)
    assert result.status == 139, result.stderr
    return json.loads(path.read_text())["findings"][0]


def test_a_program_gets_its_arguments_and_gives_its_status(port):
    result = execute(*COMMAND, rom(port, "hello"), "one")
    assert (result.status, result.stdout.split()[-1], result.stderr) == (1, "one", "")


def test_system_calls_reach_the_host(port, tmp_path):
    # Not `clocks`: qemu-user 7.2, which runs the arm64 build, refuses a direct call of mq_open.
    for suite in ("files", "threads"):
        execute(*COMMAND, rom(port, suite), cwd=tmp_path).assert_clean()


@on_ports(*PORTS, "3ds")
def test_a_null_write_is_explained(port, tmp_path):
    finding = crash(tmp_path, rom(port, "null_write"))
    assert finding["kind"] == "unmapped-write"
    assert finding["instruction"].startswith("str")
    assert finding["backtrace"][0]["file"].endswith("null_write.c")
    execute(*COMMAND, rom(port, "null_write-fixed")).assert_clean()


@on_ports(*PORTS, "3ds")
def test_a_stack_overflow_is_explained(port, tmp_path):
    finding = crash(tmp_path, "--stack-size", "32K", rom(port, "stack_overflow"))
    assert finding["kind"] == "stack-overflow"
    assert "parse_group" in functions(finding["backtrace"])


def test_a_recording_replays(tmp_path):
    recording = tmp_path / "run.rec"
    crash(tmp_path, "--record", recording, rom("3ds", "null_write"))
    assert "error[unmapped-write]" in execute(*COMMAND, "replay", recording).stderr
