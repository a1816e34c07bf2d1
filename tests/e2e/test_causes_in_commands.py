"""Every report format, and every command that runs a program, gives the cause of a crash."""

import re

from causes import crash, line_of
from harness import faultline, rom


def test_a_child_process_gets_its_cause():
    finding = crash("arm64", "in_child")
    assert finding["process"] and "songs/missing.ogg" in finding["steps"]


def test_every_format_and_a_replay_have_the_steps(tmp_path):
    files = {name: tmp_path / name for name in ("junit", "html", "record")}
    options = [word for name, path in files.items() for word in (f"--{name}", path)]
    steps = crash("armhf", "missing_file", *options)["origin"]
    for name in ("junit", "html"):
        assert f"which open_song stored at {line_of('opened')}" in files[name].read_text()
    replayed = faultline("replay", files["record"], report=True)
    assert replayed.report["findings"][0]["origin"] == steps


def test_a_fuzzers_crash_gets_its_cause(compile_snippet, tmp_path):
    source = """
        #include <stdio.h>
        int main(void) { return getchar() == 'x' ? fgetc(fopen("extra.dat", "r")) + 1 : 0; }"""
    options = ["--runs", 3000, "--seed", 1, "--jobs", 1, "--output", tmp_path / "found"]
    result = faultline("fuzz", *options, compile_snippet("arm64", source), report=True)
    assert "extra.dat" in result.finding("unmapped-read")["origin"][-1]["text"]


def test_an_order_of_threads_that_crashes_gets_its_cause(compile_snippet):
    source = """
        #include <pthread.h>
        int one = 1, *volatile shared = &one;
        void *clear(void *unused) { return shared = 0; }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, clear, 0);
            return shared ? *shared - 1 : 0;
        }"""
    options = ["--runs", 2000, "--seed", 1, "--jobs", 1]
    result = faultline("explore", *options, compile_snippet("arm64", source), report=True)
    assert "thread 2 cleared shared" in result.finding("unmapped-read")["message"]


def test_the_debugger_follows_any_value_and_stays_where_it_is():
    commands = "break volume_of\nrun\nwhen\norigin track->volume\nwhen\norigin *track\ncontinue\n"
    result = faultline("debug", rom("armhf", "causes-plain"), "use_after_free", stdin=commands)
    assert "track->volume = 0x7a7a7a7a" in result.stderr
    first, second = re.findall(r"^([\d,]+) instructions", result.stderr, re.MULTILINE)[:2]
    assert first == second
    assert "only a pointer or a number" in result.stderr
    assert f"freed by free in stop at {line_of('freed')}" in result.stderr
