"""faultline scan: missing instructions, run-time checks, frames and unwind tables."""

import re

import pytest
from harness import ROOT, TRIPLETS, cross_root, execute, faultline, functions, on_ports, rom

OLD_CORE = {"armel": "pi-zero", "arm64": "pi4"}
FEATURE = {"armel": "NEON", "arm64": "LSE"}


def errors(result):
    return [finding for finding in result.report["findings"] if finding["severity"] == "error"]


def stripped(port, program, folder):
    execute(f"{TRIPLETS[port]}-strip", program, "-o", folder / "stripped").assert_clean()
    return folder / "stripped"


@on_ports("armel", "arm64")
def test_a_missing_feature_is_named_with_its_function(port):
    result = faultline("scan", "--cpu", OLD_CORE[port], rom(port, "newer_core"), report=True)
    assert result.status == 123
    [finding] = errors(result)
    assert finding["feature"] == FEATURE[port]
    assert functions(finding["backtrace"]) == ["fast_path"]
    faultline("scan", "--cpu", "cortex-a76", rom(port, "newer_core")).assert_clean()
    allow = "--allow=undefined-instruction:fast_path"
    faultline("scan", "--cpu", OLD_CORE[port], allow, rom(port, "newer_core")).assert_clean()


@on_ports("armel", "arm64")
def test_code_behind_a_capability_test_is_a_note(port):
    result = faultline("scan", "--cpu", OLD_CORE[port], rom(port, "newer_core-fixed"), report=True)
    result.assert_clean()
    [use] = [use for use in result.report["missing"] if use["function"] == "fast_path"]
    assert (use["feature"], use["guarded"]) == (FEATURE[port], True)


@on_ports("armel", "arm64")
def test_a_stripped_file_gives_the_same_place(port, tmp_path):
    program = rom(port, "newer_core")
    found = [
        errors(faultline("scan", "--cpu", OLD_CORE[port], path, report=True))
        for path in (program, stripped(port, program, tmp_path))
    ]
    assert [finding["pc"] for finding in found[1]] == [found[0][0]["pc"]]


def test_stock_programs_and_their_libraries_scan_clean(port, tmp_path):
    static = rom(port, "variable_order")
    for program in (static, stripped(port, static, tmp_path), rom(port, "names")):
        result = faultline("scan", "--check", "cfi", program, report=True).assert_clean()
        assert result.report["libraries_not_found"] == []
    assert "libc.so.6: " in result.stdout


def test_a_library_is_named(compile_snippet, tmp_path):
    neon = 'void mix(void) { __asm__(".fpu neon; vadd.i32 q0, q0, q0"); }'
    library = compile_snippet("armel", neon, "-shared", "-fPIC", "-Wl,-soname,libmix.so", "-s")
    library = library.rename(tmp_path / "libmix.so")
    source = tmp_path / "main.c"
    source.write_text("void mix(void); int main(void) { mix(); }")
    program = tmp_path / "player"
    link = [source, library, "-Wl,-rpath,$ORIGIN", "-o", program]
    execute("arm-linux-gnueabi-gcc", *link).assert_clean()
    [finding] = errors(faultline("scan", "--cpu", "pi-zero", program, report=True))
    frame = finding["backtrace"][0]
    assert (frame["module"], frame["function"]) == ("libmix.so", "mix")

    library.unlink()
    assert faultline("scan", program, report=True).report["libraries_not_found"] == ["libmix.so"]


