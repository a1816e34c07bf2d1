"""Options, usage errors, exit statuses and output files."""

import json
import os
import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from harness import FAULTLINE, execute, faultline, rom

CLEAN = ("armel", "null_write-fixed")
CRASH = ("armel", "null_write")


def assert_one_line(result, status, *words):
    assert (result.status, result.stdout) == (status, "")
    assert re.fullmatch(r"faultline: [^\n]+\n", result.stderr)
    for word in words:
        assert word in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--stak-size", "1"], "did you mean '--stack-size'?"),
        (["--stack-siz=1"], "did you mean '--stack-size'?"),
        (["--frobnicate"], "unknown option '--frobnicate'"),
        (["-z"], "unknown option '-z'"),
        (["--stack-size", "lots"], "takes a size"),
        (["--stack-size", "-1"], "takes a size"),
        (["--stack-size", "0"], "takes a size above 0"),
        (["--stack-size", "99999999999999G"], "takes a size"),
        (["--timeout", "0"], "above 0"),
        (["--timeout", "nan"], "above 0"),
        (["--cpu", "a53"], "did you mean 'cortex-a53'?"),
        (["--on-fault", "ignore"], "it takes stop or continue"),
        (["--trace", "tls,syscall"], "did you mean 'syscalls'?"),
        (["--allow", "stack-overflw:f"], "did you mean 'stack-overflow'?"),
        (["--strace=1"], "takes no value"),
        (["--report", "--junit"], "takes a file name"),
        (["--trace-file", "/dev/null"], "needs --trace"),
        (["--report", "/no/such/folder/r.json"], "cannot write /no/such/folder/r.json"),
        (["-E", "NAME"], "VAR=VALUE"),
        (["dump", "--seed", "1"], "does not take --seed"),
        (["--cpu", "\x1b[2J"], r"\x1b[2J"),
    ],
)
def test_bad_usage_gets_one_line(arguments, words):
    assert_one_line(faultline(*arguments, rom(*CLEAN)), 125, words)


def test_a_missing_program_or_value_gets_one_line():
    assert_one_line(faultline(), 125, "usage:", "--help")
    assert_one_line(faultline("--cpu"), 125, "--cpu needs a value")
    assert_one_line(faultline("-L"), 125, "-L needs a value")
    assert_one_line(faultline("dupm", "x"), 127, "did you mean 'faultline dump'?")


def test_a_file_that_cannot_run_gets_one_line(tmp_path, compile_snippet):
    big_endian = ["-mbig-endian", "-nostdlib"]
    good = rom(*CLEAN).read_bytes()
    files = {
        "empty": b"",
        "text": b"hello\n",
        "header-only": good[:40],
        "truncated": good[:5000],
        "swapped": compile_snippet("armel", "void _start(void) {}", *big_endian).read_bytes(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert_one_line(faultline(tmp_path / name), 126, name)
    assert "big-endian" in faultline(tmp_path / "swapped").stderr
    assert_one_line(faultline(tmp_path / "missing"), 127, "missing")
    assert_one_line(faultline(tmp_path), 126)
    if os.uname().machine == "x86_64":
        assert_one_line(faultline(FAULTLINE), 126, "x86")


def test_help_fits_a_screen_and_ends_with_an_example():
    others = re.search(r"^ +faultline (\S+) --help$", faultline("--help").stdout, re.M)[1]
    for command in ["run", *others.split("|")]:
        lines = faultline(command, "--help").assert_clean().stdout.splitlines()
        assert len(lines) <= 40
        whole = faultline(command, "--help-all").assert_clean().stdout
        rows = set(re.findall(r"^  (--[a-z-]+)", whole, re.M))
        assert rows and rows <= set(" ".join(lines).split())
        assert max(map(len, lines)) <= 80
        assert lines[-1].startswith("Example: faultline")


def test_version_and_the_list_of_cores():
    assert re.fullmatch(r"faultline \d+\.\d+\.\d+\n", faultline("--version").stdout)
    assert "ARMv5TEJ" in faultline("--cpu", "help").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        *(["--stack-size", size] for size in ("32768", "0x8000", "32K", "32k", "32KiB", "32KB")),
        ["--stack-size=32K"],
        ["-s", "32K"],
        ["-s32K"],
    ],
)
def test_every_spelling_of_a_size(arguments):
    result = faultline(*arguments, rom(*CLEAN), report=True)
    assert result.report["stacks"][0]["size"] == 32768


def test_default_options_come_first(tmp_path):
    report = tmp_path / "with space.json"
    env = {"FAULTLINE_OPTIONS": f" --cpu cortex-a9\n--stack-size=64K --report '{report}' "}
    faultline("run", "-cpu", "Cortex-A8", rom(*CLEAN), env=env).assert_clean()
    written = json.loads(report.read_text())
    assert (written["cpu"], written["stacks"][0]["size"]) == ("cortex-a8", 65536)
    result = faultline(rom(*CLEAN), env={"FAULTLINE_OPTIONS": "--cpu"})
    assert_one_line(result, 125, "in FAULTLINE_OPTIONS")


