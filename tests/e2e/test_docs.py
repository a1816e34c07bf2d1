"""Runs the commands that README.md, docs/ and each --help show, on stand-ins for their files."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from formats_3ds import make_3dsx
from harness import BUILD, FAULTLINE, ROOT, execute, faultline, rom
from test_postmortem import DATA_ABORT, luma_dump, registers_with

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]

# These build, install or measure. Other tests and CI jobs run them; here they must only exist.
SLOW = re.compile(
    r"scripts/|bench/|tests/|build/(bench|unit_tests)|faultline-\*|git |cd |cmake |tar |apt"
    r"|arm-none-eabi-gcc |debootstrap |chroot |docker |systemctl |cp /usr/|ln -s"
    r"|pytest|gdb-multiarch -ex 'target remote"
)
SYNOPSIS = re.compile(r"\b(PROGRAM|OPTIONS\]|OPERANDS)")
FOLDER_OPTIONS = ("--input", "--sdmc", "--romfs", "--sync", "--sysroot", "-L")

# What would take long, or needs the reader's own machine or program.
REWRITES = [
    (r"(?<= )/(?!dev/)", "./"),
    (r"--seconds \S+", "--seconds 1"),
    (r"--jobs \S+", "--jobs 2"),
    (r" -\w @@", " @@"),
    (r"--gdb \d+", "--gdb 0"),
    (r"--function \S+(?!.*build/roms)", "--function main"),
    (r"^gdb-multiarch", "gdb-multiarch -batch"),
]
DEFAULTS = {
    "FAULTLINE_OPTIONS": "--timeout 20",
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
}


def examples():
    """Each fenced block's commands: the lines of a shell block, or those after a $ prompt."""
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
            body = block[2].replace("\\\n", "")
            lines = re.findall(r"^\$ (.+)", body, re.M)
            if not lines and block[1] in ("sh", "bash"):
                lines = re.findall(r"^[^#\s].*", body, re.M)
            lines = lines or re.findall(r"^\t(faultline .*)", body.replace("$(TARGET)", "a"), re.M)
            lines = [line for line in lines if not SYNOPSIS.search(line)]
            if lines:
                number = text.count("\n", 0, block.start()) + 1
                yield pytest.param(lines, id=f"{page.name}:{number}")


def commands():
    return [
        "run",
        *re.search(r"faultline (\S+) --help$", faultline("--help").stdout, re.M)[1].split("|"),
    ]


def make_stand_in(path, word, before, words):
    """Makes what a command means by `word`, which follows the word `before`."""
    program = "nested-limited" if "fuzz" in words else "null_write"
    is_operand = not before.startswith("-") and not word.startswith("-")
    if before == "--output":
        shutil.rmtree(path, ignore_errors=True)
    elif before in FOLDER_OPTIONS:
        path.mkdir(exist_ok=True)
        if before == "--input":
            (path / "seed").write_text("seed")
    elif before == "--script":
        path.write_text("press START\n")
    elif before == "--dictionary":
        path.write_text('"word"\n')
    elif path.suffix == ".rec" and before != "--record" and not path.exists():
        faultline("--record", path, rom("3ds", "null_write"))
    elif path.suffix == ".dmp":
        path.write_bytes(luma_dump(DATA_ABORT, registers_with(0x08007000), 0x805))
    elif path.suffix == ".3dsx":
        path.write_bytes(make_3dsx("null_write-fixed"))
    elif path.suffix == ".elf":
        shutil.copy(rom("3ds", program), path)
    elif path.suffix in (".o", ".a"):
        execute("arm-linux-gnueabi-gcc", "-xc", "-c", "-o", path, "-", stdin="int f() {}")
    elif word.startswith("./") or (is_operand and words[1:2] == ["scan"] and word == words[-1]):
        shutil.copy(rom("armel", program), path)
    elif before == "<":
        path.write_text("text\n")


def make_stand_ins(folder, words):
    for before, word in itertools.pairwise(words):
        path = folder / word
        if re.fullmatch(r"[\w./%-]+", word) and not word.startswith("build/"):
            path.parent.mkdir(parents=True, exist_ok=True)
            make_stand_in(path, word, before, words)


def check_it_exists(line):
    for part in line.split("&&"):
        words = [
            word for word in shlex.split(part, comments=True) if not re.match(r"\w+=|sudo", word)
        ]
        if words[0].startswith(("scripts/", "bench/", "tests/")):
            assert os.access(ROOT / words[0], os.X_OK), line
        for word in words:
            assert not word.startswith("roms/") or (BUILD / word).exists(), line


def serve_gdb(line, folder, env):
    with subprocess.Popen(
        ["bash", "-c", line], cwd=folder, env=os.environ | env, stderr=subprocess.PIPE, text=True
    ) as server:
        address = re.search(r"127\.0\.0\.1:\d+", server.stderr.readline())[0]
        steps = [f"-ex=target remote {address}", "-ex=continue", "-ex=kill"]
        assert "SIGSEGV" in execute("gdb-multiarch", "-batch", *steps).stdout


def run_example(lines, folder):
    (folder / "build").symlink_to(BUILD)
    env = DEFAULTS | {"PATH": f"{FAULTLINE.parent}:{os.environ['PATH']}"}
    for line in lines:
        if SLOW.match(re.sub(r"^(sudo |[A-Z_]+=\S+ )+", "", line)):
            check_it_exists(line)
            continue
        for pattern, replacement in REWRITES:
            line = re.sub(pattern, replacement, line)
        words = shlex.split(line, comments=True)
        if "fuzz" in words:
            line = line.replace(" fuzz ", " fuzz --runs 100 ", 1)
        if words[0] == "export":
            name, value = words[1].split("=", 1)
            env[name] = value
            words = ["faultline", *shlex.split(value), "./program"]
            line = "faultline ./program"
        make_stand_ins(folder, words)
        if "--gdb" in words:
            serve_gdb(line, folder, env)
            continue
        result = execute("bash", "-o", "pipefail", "-c", line, cwd=folder, env=env)
        explained = result.status > 128 and (
            "error[" in result.stderr + result.stdout or "2>" in line
        )
        assert result.status in (0, 123) or explained, f"{line}\n{result.stderr}"


@pytest.mark.parametrize("lines", examples())
def test_an_example_in_the_manual(lines, tmp_path):
    run_example(lines, tmp_path)


@pytest.mark.parametrize("command", commands())
def test_the_example_in_help(command, tmp_path):
    example = faultline(command, "--help").stdout.splitlines()[-1]
    run_example([example.removeprefix("Example: ")], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = Path(page.parent, file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_manual_has_each_command_option_and_kind_of_finding():
    usage = (ROOT / "docs/usage.md").read_text()
    manual = "".join(page.read_text() for page in PAGES)
    for command in commands():
        assert f"| `{command} " in usage
        for option in re.findall(r"^  (--[a-z-]+)", faultline(command, "--help-all").stdout, re.M):
            assert re.search(rf"`{option}[ `]", usage if command == "run" else manual), option
    kinds = re.findall(
        r'\] = {"([a-z-]+)", SEV', (ROOT / "core/machine/findings/finding.c").read_text()
    )
    headings = re.findall(r"^## (.*)", (ROOT / "docs/findings.md").read_text(), re.M)
    assert sorted(kinds) == sorted(", ".join(headings).split(", "))


def test_the_example_tool_compiles():
    source = re.search(
        r"^```c\n(.*?)^```", (ROOT / "docs/architecture.md").read_text(), re.M | re.S
    )
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}"]
    execute("cc", *flags, "-xc", "-", stdin=source[1]).assert_clean()