NEON = '__asm__(".fpu neon; vadd.i32 q0, q0, q0")'
DOUBTFUL = {
    "undeclared": 'void mix(void) { __asm__(".inst 0xf2200840"); }',
    "cpuinfo": f"""
        #include <stdio.h>
        #include <string.h>
        static void plain(void) {{}}
        void mix_neon(void) {{ {NEON}; }}
        void (*mix)(void) = plain;
        __attribute__((constructor)) static void choose(void) {{
            char line[200];
            FILE *file = fopen("/proc/cpuinfo", "r");
            while (fgets(line, sizeof line, file))
                if (strstr(line, "neon")) mix = mix_neon;
        }}""",
    "unchosen": f"""
        #include <unistd.h>
        static void plain(void) {{}}
        __attribute__((used)) static int variant(int n) {{ n *= n + 5; {NEON}; return dup(n) * n; }}
        static void *choose(void) {{ return plain; }}
        void mix(void) __attribute__((ifunc("choose")));""",
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_what_a_stripped_file_leaves_in_doubt_is_a_note(case, compile_snippet):
    flags = ["-shared", "-fPIC", "-s", "-funwind-tables"]
    library = compile_snippet("armel", DOUBTFUL[case], *flags, static=False)
    result = faultline("scan", "--cpu", "pi-zero", library, report=True).assert_clean()
    [use] = [use for use in result.report["missing"] if use["module"] == library.name]
    assert (use["feature"], use["unsure"]) == ("NEON", True)
    assert "scan cannot tell" in result.stdout


@pytest.mark.parametrize("state", ["-marm", "-mthumb"])
def test_a_stripped_plugin_is_read_through_its_table(state, compile_snippet):
    source = f"static void mix(void) {{ {NEON}; }} void (*const plugin[])(void) = {{mix}};"
    library = compile_snippet("armhf", source, state, "-shared", "-fPIC", "-s", static=False)
    result = faultline("scan", "--cpu", "pi-zero", library, report=True)
    assert "NEON" in [
        use["feature"] for use in result.report["missing"] if use["module"] == "snippet"
    ]


def test_a_stripped_file_that_reads_the_thread_register_is_an_error(compile_snippet):
    source = 'int f(void) { int p; __asm__("mrc p15, 0, %0, c13, c0, 3" : "=r"(p)); return p; }'
    library = compile_snippet("armel", source, "-shared", "-s", static=False)
    [finding] = errors(faultline("scan", "--cpu", "arm926", library, report=True))
    assert finding["feature"] == "ARMv6K"


def test_debians_atomics_library_scans_clean(port):
    library = cross_root(port) / "lib/libatomic.so.1"
    faultline("scan", "--cpu", OLD_CORE.get(port, "cortex-a8"), library).assert_clean()


def test_thumb2_start_files_are_found():
    result = faultline("scan", "--cpu", "pi-zero", rom("armhf", "variable_order"), report=True)
    assert result.status == 123
    assert any(
        (use["function"], use["feature"], use["guarded"]) == ("_start", "Thumb-2", False)
        for use in result.report["missing"]
    )


def test_a_literal_pool_is_shown_as_data():
    result = faultline("scan", "--function", "scrambled", rom("armel", "newer_core"))
    assert ".word 0xf2242846" in result.assert_clean().stdout


FRAMES = """
void use(volatile void *);
#define FRAME(name, size) int name(int n) { volatile char b[size]; if (n) use(b); return b[0]; }
FRAME(tiny, 8) FRAME(small, 600) FRAME(page, 5000) FRAME(large, 70000) FRAME(huge, 20000000)
double floats(double a, double b) { use(0); return a * b; }
int growing(int n) { volatile char b[n]; use(b); return b[0]; }
void _start(void) {}
"""


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_frame_sizes_are_the_compilers_own(port, compiler, level, tmp_path):
    (tmp_path / "frames.c").write_text(FRAMES)
    triplet = TRIPLETS[port]
    command = [f"{triplet}-gcc"] if compiler == "gcc" else ["clang", f"--target={triplet}"]
    flags = [level, "-fstack-usage", "-fPIC", "-c", "frames.c"]
    execute(*command, *flags, cwd=tmp_path).assert_clean()
    execute(f"{triplet}-ld", "-shared", "frames.o", "-o", "frames", cwd=tmp_path).assert_clean()
    report = faultline("scan", tmp_path / "frames", report=True).report
    found = {row["function"]: (row["frame_bytes"], row["variable"]) for row in report["frames"]}
    usage = re.findall(r":(\w+)\t(\d+)\t(\w+)", (tmp_path / "frames.su").read_text())
    assert len(usage) == 8
    for name, size, kind in usage:
        assert found.get(name, (0, False)) == (int(size), kind == "dynamic"), name


def test_rules_stand_beside_the_code(port):
    result = faultline("scan", "--check=cfi", "--function=wrapper", rom(port, "early_cfi-fixed"))
    lines = [line for line in result.assert_clean().stdout.splitlines() if "CFA=" in line]
    assert [re.search(r"CFA=\S+", line)[0] for line in lines] == ["CFA=sp", "CFA=sp+16", "CFA=sp"]
    assert "<callback>" in lines[1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("early_cfi-unpaired", "restore_state without a remember_state"),
        ("early_cfi-short", "at sp+8; the code has it at sp+16"),
        ("hidden_return", "which the call overwrites"),
    ],
)
def test_a_bad_table_is_found_without_running(port, name, words):
    result = faultline("scan", "--check", "cfi", rom(port, name), report=True)
    assert result.status == 123
    assert functions(result.finding("bad-cfi")["backtrace"]) in (["wrapper"], ["stub"])
    assert words in result.stderr


