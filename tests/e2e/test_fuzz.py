"""
faultline fuzz, with the real AFL++. Campaigns are seeded, and end by their count of runs. AFL++'s
choices depend on the clock, so what a test needs is found before its turn, in the first half.
"""

import os
import re
import signal
import subprocess
import time

import pytest
from harness import FAULTLINE, execute, faultline, functions, on_ports, rom
from test_throwaway import untouched

# Each way down is in the seed once, so that a few thousand runs are enough.
SEED = b'NEST[{a:"x"}]'
# With tests side by side, AFL++ would put several on one core.
ENV = {"AFL_NO_AFFINITY": "1"}


def arguments(tmp_path, *words, seed=SEED, runs=3000, output="out"):
    (tmp_path / "seeds").mkdir(exist_ok=True)
    (tmp_path / "seeds/seed").write_bytes(seed)
    folders = ["--input", tmp_path / "seeds", "--output", tmp_path / output]
    return ["fuzz", *folders, "--seed=1", "--runs", runs, *words]


def fuzz(tmp_path, *words, cwd=None, **options):
    words = arguments(tmp_path, *words, **options)
    return faultline(*words, report=True, env=ENV, cwd=cwd, timeout=300)


def kinds(result):
    return sorted(finding["kind"] for finding in result.report["findings"])


def main_stack(result):
    return next(stack for stack in result.report["stacks"] if stack["kind"] == "main")


def reproduce(text):
    command = text[text.index("faultline ") :].splitlines()[0]
    return execute("sh", "-c", command, env={"PATH": f"{FAULTLINE.parent}:{os.environ['PATH']}"})


def contents(folder):
    return {path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("port", "options", "operands"),
    [
        ("armel", ["--stack-size=32K"], []),
        ("armhf", ["--stack-size=32K"], ["@@"]),
        ("arm64", ["--stack-size=32K", "--input-at", "it's here"], ["@@"]),
        ("3ds", [], ["@@"]),
        ("3ds", ["--input-at", "sdmc:/level.dat"], []),
    ],
)
def test_it_overflows_a_recursive_parser(port, options, operands, tmp_path):
    words = [*options, "--max-length=16K", rom(port, "nested"), *operands]
    result = fuzz(tmp_path, *words, runs=400)
    assert (result.status, "keeps growing" in result.stderr) == (123, True)
    assert "parse_value" in functions(result.finding("stack-overflow")["backtrace"])
    assert result.report["minimum_stack"] > main_stack(result)["size"]
    assert len((tmp_path / "out/deepest").read_bytes()) <= 16 << 10
    assert "not a proven maximum" in result.stderr
    again = reproduce(result.stderr)
    assert (again.status, "error[stack-overflow]" in again.stderr) == (139, True)


@pytest.mark.parametrize(("port", "levels"), [("arm64", 1000), ("3ds", 100)])
def test_it_reaches_the_true_maximum_of_a_limited_parser(port, levels, tmp_path):
    program = [rom(port, "nested-limited"), "sdmc:/in" if port == "3ds" else "in"]
    program = ["--input-at", program[1], *program]
    worst = faultline(*program, stdin=b"NEST" + b"{a:" * levels + b'"', report=True)
    peak = main_stack(worst)["peak"]
    search = {"seed": b'NEST{a:"', "runs": 2400}
    words = ["--max-length", 4 * levels, *program]
    result = fuzz(tmp_path, *words, **search)
    assert (result.status, kinds(result), result.report["minimum_stack"]) == (0, [], peak)
    assert "keeps growing" not in result.stderr

    deepest = (tmp_path / "out/deepest").read_bytes()
    assert faultline("--stack-size", peak, *program, stdin=deepest).status == 1
    assert faultline("--stack-size", peak - 16, *program, stdin=deepest).status == 139
    over = fuzz(tmp_path, "--stack-budget", peak - 1, *program, runs=1)
    assert (over.status, kinds(over)) == (123, ["stack-budget"])


