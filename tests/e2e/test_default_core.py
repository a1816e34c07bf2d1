"""With no --cpu, code that was built for another core runs on, with a warning."""

import pytest
from harness import cross_root, execute, faultline, rom

TRIPLETS = {"armel": "arm-linux-gnueabi", "armhf": "arm-linux-gnueabihf"}
LIBRARY = """
#include <math.h>
int work(int a, int b) { return a / b + (int)fmaf(a, b, 1); }
"""
HOST = """
#include <stdio.h>
int work(int, int);
int main(int argc, char **argv) {
    int sum = 0;
    for (int i = 1; i < 100; i++)
        sum += work(1000, i);
    printf("%d\\n", sum);
    if (argc > 1)
        __asm__ volatile(".inst 0xfb90f0f0");
}
"""


def warning_of(result):
    assert result.status == 0, result.stderr
    (finding,) = result.report["findings"]
    assert finding["severity"] == "warning" and finding["feature"] in finding["message"]
    return finding


def with_library(tmp_path, port, *flags, host=HOST):
    (tmp_path / "work.c").write_text(LIBRARY)
    (tmp_path / "host.c").write_text(host)
    compiler = (f"{TRIPLETS[port]}-gcc", "-O2")
    newer = ("-mcpu=cortex-a7", "-mfpu=neon-vfpv4", *flags, "-fPIC", "-shared")
    execute(*compiler, *newer, "work.c", "-o", "work.so", cwd=tmp_path).assert_clean()
    execute(*compiler, "host.c", tmp_path / "work.so", "-o", "host", cwd=tmp_path).assert_clean()
    return "--sysroot", cross_root(port), tmp_path / "host"


EXPECTED = f"{sum(1000 // i + 1000 * i + 1 for i in range(1, 100))}\n"


@pytest.mark.parametrize(
    ("port", "flags"),
    [
        ("armhf", []),
        ("armel", ["-mfloat-abi=softfp", "-marm"]),
        ("armel", ["-mfloat-abi=softfp", "-mthumb"]),
    ],
)
def test_a_library_for_a_newer_core(tmp_path, port, flags):
    host = HOST if port == "armhf" else HOST.replace(".inst 0xfb90f0f0", "nop")
    command = with_library(tmp_path, port, *flags, host=host)
    live = faultline("--record", tmp_path / "run", *command, report=True)
    assert live.stdout == EXPECTED and "--cpu cortex-a7" in warning_of(live)["help"]
    replayed = faultline("replay", tmp_path / "run", report=True)
    assert (replayed.stdout, warning_of(replayed)) == (EXPECTED, warning_of(live))
    assert faultline("--cpu", live.report["cpu"], *command).status == 132


def test_code_that_contradicts_its_own_file_stays_an_error(tmp_path):
    result = faultline(*with_library(tmp_path, "armhf"), "divide", report=True)
    assert result.status == 132
    findings = result.report["findings"]
    found = [(each["severity"], each["backtrace"][0]["function"]) for each in findings]
    assert found == [("warning", "work"), ("error", "main")]


def test_signed_returns_of_armv8_3():
    result = faultline(rom("arm64", "signed_return-v83-fixed"), report=True)
    assert warning_of(result)["feature"] == "PAuth" and result.stdout == "caught 7\nAAAA\n"


HANDLED = """
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
static sigjmp_buf back;
static void handler(int number) { siglongjmp(back, number); }
__attribute__((noipa)) static void convert(void) {
    __asm__ volatile("fjcvtzs w0, d0" ::: "x0", "cc");
}
int main(int argc, char **argv) {
    signal(SIGILL, handler);
    if (argc > 1)
        signal(SIGSEGV, handler);
    if (sigsetjmp(back, 1))
        puts("refused");
    else
        convert();
    signal(SIGILL, SIG_DFL);
    convert();
    puts("ran");
}
"""


def test_a_probe_gets_sigill_and_a_crash_handler_does_not(compile_snippet):
    program = compile_snippet("arm64", HANDLED, "-march=armv8.3-a")
    probed = faultline(program, report=True)
    assert probed.stdout == "refused\nran\n" and warning_of(probed)["feature"] == "JSCVT"
    handled = faultline(program, "crashes", report=True)
    assert handled.stdout == "ran\n" and warning_of(handled)["feature"] == "JSCVT"


def test_going_back_takes_the_feature_away_again(compile_snippet, tmp_path):
    program = compile_snippet("arm64", HANDLED, "-march=armv8.3-a")
    faultline("--record", tmp_path / "run", program)
    commands = "continue\nreverse-continue\nbreak handler\ncontinue\ncontinue\n"
    for subject in (["debug", program], ["replay", "--debug", tmp_path / "run"]):
        result = faultline(*subject, stdin=commands)
        assert "diverged" not in result.stderr and "static void handler" in result.stderr
        assert result.stderr.count("exited with status 0") == 2
