"""Runs faultline, qemu-user and the cross compilers for the end-to-end tests."""

import functools
import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FAULTLINE_BUILD", ROOT / "build")).resolve()
FAULTLINE = BUILD / "faultline"

TRIPLETS = {
    "armel": "arm-linux-gnueabi",
    "armhf": "arm-linux-gnueabihf",
    "arm64": "aarch64-linux-gnu",
}
PORTS = tuple(TRIPLETS)
COMMANDS = {"run", "explore", "stack", "fuzz", "profile", "debug", "replay", "scan", "diff", "dump"}

SANITIZED = "FAULTLINE_SANITIZE:STRING=address" in (BUILD / "CMakeCache.txt").read_text()
needs_plain_build = pytest.mark.skipif(SANITIZED, reason="ASan reserves terabytes of addresses")

# Settings of the developer's own that would change what a test sees.
AMBIENT = ("FAULTLINE_OPTIONS", "QEMU_LD_PREFIX", "QEMU_CPU", "NO_COLOR")
for ambient in AMBIENT:
    os.environ.pop(ambient, None)

# FAULTLINE_TEST_ENGINE=portable runs the whole suite on that engine.
ENGINE = os.environ.get("FAULTLINE_TEST_ENGINE")
if ENGINE:
    os.environ["FAULTLINE_OPTIONS"] = f"--engine {ENGINE}"


@dataclass
class Result:
    status: int  # As a shell shows it: 128 + N after death by signal N.
    signal: int | None
    stdout_bytes: bytes = field(repr=False)
    stderr: str
    report: dict | None = field(default=None, repr=False)

    @property
    def stdout(self):
        return self.stdout_bytes.decode(errors="replace")

    def finding(self, kind):
        """The report's one finding of this kind."""
        found = [finding for finding in self.report["findings"] if finding["kind"] == kind]
        assert len(found) == 1, f"{len(found)} findings of kind {kind}:\n{self.stderr}"
        return found[0]

    def assert_clean(self):
        """It exited 0 and said nothing on stderr."""
        assert (self.status, self.stderr) == (0, ""), self.stdout[-2000:]
        return self


def execute(*command, stdin=b"", env=None, cwd=None, timeout=60):
    """Runs a command to its end. `env` adds to the environment; a timeout fails the test."""
    command = [str(word) for word in command]
    added = {"LC_ALL": "C"} | {name: str(value) for name, value in (env or {}).items()}
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | added,
        cwd=cwd,
        start_new_session=True,
    ) as process:
        try:
            data = stdin.encode() if isinstance(stdin, str) else stdin
            stdout, stderr = process.communicate(data, timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            pytest.fail(f"still running after {timeout} s: {' '.join(command)}")
    died_of = -process.returncode if process.returncode < 0 else None
    status = 128 + died_of if died_of else process.returncode
    return Result(status, died_of, stdout, stderr.decode(errors="replace"))


def faultline(*arguments, report=False, **options):
    """Runs faultline. With `report`, passes --report and parses it into the result."""
    if not report:
        return execute(FAULTLINE, *arguments, **options)
    split = 1 if arguments[0] in COMMANDS else 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        result = faultline(*arguments[:split], "--report", path, *arguments[split:], **options)
        assert path.exists(), f"no report was written (status {result.status}):\n{result.stderr}"
        result.report = json.loads(path.read_text())
    return result


def qemu(port, *arguments, **options):
    """Runs qemu-user, the reference for what a correct Linux program does."""
    return execute("qemu-aarch64" if port == "arm64" else "qemu-arm", *arguments, **options)


def assert_same_as_qemu(port, *arguments, **options):
    """faultline gives qemu-user's status, stdout and stderr. Returns faultline's result."""
    expected = qemu(port, *arguments, **options)
    result = faultline(*arguments, **options)
    assert (result.status, result.stderr) == (expected.status, expected.stderr)
    assert result.stdout_bytes == expected.stdout_bytes
    return result


def rom(port, name):
    """The path of a built ROM, such as rom("armel", "hello") or rom("3ds", "null_write-fixed")."""
    path = (BUILD / "roms").resolve() / port / name
    assert path.exists(), f"{path} is not built: run `scripts/build roms`"
    return path


def on_ports(*ports):
    """Runs a test's `port` over these, in place of the three Linux ports."""
    return pytest.mark.parametrize("port", ports)


def functions(frames):
    """The function names of a report's frames, innermost first."""
    return [frame.get("function") for frame in frames]


def cross_root(port):
    """The folder that holds the loader and libraries that dynamic glibc ROMs are linked with."""
    return Path("/usr", TRIPLETS[port])


@functools.cache
def sysroot(port, *packages):
    """A folder that holds these Debian packages for `port`, and what they depend on."""
    result = execute(ROOT / "scripts/sysroot", port, *packages, timeout=600)
    assert result.status == 0, result.stderr
    return Path(result.stdout.strip())
