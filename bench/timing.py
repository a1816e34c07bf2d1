"""Runs a workload's commands and keeps their lowest times."""

import hashlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workloads import BUILD, Workload

START_UP_RUNS = 20
TIMEOUT_SECONDS = 120
ALL_CORES = os.sched_getaffinity(0)
ONE_CORE = {max(ALL_CORES)}
ENVIRONMENT = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
CACHES = BUILD / "bench/caches"


class RunError(Exception):
    pass


@dataclass(frozen=True)
class Sample:
    cpu: float
    wall: float
    mebibytes: float
    output: bytes  # A digest of stdout.


def measure(workload: Workload, command: list[str], cores: set[int], cached: bool) -> Sample:
    os.sched_setaffinity(0, cores)
    with tempfile.TemporaryDirectory() as folder:
        figures, stdout, stderr = (Path(folder, name) for name in ("figures", "stdout", "stderr"))
        with (
            workload.input_file().open() as source,
            stdout.open("w") as out,
            stderr.open("w") as err,
        ):
            process = subprocess.Popen(
                [str(BUILD / "bench/measure"), str(figures), *command],
                stdin=source,
                stdout=out,
                stderr=err,
                cwd=folder,
                env=ENVIRONMENT | ({"XDG_CACHE_HOME": str(CACHES)} if cached else {}),
                start_new_session=True,
            )
        try:
            status = process.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise RunError(f"over {TIMEOUT_SECONDS} s: {shlex.join(command)}") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        complaint = stderr.read_text(errors="replace").strip().partition("\n")[0]
        has_report = command[1:2] in (["stack"], ["profile"])
        if status != workload.status or (complaint and not has_report):
            raise RunError(f"status {status}: {shlex.join(command)}\n    {complaint}")
        cpu, wall, kibibytes = map(float, figures.read_text().split())
        return Sample(cpu, wall, kibibytes / 1024, hashlib.sha256(stdout.read_bytes()).digest())


def lowest(samples: Sequence[Sample]) -> Sample:
    return Sample(
        min(sample.cpu for sample in samples),
        min(sample.wall for sample in samples),
        min(sample.mebibytes for sample in samples),
        samples[0].output,
    )


def runs_of(repeat: int, workload: Workload) -> range:
    return range(repeat * (START_UP_RUNS if workload.start_up else 1))


def best_of(
    repeat: int,
    workload: Workload,
    commands: list[list[str]],
    cores: set[int],
    cached: bool = False,
) -> list[Sample]:
    """Each command's lowest figures. They take turns, so that a busy spell slows them alike."""
    rounds = [
        [measure(workload, command, cores, cached) for command in commands]
        for _ in runs_of(repeat, workload)
    ]
    return [lowest(samples) for samples in zip(*rounds, strict=True)]


def first_run(repeat: int, workload: Workload, command: list[str]) -> Sample:
    """The lowest figures with an empty code cache, which it leaves filled."""
    samples = []
    for _ in runs_of(repeat, workload):
        shutil.rmtree(CACHES, ignore_errors=True)
        samples.append(measure(workload, command, ONE_CORE, cached=True))
    measure(workload, command, ONE_CORE, cached=True)
    return lowest(samples)