@pytest.mark.parametrize(
    ("port", "name", "seed"), [("arm64", "limited", b"x"), ("armhf", "bytewise", b"Nxxx")]
)
def test_it_gets_past_a_magic_number(port, name, seed, tmp_path):
    words = ["--max-length=4", rom(port, f"nested-{name}")]
    assert fuzz(tmp_path, *words, seed=seed, runs=40000).status == 0
    assert b"NEST" in contents(tmp_path / "out")


def test_a_thread_is_judged_by_its_own_size(tmp_path):
    # The deepest seed wastes the whole length, so the search has to leave it.
    (tmp_path / "seeds").mkdir()
    (tmp_path / "seeds/poor").write_bytes(b"NEST" + (b"{" + bytes(range(64, 110)) + b":") * 400)
    words = ["--max-length=16K", rom("arm64", "nested-threaded")]
    result = fuzz(tmp_path, *words, runs=400)
    assert kinds(result) == ["stack-overflow"]
    assert result.finding("stack-overflow")["thread"] == 2
    assert result.report["minimum_stack"] < 16 << 10
    assert reproduce(result.stderr).status == 139


def test_each_crash_gets_one_small_input(tmp_path):
    (tmp_path / "seeds").mkdir()
    for number, text in enumerate([b"NEST[[1,!]]", b"NEST{a:!}", b"NEST[1,*] tail", b"NEST[[[*"]):
        (tmp_path / "seeds" / str(number)).write_bytes(text)
    result = fuzz(tmp_path, rom("armhf", "nested-buggy"), runs=500)
    assert (result.status, kinds(result)) == (123, ["abort", "unmapped-write"])
    saved = contents(tmp_path / "out/crashes")
    assert (len(saved), max(map(len, saved)) <= 8) == (2, True)
    commands = (tmp_path / "out/commands").read_text().splitlines()
    statuses = [reproduce(line).status for line in commands if "/crashes/" in line]
    assert sorted(statuses) == [134, 139]


def test_feedback_does_not_change_what_libc_computes(port, compile_snippet, tmp_path):
    source = """
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        char a[64], b[64];
        int main(void) {
            strcpy(a, "the same for more than a word");
            *a = getchar() | 1;
            strcpy(b, a);
            if (strcmp(a, b) || memcmp(a, b, sizeof a) || strncmp(a, b, 40)) abort();
        }"""
    result = fuzz(tmp_path, compile_snippet(port, source, "-fno-builtin"), runs=20)
    assert (result.status, contents(tmp_path / "out/crashes")) == (0, set())


def test_function_counts_only_below_its_entry(tmp_path):
    words = ["--function=parse_string", rom("armel", "nested-dynamic")]
    result = fuzz(tmp_path, *words, runs=300)
    assert (result.status, kinds(result)) == (0, [])
    assert 200 <= result.report["fuzz"]["inputs"][0]["peak_after_read"] < 300


def test_every_run_starts_afresh_and_the_host_is_untouched(port, tmp_path):
    with untouched(tmp_path / "here") as here:
        result = fuzz(tmp_path, rom(port, "vandal"), cwd=here, runs=200)
    assert (result.status, kinds(result), result.report["fuzz"]["runs"]) == (0, [], 200)


def test_a_hang_is_cut_short_and_kept(compile_snippet, tmp_path):
    source = "#include <stdio.h>\nint main(void) { if (getchar() == 'h') for (;;); }"
    (tmp_path / "seeds").mkdir()
    (tmp_path / "seeds/then").write_text("hang")
    result = fuzz(tmp_path, compile_snippet("arm64", source), runs=50)
    assert (result.status, "cut short" in result.stderr) == (0, True)
    assert (tmp_path / "out/hang").read_bytes().startswith(b"h")


