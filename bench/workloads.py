"""Reads workloads.toml, and turns a workload into the command that runs it on a port."""

import functools
import os
import platform
import resource
import shlex
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from inputs import GENERATORS

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
BUILD = Path(os.environ.get("FAULTLINE_BUILD", ROOT / "build")).resolve()


@dataclass(frozen=True)
class Port:
    name: str
    debian: str
    triplet: str
    qemu: str = ""
    cpu: str = ""  # A model that both emulators have.


PORTS = {
    port.name: port
    for port in (
        Port("armel", "armel", "arm-linux-gnueabi", "qemu-arm", "arm926"),
        Port("armhf", "armhf", "arm-linux-gnueabihf", "qemu-arm", "cortex-a7"),
        Port("arm64", "arm64", "aarch64-linux-gnu", "qemu-aarch64", "cortex-a76"),
        Port("3ds", "armel", "arm-linux-gnueabi", "qemu-arm", "arm11mpcore"),
    )
}
HOST = platform.machine()
NATIVE = Port("native", "amd64" if HOST == "x86_64" else "arm64", f"{HOST}-linux-gnu")


def build(*targets: str) -> None:
    """Ends the script if that fails. Stdout is left to the figures."""
    if subprocess.call([ROOT / "scripts/build", *targets], stdout=sys.stderr):
        sys.exit(1)


@functools.cache
def sysroot(port: Port, package: str) -> Path:
    script = [str(ROOT / "scripts/sysroot"), port.debian, *package.split()]
    return Path(subprocess.check_output(script, text=True).strip())


@dataclass(frozen=True)
class Workload:
    name: str
    program: str = ""
    package: str = ""
    command: str = ""
    script: str = ""
    input: tuple[str, int] | None = None
    armel_rounds: int = 0
    status: int = 0
    set_aside: bool = False
    threaded: bool = False
    start_up: bool = False
    on_3ds: bool = False
    ports: list[str] | None = None
    cpu: str = ""
    emulated_only: bool = False

    def runs_on(self, port: str) -> bool:
        return port in self.ports if self.ports else self.on_3ds or port != "3ds"

    def input_file(self) -> Path:
        if not self.input:
            return Path(os.devnull)
        generator, size = self.input
        path = BUILD / "bench/inputs" / f"{generator}-{size}"
        if not path.exists() or path.stat().st_mtime < (BENCH / "inputs.py").stat().st_mtime:
            path.parent.mkdir(exist_ok=True)
            path.write_text(GENERATORS[generator](size))
        return path

    def guest(self, port: Port) -> tuple[Path, list[str]]:
        """The sysroot, and the program with its arguments."""
        if self.program:
            return Path("/usr", port.triplet), [str(BUILD / "bench" / port.name / self.program)]
        root = sysroot(port, self.package)
        words = shlex.split(self.command) or [""]
        fields = {
            "input": self.input_file(),
            "scripts": BENCH / "scripts",
            "triplet": port.triplet,
            "debian": port.debian,
        }
        for name, value in fields.items():
            words = [word.replace(f"{{{name}}}", str(value)) for word in words]
        return root, [f"{root}{words[0]}", *words[1:]]

    def started(self, command: list[str]) -> list[str]:
        return ["sh", str(BENCH / "scripts" / self.script), *command] if self.script else command

    def rounds(self, port: Port) -> list[str]:
        return [str(self.armel_rounds)] if self.armel_rounds and port.name == "armel" else []

    def under_qemu(self, port: Port) -> list[str]:
        root, command = self.guest(port)
        if port.name == "3ds":
            command = [str(BUILD / "bench/armel" / f"{self.program}-armv6k")]
        cpu = self.cpu or port.cpu
        return self.started([port.qemu, "-cpu", cpu, "-L", str(root), *command, *self.rounds(port)])

    def under_faultline(self, port: Port, faultline: list[str]) -> list[str]:
        root, command = self.guest(port)
        linux = [] if port.name == "3ds" else ["--sysroot", str(root)]
        cpu = self.cpu or port.cpu
        return self.started([*faultline, "--cpu", cpu, *linux, *command, *self.rounds(port)])

    def native(self, port: Port) -> list[str]:
        """The same source or Debian package, built for the host and doing the work of `port`."""
        root, command = self.guest(NATIVE)
        # Java finds its files from /proc/self/exe, which must not be the loader.
        if self.program or self.package.endswith("-static") or "/jvm/" in self.command:
            return [*command, *self.rounds(port)]
        libraries = root / "usr/lib" / NATIVE.triplet
        loader = next(libraries.glob("ld-linux-*"))
        return self.started([str(loader), "--library-path", str(libraries), *command])


def load() -> list[Workload]:
    table = tomllib.loads((BENCH / "workloads.toml").read_text())
    return [Workload(name, **fields) for name, fields in table.items()]


def cpu_seconds(*arguments: str | Path) -> float:
    """The lowest of three runs. Findings and differences are expected; failures are not."""
    times = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        result = subprocess.run([BUILD / "faultline", *arguments], capture_output=True, check=False)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        if result.returncode not in (0, 123):
            sys.exit(f"status {result.returncode}: {result.stderr.decode(errors='replace')}")
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)
