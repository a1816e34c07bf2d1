"""--check uninit: each use of an unset value is reported once, and legal programs not at all."""

from pathlib import Path

import pytest
from harness import cross_root, faultline, on_ports, rom

SOURCE = Path(__file__).parents[2] / "roms/crashes/uninitialised.c"
HEAP = "allocated in allocate (uninitialised.c:"
# In the order in which the program runs them: the marked line, the use, and the value's source.
CASES = [
    ("local", "a branch", "`count` in local"),
    ("copied", "a branch", "`pair.unset` in pass_on"),
    ("index", "the address of a read", f"byte 5 of a block of 16 bytes {HEAP}"),
    ("bit", "a branch", f"byte 0 of a block of 4 bytes {HEAP}"),
    ("real", "a branch", f"of a block of 16 bytes {HEAP}"),
    ("grown", "a branch", "byte 8 of a block of 4000 bytes allocated in grown"),
    ("moved", "a branch", "byte 41 of a block of"),
    ("large", "a branch", f"byte 6291456 of a block of 9437184 bytes {HEAP}"),
    ("string", "byte 3 of what strlen reads", f"byte 3 of a block of 32 bytes {HEAP}"),
    ("size", "malloc is given", f"byte 0 of a block of 1 byte {HEAP}"),
    ("variable", "a branch", "variable"),
    ("buffer", "byte 3 of what write reads", f"byte 3 of a block of 8 bytes {HEAP}"),
    ("argument", "access", f"byte 0 of a block of 1 byte {HEAP}"),
]


def line_marked(mark, source=SOURCE):
    lines = source.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {mark} */" in line)


def lines_in(backtrace):
    return [frame.get("line") for frame in backtrace]


def uninitialised(result):
    return [each for each in result.report["findings"] if each["kind"] == "uninitialised"]


def assert_finds(result, cases):
    found = uninitialised(result)
    assert len(found) == len(cases), result.stderr
    for finding, (mark, use, source) in zip(found, cases, strict=True):
        assert use in finding["message"] and source in finding["message"]
        assert line_marked(mark) in lines_in(finding["backtrace"]), finding["message"]


@pytest.mark.parametrize(
    "options",
    [("--check", "uninit"), ("--check=uninit", "--engine=portable")],
)
def test_each_use_is_reported_with_its_source(port, options):
    assert_finds(faultline(*options, rom(port, "uninitialised"), report=True), CASES)
    faultline(*options, rom(port, "uninitialised-fixed")).assert_clean()


def test_the_same_is_found_beside_the_check_of_the_heap(port):
    result = faultline("--check=heap,uninit", rom(port, "uninitialised"), report=True)
    assert_finds(result, CASES)


@on_ports("armhf", "arm64")
def test_unoptimised_code_gives_the_same_findings(port):
    assert_finds(faultline("--check=uninit", rom(port, "uninitialised-plain"), report=True), CASES)


def test_a_heap_value_has_its_allocation_as_its_origin():
    result = faultline("--check=uninit", rom("arm64", "uninitialised"), "index", report=True)
    assert result.status == 123
    [step] = result.finding("uninitialised")["origin"]
    assert line_marked("allocation") in lines_in(step["backtrace"])


@pytest.mark.parametrize(("descriptor", "count"), [(1, 1), (-1, 0)])
def test_poll_uses_the_events_of_each_entry_that_it_does_not_skip(
    compile_snippet, descriptor, count
):
    source = f"""
        #include <poll.h>
        int main(void) {{
            struct pollfd entries[2];
            entries[0].fd = 1, entries[0].events = POLLOUT, entries[1].fd = {descriptor};
            poll(entries, 2, 0);
        }}
    """
    result = faultline("--check=uninit", compile_snippet("armhf", source, "-O0", "-g"), report=True)
    assert ["`entries[1].events`" in each["message"] for each in uninitialised(result)] == [
        True
    ] * count


def test_a_known_finding_can_be_allowed():
    program = rom("arm64", "uninitialised")
    assert faultline("--check=uninit", "--allow=uninitialised:bit", program, "bit").status == 0


@pytest.mark.parametrize("variant", ["", "-plain", "-dynamic", "-stripped"])
def test_partly_defined_data_is_legal(port, variant):
    program = rom(port, "partly_defined" + variant)
    result = faultline("--check=heap,uninit", "--sysroot", cross_root(port), program)
    result.assert_clean()
    assert result.stdout == "done\n"


