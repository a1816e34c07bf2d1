"""What a release wrote opens whole in every later one.

Each folder of tests/stored is named after the release that wrote it, and is never changed. The
recordings and reports are of the ROMs named `eventful`; the fuzz folder is of `nested-buggy`.
"""

import json
import re

import pytest
from harness import PORTS, ROOT, execute, faultline, on_ports, rom

releases = pytest.mark.parametrize(
    "release", sorted((ROOT / "tests/stored").iterdir()), ids=lambda folder: folder.name
)


def assert_holds(new, old, where="report"):
    """Keys may be added to a report, but none may go or change its value."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where} has lost {key}"
            assert_holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, value in enumerate(old):
            assert_holds(new[index], value, f"{where}[{index}]")
    else:
        assert new == old, where


@releases
@on_ports(*PORTS, "3ds")
def test_a_stored_recording_gives_its_stored_report(release, port):
    result = faultline("replay", release / f"{port}.rec", report=True)
    assert result.status == 139, result.stderr
    if port == "3ds":
        assert result.stderr.startswith("pressed\nthread\nerror[unmapped-write]")
    else:
        assert result.stdout == "execve\ninput\nELF\nthread\n"
        assert result.stderr.startswith("signal\nerror[unmapped-write]")
    assert_holds(result.report, json.loads((release / f"{port}.json").read_text()))


@releases
@on_ports(*PORTS, "3ds")
def test_the_debugger_goes_both_ways_through_a_stored_recording(release, port):
    commands = "continue\nbreak worker\nreverse-continue\nbacktrace\n"
    result = faultline("replay", "--debug", release / f"{port}.rec", stdin=commands)
    assert re.search(r"unmapped-write.*worker.*eventful\.c", result.stdout + result.stderr, re.S)


@releases
def test_a_stored_fuzz_folder_resumes_and_keeps_its_inputs(release, tmp_path):
    execute("tar", "-xf", release / "fuzz.tar.gz", cwd=tmp_path).assert_clean()
    folder = tmp_path / "fuzz"

    def contents(*patterns):
        paths = [path for pattern in patterns for path in folder.glob(pattern)]
        return {path.read_bytes() for path in paths if path.is_file()}

    inputs = contents("deepest", "stacks/*", "crashes/*", "corpus/*", "afl/*/queue/id*")
    words = ["--output", folder, "--runs", 1, "--max-length", 64, rom("armhf", "nested-buggy")]
    result = faultline("fuzz", *words, report=True, env={"AFL_NO_AFFINITY": "1"}, timeout=300)
    assert result.status == 123, result.stderr
    assert {"abort", "unmapped-write"} <= {found["kind"] for found in result.report["findings"]}
    assert len(inputs) > 20
    assert inputs <= contents("**/*")
