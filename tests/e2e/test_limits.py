"""Each limit in docs/limits.md, where address space is capped as in some CI containers."""

import os
import shutil

import pytest
from harness import FAULTLINE, PORTS, execute, faultline, needs_plain_build, on_ports, rom

PLENTY = 10**9

pytestmark = needs_plain_build


def capped(*arguments, kilobytes=2000000):
    script = f'ulimit -v {kilobytes} -n 1000 && exec "$@"'
    return execute("bash", "-c", script, "bash", FAULTLINE, *arguments)


def taken(port, kind, wanted=PLENTY, options=()):
    program = rom(port, "hoard" if port == "3ds" else "greedy")
    return int(capped(*options, program, kind, wanted).assert_clean().stdout)


@on_ports(*PORTS, "3ds")
def test_a_crash_is_explained_as_without_a_cap(port):
    words = "--seed", 1, "--stack-size", "32K", rom(port, "stack_overflow")
    expected, result = faultline(*words), capped(*words)
    assert (result.status, result.stderr) == (139, expected.stderr)


@pytest.mark.parametrize(
    ("port", "kind", "least", "most"),
    [
        ("armhf", "threads", 29999, 29999),
        ("arm64", "threads", 29999, 29999),
        ("armhf", "megabytes", 1400, 1953),
        ("arm64", "megabytes", 1400, 1953),
        ("arm64", "descriptors", 990, 997),
        ("3ds", "threads", 255, 255),
        ("3ds", "handles", 4080, 4096),
        ("3ds", "megabytes", 20, 64),
    ],
)
def test_the_guest_is_refused_and_goes_on(port, kind, least, most):
    assert least <= taken(port, kind) <= most


def test_a_host_short_of_memory_is_not_blamed_on_the_program():
    result = capped(rom("3ds", "hello"), kilobytes=100000)
    assert (result.status, result.stderr.count("\n")) == (125, 1)
    assert "ulimit -v" in result.stderr


def test_a_million_open_calls():
    assert taken("armhf", "calls", 10**6, ["--stack-size", "64M"]) == 10**6


def test_findings_past_the_limit_are_only_counted():
    result = capped(rom("arm64", "greedy"), "findings", 5000)
    assert (result.status, result.stderr.count("warning[unimplemented]")) == (0, 100)
    assert "4,900" in result.stderr


def test_a_huge_file_is_refused(tmp_path):
    program = shutil.copy(rom("arm64", "hello"), tmp_path)
    os.truncate(program, 17 << 30)
    for command in ["run"], ["scan"], ["diff", program]:
        result = capped(*command, program)
        assert (result.status, result.stderr.count("\n")) == (126, 1)
        assert "16 GiB" in result.stderr


@on_ports("arm64", "3ds")
def test_an_endless_trace_ends_the_run(port, tmp_path):
    trace = tmp_path / "trace"
    options = ["--trace", "instructions", "--trace-file", trace, "--max-file-size", "1M"]
    result = capped(*options, rom(port, "spin"))
    assert result.status == 124
    assert "--max-file-size" in result.stderr and "error[limit]" in result.stderr
    assert 1 << 19 < trace.stat().st_size <= 1 << 20
    assert trace.read_bytes().endswith(b")\n")


def test_an_endless_recording_ends_the_run_and_still_replays(tmp_path):
    path = tmp_path / "recording"
    options = ["--record", path, "--max-file-size", "2M", "--allow", "unimplemented"]
    result = capped(*options, rom("arm64", "greedy"), "findings", PLENTY)
    assert result.status == 124 and "--max-file-size" in result.stderr
    assert 1 << 20 < path.stat().st_size <= 2 << 20
    assert "cut short" in capped("replay", path).stderr