def test_the_guest_gets_its_arguments_and_qemu_flags(compile_snippet):
    program = compile_snippet(
        "arm64",
        r"""
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            for (int i = 0; i < argc; i++) printf("%s ", argv[i]);
            printf("%s %s %s", getenv("A"), getenv("B"), getenv("GONE") ? "kept" : "gone");
            return 7;
        }""",
    )
    flags = ["-0", "name", "-E", "A=1,2,B=3", "-U", "GONE"]
    result = faultline(*flags, program, "--help", "--", "-s", env={"GONE": 1, "A": 0})
    assert (result.status, result.stdout) == (7, "name --help -- -s 1,2 3 gone")
    assert "write(" in faultline("-strace", program).stderr


def test_a_linux_crash_ends_by_its_signal_and_a_3ds_crash_by_status():
    assert faultline(rom(*CRASH)).signal == signal.SIGSEGV
    result = faultline(rom("3ds", "null_write"))
    assert (result.status, result.signal) == (139, None)


def test_the_emulator_leaves_no_core_dump(tmp_path):
    command = 'ulimit -S -c "$(ulimit -H -c)"; exec "$@"'
    assert execute("sh", "-c", command, "sh", FAULTLINE, rom(*CRASH), cwd=tmp_path).status == 139
    assert not list(tmp_path.iterdir())


def test_output_paths_expand_and_survive_the_guest(tmp_path, compile_snippet):
    program = compile_snippet(
        "armhf",
        """
        #include <unistd.h>
        int main(void) {
            for (int fd = 0; fd < 2048; fd++) close(fd);
            return chdir("/") + *(volatile int *)4;
        }""",
    )
    result = faultline("--report", "%n-%p-100%%.json", program, cwd=tmp_path)
    assert "error[unmapped-read]" in result.stderr
    (report,) = tmp_path.glob("*.json")
    assert re.fullmatch(r"snippet-\d+-100%\.json", report.name)


def test_a_report_replaces_the_file_that_a_link_names(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.write_text("earlier")
    real.chmod(0o640)
    link.symlink_to(real)
    with real.open() as reader:
        faultline("--report", link, rom(*CLEAN)).assert_clean()
        assert reader.read() == "earlier"
    assert json.loads(link.read_text())["outcome"] == "exit"
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert len(list(tmp_path.iterdir())) == 2


def test_a_report_can_follow_the_guests_output(tmp_path):
    piped = faultline("--report", "/dev/stdout", rom(*CLEAN)).stdout
    out = tmp_path / "out"
    execute("sh", "-c", f'"$@" > {out}', "sh", FAULTLINE, "--report=/dev/stdout", rom(*CLEAN))
    for text in (piped, out.read_text()):
        first, report = text.split("\n", 1)
        assert (first, json.loads(report)["status"]) == ("total 42", 0)
    faultline("--report", "/dev/null", rom(*CLEAN)).assert_clean()


def test_a_report_that_cannot_be_written_is_a_failure(tmp_path):
    result = faultline("--report", "/dev/full", rom(*CLEAN))
    assert result.status == 125 and "No space left" in result.stderr
    assert faultline("--report", "/dev/full", rom(*CRASH)).status == 139
    program = tmp_path / "program"
    program.write_bytes(rom(*CLEAN).read_bytes())
    assert_one_line(faultline("--report", program, program), 125, "will not write over")


def test_junit(tmp_path):
    path = tmp_path / "junit.xml"
    faultline("--junit", path, rom(*CLEAN)).assert_clean()
    assert ElementTree.parse(path).find(".//testcase").get("name") == "null_write-fixed"
    assert ElementTree.parse(path).find(".//failure") is None
    result = faultline("--junit", path, rom(*CRASH))
    failure = ElementTree.parse(path).find(".//failure")
    assert (failure.get("type"), failure.text) == ("unmapped-write", result.stderr)


def test_guest_text_stays_text_in_every_format(tmp_path):
    program = tmp_path / os.fsdecode(b'<&"\x1b[31m\xff')
    program.write_bytes(rom(*CRASH).read_bytes().replace(b"award\0", b'<"\x1b\xff\n\0'))
    junit, trace = tmp_path / "junit.xml", tmp_path / "trace"
    tracing = ["--trace=unmapped", "--trace-format=jsonl", "--trace-file", trace]
    result = faultline("--junit", junit, *tracing, program, report=True)
    escaped = r'<"\x1b\xff\x0a'
    assert escaped in result.stderr and "\x1b" not in result.stderr
    assert result.finding("unmapped-write")["backtrace"][1]["function"] == escaped
    assert escaped in ElementTree.parse(junit).find(".//failure").text
    assert json.loads(trace.read_text())["function"] == escaped


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(env, coloured):
    master, terminal = os.openpty()
    try:
        redirect = f'exec "$@" 2> {os.ttyname(terminal)}'
        execute("sh", "-c", redirect, "sh", FAULTLINE, rom(*CRASH), env={"TERM": "xterm", **env})
        # On a busy host the place of the crash comes first.
        starts = b"\x1b[" if coloured else (b"error[", b"faultline: ")
        assert os.read(master, 4096).startswith(starts)
    finally:
        os.close(master)
        os.close(terminal)


def test_a_3ds_run_that_is_terminated_says_where_it_was():
    with subprocess.Popen(
        [FAULTLINE, "--trace=ipc", rom("3ds", "spin")], stderr=subprocess.PIPE, text=True
    ) as process:
        process.stderr.readline()
        process.terminate()
        assert "error[limit]: the run was stopped by SIGTERM" in process.stderr.read()
        assert process.wait() == -signal.SIGTERM
