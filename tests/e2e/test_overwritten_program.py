"""A program, a library or a recording is written over while faultline has it mapped."""

import json
import os
import shutil
import subprocess

import pytest
from harness import FAULTLINE, cross_root, rom


def overwrite_during_run(change, *arguments):
    """The copier echoes its stdin, so the first line shows that it is under way."""
    pipe = subprocess.PIPE
    with subprocess.Popen([FAULTLINE, *arguments], stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            process.stdin.write(b"ready\n")
            process.stdin.flush()
            assert process.stdout.readline() == b"ready\n"
            change()
            said = process.communicate(timeout=60)[1].decode()
        finally:
            process.kill()
    return process.returncode, said


@pytest.mark.parametrize("engine", ["native", "portable"])
@pytest.mark.parametrize("victim", ["program", "library"])
def test_the_report_names_the_file(victim, engine, tmp_path):
    program = shutil.copy(rom("arm64", "copier-dynamic"), tmp_path)
    (tmp_path / "lib").mkdir()
    shutil.copy(cross_root("arm64") / "lib/ld-linux-aarch64.so.1", tmp_path / "lib")
    library = shutil.copy(cross_root("arm64") / "lib/libc.so.6", tmp_path / "lib")
    path, report = program if victim == "program" else library, tmp_path / "report.json"
    engines = ["--engine", engine] * (engine == "portable")
    words = [*engines, "--report", report, "-L", tmp_path, program]
    status, said = overwrite_during_run(lambda: os.truncate(path, 0), *words)
    assert status != 0 and f"{path} was written to during the run" in said
    assert json.loads(report.read_text())["outcome"] == "crash"


def test_a_trace_that_needs_the_files_names_ends_with_a_message(tmp_path):
    program = shutil.copy(rom("arm64", "copier"), tmp_path)
    words = ["--trace=syscalls,calls", "--trace-file=/dev/null", program]
    status, said = overwrite_during_run(lambda: os.truncate(program, 0), *words)
    assert status != 0 and program in said


def test_a_program_that_is_replaced_by_a_rename_runs_on(tmp_path):
    program, new = shutil.copy(rom("arm64", "copier"), tmp_path), tmp_path / "new"
    new.touch()
    assert overwrite_during_run(lambda: new.rename(program), program) == (0, "")