@on_ports("arm64", "3ds")
def test_a_program_that_never_reads_is_an_error(port, tmp_path):
    result = faultline(*arguments(tmp_path, rom(port, "hello")))
    assert (result.status, "never read its input" in result.stderr) == (125, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("banner", "message"), [("afl-fuzz++5.01a", "this one is 5.01a"), (None, "apt install afl++")]
)
def test_another_afl_or_none_is_refused(banner, message, tmp_path):
    if banner:
        (tmp_path / "afl-fuzz").write_text(f"#!/bin/sh\necho {banner}\n")
        (tmp_path / "afl-fuzz").chmod(0o755)
    result = faultline(*arguments(tmp_path, rom("arm64", "nested")), env={"PATH": tmp_path})
    assert (result.status, message in result.stderr) == (125, True)


def test_other_files_in_the_output_folder_stay(tmp_path):
    out = tmp_path / "out"
    (out / "crashes").mkdir(parents=True)
    (out / "crashes/mine").write_text("mine")
    refused = faultline(*arguments(tmp_path, rom("arm64", "nested-limited")))
    assert (refused.status, contents(out)) == (125, {b"mine"})

    (out / "crashes").rename(out / "queue")
    for _ in range(2):
        assert fuzz(tmp_path, rom("arm64", "nested-limited"), runs=100).status == 0
    assert (out / "queue/mine").read_text() == "mine"


def queued(folder):
    return {path.read_bytes() for path in folder.glob("*/queue/id*")} - {b""}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_campaign_loses_nothing(ending, tmp_path):
    out, program = tmp_path / "out", rom("arm64", "nested-limited")
    words = map(str, arguments(tmp_path, "--jobs=2", program, runs=10**9))
    with subprocess.Popen([FAULTLINE, *words], stderr=subprocess.PIPE, env=os.environ | ENV) as run:
        try:
            while len(list(out.glob("afl/*/queue/id*"))) < 10:
                assert run.poll() is None
                time.sleep(0.05)
            second = faultline(*arguments(tmp_path, program))
        finally:
            run.send_signal(ending)
        time.sleep(0.02)
        run.send_signal(ending)  # timeout(1) sends two
        try:
            said = run.communicate(timeout=120)[1]
        finally:
            run.kill()
    assert "another campaign is running" in second.stderr
    if ending == signal.SIGINT:
        assert (run.returncode, b"not a proven maximum" in said) == (0, True)

    while execute("pgrep", "-f", out).status == 0:  # after a kill, the kernel ends the rest
        time.sleep(0.05)
    deepest = (out / "deepest").read_bytes()
    saved = queued(out / "afl") | {deepest}
    peak = main_stack(faultline(program, stdin=deepest, report=True))["peak"]
    assert fuzz(tmp_path, program, runs=1).report["minimum_stack"] >= peak
    assert saved <= contents(out)


def test_two_instances_share_their_finds(tmp_path):
    shared = tmp_path / "shared"
    words = ["--sync", shared, "--max-length=64", rom("arm64", "nested-buggy")]
    assert "abort" in kinds(fuzz(tmp_path, *words, seed=b"NEST[!", output="first", runs=100))
    second = fuzz(tmp_path, *words, seed=b"x", output="second", runs=2000)
    assert "abort" in kinds(second)
    assert list(shared.glob("*/queue/*sync:*"))


def test_a_dictionary_may_come_from_any_editor(tmp_path):
    path = tmp_path / "words"
    words = ["--dictionary", path, rom("armhf", "nested-limited")]
    path.write_bytes('\ufeffmagic="NEST"\r# a comment\r"[{"\r\nunquoted\n'.encode())
    result = fuzz(tmp_path, *words, runs=50)
    assert f"{path}:4: not a keyword" in result.stderr and result.stderr.count("keyword in") == 1
    given_to_afl = (tmp_path / "out/afl/.dictionary").read_bytes()
    assert re.findall(rb'.*".*\n', given_to_afl) == [b'magic="NEST"\n', b'"[{"\n']

    path.write_bytes('"NEST"\n'.encode("utf-16"))
    result = faultline(*arguments(tmp_path, *words))
    assert result.status == 125 and "UTF-16" in result.stderr