def test_remember_state_may_come_first(port):
    faultline("scan", "--check", "cfi", rom(port, "early_cfi")).assert_clean()


def test_bad_usage_gets_one_line():
    program = rom("arm64", "newer_core")
    for status, arguments in [
        (127, [ROOT / "absent"]),
        (126, [ROOT / "LICENSE"]),
        (125, ["--function", "absent", program]),
        (125, ["--cpu", "arm926", program]),
    ]:
        result = faultline("scan", *arguments)
        assert (result.status, result.stderr.count("\n")) == (status, 1)


@pytest.mark.parametrize("place", ["debuglink", "build-id", "stale"])
def test_debug_info_in_a_separate_file(place, tmp_path):
    objcopy = f"{TRIPLETS['arm64']}-objcopy"
    original = rom("arm64", "newer_core")
    debug = tmp_path / "program.debug"
    if place == "build-id":
        identity = execute("readelf", "-n", original).stdout.split("Build ID: ")[1].split()[0]
        debug = tmp_path / f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"
        debug.parent.mkdir(parents=True)
    source = rom("arm64", "newer_core-fixed") if place == "stale" else original
    execute(objcopy, "--only-keep-debug", "--compress-debug-sections", source, debug).assert_clean()
    link = [] if place == "build-id" else [f"--add-gnu-debuglink={debug}"]
    execute(objcopy, "--strip-all", *link, original, tmp_path / "program").assert_clean()

    options = ["--cpu", "pi4", "--sysroot", tmp_path]
    result = faultline("scan", *options, tmp_path / "program", report=True)
    frame = result.report["findings"][0]["backtrace"][0]
    expected = (None, False) if place == "stale" else ("fast_path", True)
    assert (frame.get("function"), bool(frame.get("line"))) == expected


def test_lines_of_discarded_code_are_ignored(tmp_path):
    unused = "volatile int s;\nvoid unused(void) {\n" + "s += 3;\n" * 900 + "}\n"
    calls = "".join(
        f'void f{i}(void) {{ s = 1; __asm__(".inst 0xb8e10040"); }}\n' for i in range(8)
    )
    main = "int main(void) { f0(); f1(); f2(); f3(); f4(); f5(); f6(); f7(); }"
    (tmp_path / "gc.c").write_text(unused + calls + main)
    flags = ["-g", "-pie", "-ffunction-sections", "-Wl,--gc-sections", "gc.c", "-o", "gc"]
    execute("aarch64-linux-gnu-gcc", *flags, cwd=tmp_path).assert_clean()
    result = faultline("scan", "--cpu", "pi4", tmp_path / "gc", report=True)
    assert [finding["backtrace"][0]["line"] for finding in errors(result)] == list(range(904, 912))
