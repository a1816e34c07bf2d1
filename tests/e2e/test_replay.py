"""--record and `faultline replay`."""

import os
import random
import shutil
import stat

import pytest
from harness import PORTS, execute, faultline, on_ports, rom

HEADER_SIZE = 18


def assert_replays(folder, *arguments, **options):
    """The replay gives the run's output, status, count, findings and stacks."""
    path = folder / "run.rec"
    run = faultline("--record", path, *arguments, report=True, cwd=folder, **options)
    replay = faultline("replay", path, report=True)
    assert (replay.status, replay.stderr) == (run.status, run.stderr)
    assert replay.stdout_bytes == run.stdout_bytes
    for key in ("outcome", "instructions", "findings", "stacks"):
        assert replay.report[key] == run.report[key]
    return run


@pytest.mark.parametrize("name", ["race", "threads", "signals", "files", "deadlock"])
def test_a_replay_repeats_the_run(port, name, tmp_path):
    assert_replays(tmp_path, rom(port, name))


@on_ports("armhf", "arm64")
def test_a_file_that_is_changed_behind_its_mapping_replays(port, tmp_path):
    assert "-1" not in assert_replays(tmp_path, rom(port, "mapped_file")).assert_clean().stdout


def test_a_throwaway_run_replays_with_its_output(tmp_path):
    assert assert_replays(tmp_path, "--throwaway", rom("arm64", "mapped_file")).stdout


@on_ports("3ds")
def test_a_3ds_program_replays(port, tmp_path):
    assert assert_replays(tmp_path, "--press", "START@30", rom(port, "hello")).stdout


@on_ports(*PORTS, "3ds")
def test_a_crash_replays_with_its_program_gone(port, tmp_path):
    program = shutil.copy(rom(port, "corrupted_pointer"), tmp_path)
    path = tmp_path / "crash.rec"
    path.write_text("an earlier file that anyone could read")
    assert assert_replays(tmp_path, program).status == 139
    faultline("--record", path, program)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    os.remove(program)
    replay = faultline("replay", "--trace", "unmapped", path)
    assert "in main" in replay.stderr.splitlines()[0]


@on_ports("arm64")
def test_a_replay_leaves_the_host_alone_and_repeats_only_real_output(
    port, compile_snippet, tmp_path
):
    source = r"""
        #include <fcntl.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            char text[8];
            int out = dup(1), size = read(0, text, sizeof text);
            dup2(open("made", O_WRONLY | O_CREAT, 0600), 1);
            if (fork() == 0)
                return write(1, "child", 5) != 5;
            wait(0);
            return write(1, "file", 4) != 4 || write(out, text, size) != size;
        }"""
    run = assert_replays(tmp_path, compile_snippet(port, source), stdin="input")
    assert run.assert_clean().stdout == "input"
    (tmp_path / "made").unlink()
    assert faultline("replay", "run.rec", cwd=tmp_path).stdout == "input"
    assert not (tmp_path / "made").exists()


@on_ports("armhf")
def test_writes_of_another_process_are_named_as_the_cause_of_divergence(
    port, compile_snippet, tmp_path
):
    source = r"""
        #include <sys/mman.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            int *shared = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            if (fork() == 0)
                return *shared = 7;
            wait(0);
            return *shared;
        }"""
    path = tmp_path / "run.rec"
    run = faultline("--record", path, compile_snippet(port, source))
    assert run.status == 7 and "shared memory" in run.stderr
    replay = faultline("replay", path)
    assert replay.status == 125
    assert "diverged" in replay.stderr and "shared memory" in replay.stderr


@on_ports("armhf")
def test_output_is_known_under_any_name_until_it_is_closed(port, compile_snippet, tmp_path):
    source = r"""
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <unistd.h>
        int main(void) {
            int ends[2], first = open("/dev/fd/1", O_WRONLY);
            write(first, "a", 1);
            write(open("/proc/self/fd/1", O_WRONLY), "b", 1);
            close_range(first, first + 1, 0);
            pipe(ends);
            return write(ends[1], "c", 1) != 1;
        }"""
    assert assert_replays(tmp_path, compile_snippet(port, source)).assert_clean().stdout == "ab"


