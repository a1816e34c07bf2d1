"""Starting programs, the machine that they see, and Debian's own beside qemu-user."""

import pytest
from harness import (
    FAULTLINE,
    TRIPLETS,
    assert_same_as_qemu,
    execute,
    faultline,
    functions,
    on_ports,
    rom,
    sysroot,
)


@pytest.mark.parametrize("build", ["", "-dynamic", "-musl", "-musl-dynamic"])
def test_arguments_environment_and_status(port, build):
    root = ["--sysroot", sysroot(port, "musl")] if build == "-musl-dynamic" else []
    program = rom(port, "hello" + build)
    result = faultline(*root, "-E", "GREETING=hi", "-0", "name", program, "a b", "")
    assert (result.status, result.stdout, result.stderr) == (2, "hi\nname\na b\n\n", "")


def test_a_missing_loader_is_named(tmp_path):
    result = faultline("--sysroot", tmp_path, rom("armhf", "hello-dynamic"))
    assert result.status == 126
    assert "ld-linux-armhf.so.3" in result.stderr and result.stderr.count("\n") == 1


def test_a_script_runs_on_its_interpreter_in_the_sysroot(tmp_path):
    (tmp_path / "greeter").symlink_to("/real")
    (tmp_path / "real").symlink_to(rom("arm64", "hello"))
    script = tmp_path / "script"
    script.write_text("#!/greeter -x  y\n")
    result = faultline("--sysroot", tmp_path, script, "last")
    assert result.stdout.splitlines()[1:] == ["/greeter", "-x  y", str(script), "last"]


@pytest.mark.parametrize(
    ("line", "cause"), [(b"#!/bin/sh\n", "no ARM program"), (b"#!/bin/sh\r\n", "carriage return")]
)
def test_a_script_that_cannot_run_says_why(line, cause, tmp_path):
    (tmp_path / "script").write_bytes(line)
    result = faultline(tmp_path / "script")
    assert result.status == 126 and cause in result.stderr


def test_a_crash_in_a_loaded_library_has_its_symbols(port):
    command = [rom(port, "plugin_host"), rom(port, "plugin.so")]
    faultline(*command).assert_clean()
    frames = faultline(*command, "null", report=True).finding("unmapped-write")["backtrace"]
    assert functions(frames)[:2] == ["plugin_store", "main"]
    assert (frames[0]["module"], frames[0]["line"]) == ("plugin.so", 8)


def machine_facts(*arguments):
    lines = faultline(*arguments).assert_clean().stdout.splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


@pytest.mark.parametrize(
    ("build", "cpu", "machine", "hwcap", "has", "lacks"),
    [
        ("armel", "arm926", "armv5tejl", 0x97, "edsp", "vfp"),
        ("armel", "pi-zero", "armv6l", 0x80D6, "tls", "neon"),
        ("armhf", "cortex-a7", "armv7l", 0x1FB0D6, "idiva", "aes"),
        ("arm64", "pi4", "aarch64", 0x883, "crc32", "aes"),
        ("arm64", "cortex-a76", "aarch64", 0x119FFB, "atomics", "sha512"),
    ],
)
def test_the_guest_sees_the_chosen_core(build, cpu, machine, hwcap, has, lacks):
    facts = machine_facts("--cpu", cpu, rom(build, "machine"))
    assert (facts["machine"], int(facts["hwcap"])) == (machine, hwcap)
    assert has in facts["Features"].split() and lacks not in facts["Features"].split()


@pytest.mark.parametrize("libc", ["", "-musl"])
@pytest.mark.parametrize("size", [32768, 50000, 8 << 20, 20 << 20])
def test_the_guest_sees_the_chosen_stack(port, libc, size):
    facts = machine_facts("--stack-size", size, rom(port, "machine" + libc))
    assert abs(int(facts["stack"]) - size) <= 4096
    assert int(facts["limit"]) == max(size, 8 << 20)


def test_a_raised_ulimit_gives_a_larger_stack():
    script = 'ulimit -s 20480 && exec "$@"'
    output = execute("sh", "-c", script, "sh", FAULTLINE, rom("armhf", "machine")).stdout
    assert f"stack: {20 << 20}\n" in output


NUMBERS = "".join(f"{n * 7919 % 10007}\n" for n in range(20000))
DEBIAN = {
    "bash": ["bin/bash", "-c", "trap 'echo t' USR1; kill -USR1 $$; read a < <(echo b); exit 3"],
    "coreutils": ["usr/bin/sort", "-n", "--parallel=2"],
    "perl": ["usr/bin/perl", "-ne", "$h{$_ % 7} += $_; END { print map qq($h{$_}\\n), 0..6 }"],
    "python3": [
        "usr/bin/python3",
        "-BSc",
        "import threading; threading.Timer(0.01, print, [sum(map(int, open(0)))]).start()",
    ],
    "sqlite3": ["usr/bin/sqlite3", ":memory:", "select sum(value) from generate_series(1, 9999)"],
    "xz-utils": ["usr/bin/xz", "-T2", "-1", "--block-size=30k"],
    "git": ["usr/bin/git", "hash-object", "--stdin"],
    "openssl": ["usr/bin/openssl", "dgst", "-sha256"],
    "ripgrep": ["usr/bin/rg", "-c", "^9+1"],
    "fzf": ["usr/bin/fzf", "--filter", "991"],
}


@pytest.mark.parametrize("package", DEBIAN)
def test_debian_programs_match_qemu(port, package):
    root = sysroot(port, package)
    program, *arguments = DEBIAN[package]
    # fzf loads unaligned words, which an ARMv5 core rotates and faultline rightly warns of.
    core = ["-cpu", "arm1176"] if (port, package) == ("armel", "fzf") else []
    result = assert_same_as_qemu(port, *core, "-L", root, root / program, *arguments, stdin=NUMBERS)
    assert result.stdout


@on_ports("armhf")
def test_ctest_runs_through_faultline(port, tmp_path):
    (tmp_path / "check.c").write_text("int main(int n, char **v) { return n > 1 && *v[2]; }\n")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(p C)\nenable_testing()\n"
        "add_executable(check check.c)\nadd_test(NAME passes COMMAND check)\n"
        "add_test(NAME crashes COMMAND check null)\n"
    )
    settings = [
        "-DCMAKE_SYSTEM_NAME=Linux",
        f"-DCMAKE_C_COMPILER={TRIPLETS[port]}-gcc",
        f"-DCMAKE_CROSSCOMPILING_EMULATOR={FAULTLINE}",
    ]
    assert execute("cmake", "-GNinja", "-Bout", *settings, cwd=tmp_path).status == 0
    assert execute("cmake", "--build", "out", cwd=tmp_path).status == 0
    output = execute("ctest", "--output-on-failure", cwd=tmp_path / "out").stdout
    assert "1 tests failed out of 2" in output and "crashes (SEGFAULT)" in output
    assert "error[unmapped-read]" in output
