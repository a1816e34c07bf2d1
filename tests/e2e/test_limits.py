"""Each limit in docs/limits.md, where address space is capped as in some CI containers."""

import os
import shutil
import struct
from pathlib import Path

import pytest
from formats_3ds import make_3dsx
from harness import FAULTLINE, PORTS, execute, faultline, needs_plain_build, on_ports, rom

PLENTY = 10**9
MAP_LIMIT = Path("/proc/sys/vm/max_map_count")
PROTECT = "mprotect(range + 8192 * i, 4096, PROT_READ) == 0"

pytestmark = needs_plain_build


def capped(*arguments, kilobytes=2000000, descriptors=1000, stdin="/dev/null"):
    script = f'ulimit -v {kilobytes} -n {descriptors} && exec "$@" < "$0"'
    return execute("bash", "-c", script, stdin, FAULTLINE, *arguments)


def sparse(path, size, start=b""):
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def assert_refused(result, status, words):
    assert (result.status, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert words in result.stderr


def taken(port, kind, wanted=PLENTY, options=()):
    program = rom(port, "hoard" if port == "3ds" else "greedy")
    return int(capped(*options, program, kind, wanted).assert_clean().stdout)


@on_ports(*PORTS, "3ds")
def test_a_crash_is_explained_as_without_a_cap(port):
    words = "--seed", 1, "--stack-size", "32K", rom(port, "stack_overflow")
    expected, result = faultline(*words), capped(*words)
    assert (result.status, result.stderr) == (139, expected.stderr)


@pytest.mark.parametrize(
    ("port", "kind", "least", "most"),
    [
        ("armhf", "threads", 29999, 29999),
        ("arm64", "threads", 29999, 29999),
        ("armhf", "megabytes", 1400, 1953),
        ("arm64", "megabytes", 1400, 1953),
        ("arm64", "descriptors", 990, 997),
        ("3ds", "megabytes", 20, 64),
    ],
)
def test_the_guest_is_refused_and_goes_on(port, kind, least, most):
    assert least <= taken(port, kind) <= most


@pytest.mark.parametrize(
    ("kind", "least", "most"),
    [("entries", 65535, 65536), ("levels", 127, 128), ("megabytes", 900, 1024)],
)
def test_the_sd_card_fills_up(kind, least, most):
    assert least <= int(capped(rom("3ds", "clutter"), kind).assert_clean().stdout) <= most


def test_a_host_short_of_memory_is_not_blamed_on_the_program():
    result = capped(rom("3ds", "hello"), kilobytes=100000)
    assert_refused(result, 125, "ulimit -v")


def test_a_million_open_calls():
    assert taken("armhf", "calls", 10**6, ["--stack-size", "64M"]) == 10**6


def test_findings_past_the_limit_are_only_counted():
    result = capped(rom("arm64", "greedy"), "findings", 5000)
    assert (result.status, result.stderr.count("warning[unimplemented]")) == (0, 100)
    assert "4,900" in result.stderr


def test_a_huge_file_is_refused(tmp_path):
    program = shutil.copy(rom("arm64", "hello"), tmp_path)
    os.truncate(program, 17 << 30)
    for command in ["run"], ["scan"], ["diff", program]:
        assert_refused(capped(*command, program), 126, "16 GiB")


def test_so_is_a_huge_3dsx(tmp_path):
    image = bytearray(make_3dsx("null_write-fixed"))
    struct.pack_into("<I", image, 24, 1 << 30)  # the size of its data
    assert_refused(capped(sparse(tmp_path / "big.3dsx", 2 << 30, image)), 126, "memory")


def test_so_are_the_huge_tables_of_a_romfs(tmp_path):
    size = 1 << 30
    header = struct.pack("<10I", 40, 40, 4, 44, 24, 68, 4, 72, size, 72 + size)
    romfs = sparse(tmp_path / "romfs", 2 * size, header)
    assert_refused(capped("--romfs", romfs, rom("3ds", "null_write-fixed")), 126, "sizes")


def test_a_script_may_have_16_mebibytes(tmp_path):
    script, program = tmp_path / "script", rom("3ds", "null_write-fixed")
    script.write_bytes(b"# a line of 16.\n" * (1 << 20))
    capped("--script", script, program).assert_clean()
    for path in sparse(script, (16 << 20) + 1), sparse(tmp_path / "more", 1 << 40), "/dev/zero":
        assert_refused(capped("--script", path, program), 125, "16 MiB")


def test_a_throwaway_input_has_under_a_gibibyte(tmp_path):
    words = "--throwaway", rom("arm64", "hello")
    capped(*words, stdin=sparse(tmp_path / "input", 100 << 20)).assert_clean()
    huge = sparse(tmp_path / "input", 1 << 40)
    assert_refused(capped(*words, stdin=huge, kilobytes=200000), 125, "1 GiB")
    assert_refused(capped(*words, stdin="/dev/zero"), 125, "1 GiB")


def test_a_throwaway_run_has_its_own_limit_on_descriptors():
    words = "--throwaway", rom("arm64", "greedy"), "descriptors", PLENTY
    assert capped(*words, descriptors=1024).assert_clean().stdout == "1021\n"


@pytest.mark.parametrize("limit", ["-n", "-Sn"])
@pytest.mark.parametrize("ending", ["return 0;", "*(volatile int *)8 = 0;"])
def test_a_guest_that_leaks_descriptors_gets_its_report(limit, ending, compile_snippet, tmp_path):
    source = f"#include <unistd.h>\nint main(void) {{ while (dup(1) >= 0);\n{ending} }}"
    words = FAULTLINE, "--report", tmp_path / "report.json", compile_snippet("arm64", source)
    result = execute("bash", "-c", f'ulimit {limit} 200 && exec "$@"', "bash", *words)
    assert '"function": "__libc_start_main' in (tmp_path / "report.json").read_text()
    if "return" in ending:
        result.assert_clean()
    else:
        assert "null + 8 in main" in result.stderr and "str wzr" in result.stderr
        assert ending in result.stderr


def test_a_long_chain_of_different_calls_is_cut(compile_snippet):
    calls = [f"void f{i}(void) {{ f{i - 1}(); }}" for i in range(1, 1100)]
    source = "\n".join(["void f0(void) { *(int *)8 = 0; }", *calls, "int main(void) { f1099(); }"])
    result = faultline(compile_snippet("arm64", source, "-O0"), report=True)
    finding = result.finding("unmapped-write")
    assert len(finding["backtrace"]) == 1000 and finding["omitted_calls"] > 100


@on_ports("arm64", "3ds")
def test_an_endless_trace_ends_the_run(port, tmp_path):
    trace = tmp_path / "trace"
    options = ["--trace", "instructions", "--trace-file", trace, "--max-file-size", "1M"]
    result = capped(*options, rom(port, "spin"))
    assert result.status == 124
    assert "--max-file-size" in result.stderr and "error[limit]" in result.stderr
    assert 1 << 19 < trace.stat().st_size <= 1 << 20
    assert trace.read_bytes().endswith(b")\n")


def test_an_endless_recording_ends_the_run_and_still_replays(compile_snippet, tmp_path):
    source = "#include <unistd.h>\nint main(void) { for (char b[256];;) getentropy(b, 256); }"
    path = tmp_path / "recording"
    result = capped("--record", path, "--max-file-size", "2M", compile_snippet("arm64", source))
    assert result.status == 124 and "--max-file-size" in result.stderr
    assert 1 << 20 < path.stat().st_size <= 2 << 20
    assert "cut short" in capped("replay", path).stderr


@pytest.mark.skipif(int(MAP_LIMIT.read_text()) > 300000, reason="this host allows too many")
@pytest.mark.parametrize("take", ["mmap(0, 4096, i % 2, 0x22, -1, 0) != MAP_FAILED", PROTECT])
def test_a_guest_that_takes_every_mapping_still_gets_its_report(take, compile_snippet):
    source = f"""
        #include <sys/mman.h>
        int main(void) {{
            char *range = mmap(0, 1L << 32, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (long i = 0; {take}; i++);
            return *(volatile int *)0;
        }}"""
    result = faultline(compile_snippet("arm64", source), report=True)
    assert result.status == 139 and result.finding("unmapped-read")