@on_ports("armhf", "arm64")
@pytest.mark.parametrize("variant", ["-vector", "-musl"])
def test_partly_defined_data_is_legal_in_vectors_and_with_musl(port, variant):
    faultline("--check=uninit", rom(port, "partly_defined" + variant)).assert_clean()


@on_ports("armhf", "arm64")
def test_partly_defined_data_is_legal_on_the_portable_engine(port):
    faultline("--check=uninit", "--engine=portable", rom(port, "partly_defined")).assert_clean()


@pytest.mark.parametrize("recorded_with", [(), ("--check=heap,uninit",)])
def test_a_replay_finds_all_but_what_the_system_uses(tmp_path, recorded_with):
    recording = tmp_path / "run.rec"
    faultline(*recorded_with, "--record", recording, rom("armhf", "uninitialised"), "copied")
    assert_finds(faultline("replay", "--check=uninit", recording, report=True), CASES[1:2])


@pytest.mark.parametrize("engine", ["native", "portable"])
def test_3ds_calls_and_requests_are_checked(engine):
    options = ["--check=uninit"] + ["--engine=portable"] * (engine == "portable")
    result = faultline(*options, rom("3ds", "unset_inputs"), report=True)
    call, request, branch = (finding["message"] for finding in uninitialised(result))
    assert call.startswith("svcCreateEvent is given") and "`reset` in main" in call
    assert "srv: GetServiceHandle" in request and "`flags` in main" in request
    assert branch.startswith("a branch") and "byte 9 of a block of 64 bytes" in branch
    faultline(*options, rom("3ds", "unset_inputs-fixed")).assert_clean()


def test_the_debugger_takes_definedness_back_with_it():
    commands = "break bit\ncontinue\nnext\nnext\nreverse-next\nreverse-next\ncontinue\nquit\n"
    result = faultline(
        "debug", "--check=uninit", rom("armhf", "uninitialised"), "bit", stdin=commands
    )
    assert (result.stdout + result.stderr).count("error[uninitialised]") == 1


def test_each_run_of_a_fuzzer_starts_with_the_same_definedness(tmp_path, compile_snippet):
    source = """
        #include <stdlib.h>
        #include <unistd.h>
        volatile int sink;
        int main(void) {
            char *bytes = malloc(16);
            if (read(0, bytes, 8) < 1 || bytes[0] != 'Q')
                bytes[12] = 1;
            if (bytes[12])
                sink++;
            free(bytes);
        }
    """
    seeds = tmp_path / "seeds"
    seeds.mkdir()
    for number, seed in enumerate("aQz"):
        (seeds / str(number)).write_text(seed)
    folders = ["--input", seeds, "--output", tmp_path / "out"]
    program = compile_snippet("arm64", source, "-O0", "-g")
    options = ["--check=uninit", "--runs=300", "--jobs=1"]
    result = faultline(
        "fuzz", *folders, *options, program, report=True, env={"AFL_NO_AFFINITY": "1"}
    )
    assert len(uninitialised(result)) == 1, result.stderr
    [crash] = (tmp_path / "out/crashes").iterdir()
    assert crash.read_bytes().startswith(b"Q")


@pytest.mark.parametrize("size", [24, 136, 272, 1000, 16000, 20000])
def test_all_of_a_frame_is_unset_and_nothing_beside_it(compile_snippet, port, size):
    source = f"""
        static volatile int sink;
        static void fill(void) {{
            volatile char all[30000];
            for (int i = 0; i < 30000; i++) all[i] = 1;
        }}
        #define READ(name, index) \\
            static void name(void) {{ volatile char unset[{size}]; if (unset[index]) sink++; }}
        READ(first, 0) READ(middle, {size // 2}) READ(last, {size - 1})
        int main(void) {{
            volatile char set = 1;
            fill(), first(), fill(), middle(), fill(), last();
            return set ? 0 : 1;
        }}
    """
    result = faultline("--check=uninit", compile_snippet(port, source, "-O0", "-g"), report=True)
    assert [each["message"].split()[-1] for each in uninitialised(result)] == [
        "first",
        "middle",
        "last",
    ]