LAUNCHER = r"""
    #include <fcntl.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        write(1, "launching\n", 10);
        syscall(444444);
        if (argv[1][0] == '>')
            dup2(open(*++argv + 1, O_WRONLY | O_CREAT, 0600), 1);
        execv(argv[1], argv + 1);
    }"""


@on_ports("arm64")
def test_a_recording_follows_execve(port, compile_snippet, tmp_path):
    launcher = compile_snippet(port, LAUNCHER)
    assert_replays(tmp_path, launcher, launcher, rom("armel", "corrupted_pointer"))
    replay = faultline("replay", "--trace", "calls", "run.rec", cwd=tmp_path, report=True)
    assert (replay.status, replay.stdout.count("launching")) == (139, 2)
    assert replay.finding("unimplemented") and "execv" in replay.stderr
    session = faultline("replay", "--debug", "run.rec", cwd=tmp_path, stdin="continue\nbt\n")
    assert "last execve" in session.stderr and "corrupted_pointer.c" in session.stderr

    run = assert_replays(tmp_path, launcher, ">redirected", rom("armhf", "hello"))
    assert run.stdout == "launching\n" and (tmp_path / "redirected").read_text()


@on_ports("arm64")
def test_a_recording_ends_at_a_program_of_the_host(port, compile_snippet, tmp_path):
    path = tmp_path / "run.rec"
    run = faultline("--record", path, compile_snippet(port, LAUNCHER), "/bin/true")
    assert run.status == 0 and "recording a program of the host" in run.stderr
    replay = faultline("replay", path)
    assert (replay.status, replay.stdout) == (124, "launching\n")


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "run.rec"
    faultline("--record", path, "--seed", 1, rom("armel", "race")).assert_clean()
    return path


def test_a_recording_that_is_cut_short_replays_up_to_the_cut(recording):
    recording.write_bytes(recording.read_bytes()[:-5])
    replay = faultline("replay", recording, report=True)
    assert replay.status == 124
    assert "cut short" in replay.finding("limit")["message"]
    assert replay.report["instructions"] > 0


@pytest.mark.parametrize(
    ("offset", "status", "words"),
    [(0, 126, "not a recording"), (HEADER_SIZE - 1, 126, "version"), (-2, 125, "damaged")],
)
def test_a_damaged_recording_gets_one_line(recording, offset, status, words):
    data = bytearray(recording.read_bytes())
    data[offset] ^= 0x40
    recording.write_bytes(data)
    replay = faultline("replay", recording)
    assert replay.status == status
    assert words in replay.stderr and replay.stderr.count("\n") == 1


def test_wrong_records_behind_a_good_checksum_do_not_crash_it(recording):
    header = recording.read_bytes()[:HEADER_SIZE]
    records = execute("zstd", "-dc", recording).stdout_bytes
    plain = recording.with_suffix(".plain")
    generator = random.Random(1)
    for _ in range(25):
        changed = bytearray(records)
        changed[-generator.randrange(1, 2000)] ^= 1 << generator.randrange(7)
        plain.write_bytes(changed)
        recording.write_bytes(header + execute("zstd", "-1c", plain).stdout_bytes)
        assert faultline("replay", recording).signal is None


def test_a_program_that_cannot_start_leaves_an_earlier_recording(recording):
    before = recording.read_bytes()
    assert faultline("--record", recording, recording.parent / "missing").status == 127
    assert recording.read_bytes() == before


def test_a_full_disk_is_an_error():
    run = faultline("--record", "/dev/full", rom("armel", "hello"))
    assert run.status == 125 and "No space" in run.stderr
