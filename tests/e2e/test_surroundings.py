"""Full disks, closed pipes, bad paths and signals: the status is right and nothing is lost."""

import functools
import json
import os
import resource
import signal
import subprocess
import time
from xml.etree import ElementTree

import pytest
from harness import FAULTLINE, faultline, on_ports, rom

FILE_OPTIONS = ["--report", "--junit", "--html", "--screenshot"]
TRACE = ["--trace=calls", "--trace-file"]
STREAMED = pytest.mark.parametrize("option", [["--record"], TRACE], ids=["record", "trace"])


def run(*arguments, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options
    return subprocess.run([FAULTLINE, *arguments], text=True, timeout=60, check=False, **options)


def allow_only_small_files():
    """Like a disk that fills up part of the way through a file."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.fixture(params=["run", "scan", "diff", "replay"])
def printing(request, tmp_path):
    """A command and its operands, which succeed and print to stdout."""
    program, recording = rom("3ds", "null_write-fixed"), tmp_path / "run.rec"
    assert faultline("--record", recording, program).assert_clean().stdout
    operands = {"diff": [program, program], "replay": [recording]}
    return [request.param, *operands.get(request.param, [program])]


@pytest.mark.parametrize("option", [*FILE_OPTIONS, "--core"])
def test_a_file_that_does_not_fit_leaves_the_earlier_one(option, tmp_path):
    path = tmp_path / "earlier"
    path.write_text("whole")
    result = run(option, path, rom("3ds", "null_write"), preexec_fn=allow_only_small_files)
    assert result.returncode == 139
    assert "error[unmapped-write]" in result.stderr and f"cannot write {path}" in result.stderr
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "whole")


@STREAMED
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_so_does_a_trace_or_a_recording(option, share, tmp_path):
    path, program = tmp_path / "earlier", rom("3ds", "null_write-fixed")
    faultline(*option, path, program).assert_clean()
    # How well a recording is compressed depends on the time at hand, so the next may be shorter.
    for _ in range(20):
        limits = (int(share * path.stat().st_size),) * 2
        path.write_text("whole")
        restrict = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        if (result := run(*option, path, program, preexec_fn=restrict)).returncode:
            break
    assert result.returncode == 125 and f"cannot write {path}" in result.stderr
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "whole")


@STREAMED
@pytest.mark.parametrize("then", ["exit", "an ARM program", "a host program"])
def test_a_good_trace_or_recording_takes_its_place(option, then, compile_snippet, tmp_path):
    source = "#include <unistd.h>\nint main(int n, char **v) { if (n > 1) execv(v[1], v + 1); }"
    follower = {"an ARM program": [rom("arm64", "hello")], "a host program": ["/bin/true"]}
    path = tmp_path / "out/earlier"
    path.parent.mkdir()
    path.write_text("whole")
    path.chmod(0o640)
    result = faultline(*option, path, compile_snippet("arm64", source), *follower.get(then, []))
    assert result.status == 0
    assert list(path.parent.iterdir()) == [path] and path.stat().st_size > 1000
    assert path.stat().st_mode & 0o777 == (0o640 if option == TRACE else 0o600)


def wait_until(holds, process):
    while not holds():
        assert process.poll() is None
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("option", "waiting"),
    [
        (["--record"], "for (;;);"),
        (["--record"], "read(0, &n, 1);"),
        (["--record"], "sleep(100);"),
        (TRACE, "for (;;);"),
        (TRACE, "read(0, &n, 1);"),
    ],
)
def test_a_killed_run_leaves_both_files(option, waiting, compile_snippet, tmp_path):
    source = f"""
        #include <unistd.h>
        __attribute__((noipa)) void last_call(void) {{}}
        int main(int n) {{ usleep(100000); write(1, "ready", 5); last_call(); {waiting} }}"""
    path, program = tmp_path / "out", compile_snippet("arm64", source)
    path.write_text("whole")

    def is_up_to_date():
        if option == TRACE:
            return path.exists() and "last_call" in path.read_text()
        return faultline("replay", path).stdout == "ready"

    command = ["timeout", "-s", "KILL", "60", FAULTLINE, *option, path, program]
    for aside in ("earlier", "killed"):
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
            try:
                wait_until((tmp_path / f"out.faultline-{aside}").exists, process)
                wait_until(is_up_to_date, process)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
        assert is_up_to_date()
        assert (tmp_path / "out.faultline-earlier").read_text() == "whole"

    faultline(*option, path, rom("arm64", "hello")).assert_clean()
    assert list(tmp_path.glob("out*")) == [path]


@pytest.mark.parametrize("obstacle", ["--window", "--max-file-size=100"])
def test_a_run_that_fails_after_loading_leaves_earlier_files(obstacle, tmp_path):
    files = [tmp_path / "recording", tmp_path / "trace"]
    for path in files:
        path.write_text("whole")
    words = ["--record", files[0], *TRACE, files[1], obstacle, rom("3ds", "hello")]
    assert faultline(*words, env={"SDL_VIDEODRIVER": "none"}).status == 125
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole", "whole"]


@pytest.mark.parametrize("option", ["--report", "--record"])
def test_a_link_to_a_file_that_is_not_there_yet_stays_a_link(option, tmp_path):
    link, target = tmp_path / "link", tmp_path / "folder/file"
    link.symlink_to("folder/file")
    assert faultline(option, link, rom("arm64", "hello")).status == 125
    target.parent.mkdir()
    faultline(option, link, rom("arm64", "hello")).assert_clean()
    assert link.is_symlink() and target.stat().st_size


def test_two_outputs_cannot_be_one_file(tmp_path):
    words = ["--record", "out", "--report", "./out", rom("3ds", "hello")]
    result = faultline(*words, cwd=tmp_path)
    assert (result.status, "two outputs" in result.stderr) == (125, True)
    assert faultline("--junit=-", "--report=-", rom("arm64", "hello")).status == 0


def test_a_core_file_is_private_whatever_it_replaces(tmp_path):
    path = tmp_path / ("c" * 255)
    path.touch(0o644)
    assert faultline("--core", path, rom("3ds", "null_write")).status == 139
    assert path.stat().st_size and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("option", [*FILE_OPTIONS[1:], "--record", "--trace-file"])
def test_one_full_file_fails_a_clean_run_and_spares_the_report(option):
    tracing = ["--trace=ipc"] if option == "--trace-file" else []
    arguments = [option, "/dev/full", *tracing, rom("3ds", "null_write-fixed")]
    result = faultline(*arguments, report=option != "--record")
    assert result.status == 125 and "No space left" in result.stderr
    assert option == "--record" or result.report["status"] == 125


@pytest.mark.parametrize("option", [*FILE_OPTIONS, "--core", "--record"])
@pytest.mark.parametrize("path", ["missing/file", "missing/", "."])
def test_an_unwritable_path_is_refused_before_the_run(option, path, tmp_path):
    result = faultline(option, path, rom("3ds", "null_write-fixed"), cwd=tmp_path)
    assert (result.status, result.stdout) == (125, "")
    assert "cannot write" in result.stderr


def test_a_program_that_cannot_start_leaves_earlier_files(tmp_path):
    options = [*FILE_OPTIONS, "--core", "--record", "--trace-file"]
    for option in options:
        (tmp_path / option).write_text("whole")
    outputs = [f"{option}={tmp_path / option}" for option in options]
    assert faultline("--trace=ipc", *outputs, __file__).status == 126
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"] * len(options)


def test_a_full_stdout_is_a_failure(printing, tmp_path):
    report = tmp_path / "report.json"
    with open("/dev/full", "w") as full:
        result = run("--report", report, *printing, stdout=full)
    assert result.returncode == json.loads(report.read_text())["status"] == 125
    assert "No space left" in result.stderr


def test_a_reader_that_leaves_costs_no_report(printing, closed_pipe, tmp_path):
    report = tmp_path / "report.json"
    result = run("--report", report, *printing, stdout=closed_pipe)
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(report.read_text())["status"] == 0


def test_a_linux_guest_dies_of_its_own_closed_pipe(closed_pipe, tmp_path):
    report = tmp_path / "report.json"
    result = run("--report", report, rom("armel", "hello"), stdout=closed_pipe)
    assert result.returncode == -signal.SIGPIPE
    assert json.loads(report.read_text())["status"] == 128 + signal.SIGPIPE


@on_ports("armel", "3ds")
def test_a_closed_stderr_costs_neither_the_status_nor_the_report(port, closed_pipe, tmp_path):
    report = tmp_path / "report.json"
    result = run("--trace=calls", "--report", report, rom(port, "null_write"), stderr=closed_pipe)
    assert result.returncode in (139, -signal.SIGSEGV)
    assert json.loads(report.read_text())["findings"][0]["kind"] == "unmapped-write"


def interrupt(number, folder, *arguments):
    """Signals a run twice, as timeout(1) does, while the unread trace holds it up."""
    files = ["--report", folder / "report.json", "--junit", folder / "junit.xml"]
    with subprocess.Popen(
        [FAULTLINE, "--trace=instructions", *files, *arguments],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        for _ in range(2):
            process.stderr.read(100_000)
            process.send_signal(number)
        process.communicate(timeout=60)
    assert process.returncode == -number
    assert json.loads((folder / "report.json").read_text())["status"] == 128 + number
    assert ElementTree.parse(folder / "junit.xml").find(".//failure") is not None


@on_ports("arm64", "3ds")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_report_so_far(port, number, tmp_path):
    interrupt(number, tmp_path, rom(port, "spin"))


def test_so_it_does_in_a_replay(tmp_path):
    recording = tmp_path / "run.rec"
    faultline("--record", recording, "--max-instructions", 10**7, rom("3ds", "spin"))
    interrupt(signal.SIGTERM, tmp_path, "replay", recording)


@pytest.mark.parametrize("command", ["run", "stack", "profile", "scan"])
def test_guest_text_stays_text_under_every_command(command, tmp_path):
    name = b"<script>\"'&\x1b[2J\xff\xef\xbf\xbe"
    program = tmp_path / os.fsdecode(name)
    original = rom("3ds", "stack_overflow").read_bytes()
    renamed = original.replace(b"parse_group\0", b'<script>\x1b\xff"\0')
    program.write_bytes(renamed.replace(b"stack_overflow.c\0", b"<script>\x1b\xff]]>&.c\0"))
    junit, page = tmp_path / "junit.xml", tmp_path / "page.html"
    result = faultline(command, "--junit", junit, "--html", page, program, report=True)
    assert r"<script>\x1b\xff" in result.stdout + result.stderr
    for text in (result.stdout_bytes.decode(), result.stderr, page.read_text()):
        assert "\x1b" not in text and "\ufffd" not in text
    assert not any(f"<script>{after}" in page.read_text() for after in '\\"&')
    assert ElementTree.parse(junit).find(".//testcase").get("name").startswith("<script>\"'&")


def test_junit_does_not_pass_a_host_program_whose_status_it_never_sees(compile_snippet, tmp_path):
    source = '#include <unistd.h>\nint main(void) { execl("/bin/false", "false", NULL); }'
    assert faultline("--junit", tmp_path / "xml", compile_snippet("arm64", source)).status == 1
    assert ElementTree.parse(tmp_path / "xml").find(".//skipped") is not None
