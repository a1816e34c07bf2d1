"""Luma3DS dumps that come in, and core files that go out."""

import random
import re
import struct

import pytest
from formats_3ds import luma_dump
from harness import PORTS, cross_root, execute, faultline, functions, on_ports, rom

UNDEFINED, PREFETCH_ABORT, DATA_ABORT = 1, 2, 3
TRANSLATION, WRITE = 0x5, 0x800


def gdb(program, core, *commands, before=()):
    script = [word for command in commands for word in ("-ex", command)]
    setup = [word for command in before for word in ("-iex", command)]
    result = execute("gdb-multiarch", "-nx", "-batch", *setup, *script, program, core)
    assert result.status == 0, result.stderr
    return result.stdout


def crashed_state(tmp_path, program, *arguments, centred=False):
    """The registers, code and stack that Luma3DS would save, taken from a core file."""
    core, code, stack = tmp_path / "core", tmp_path / "code", tmp_path / "stack"
    faultline("--core", core, program, *arguments)
    output = gdb(
        program,
        core,
        f"dump memory {code} $pc-44 $pc+52" if centred else f"dump memory {code} $pc-92 $pc+4",
        f"dump memory {stack} $sp ((unsigned)$sp|4095)+1",
        "info registers",
    )
    values = re.findall(r"^(?:r\d+|sp|lr|pc|cpsr) +(0x\w+)", output, re.M)
    return [int(value, 16) for value in values], code.read_bytes(), stack.read_bytes()


def explain(tmp_path, content, *program):
    path = tmp_path / "crash.dmp"
    path.write_bytes(content)
    result = faultline("dump", path, *program, report=True)
    assert (result.status, result.report["outcome"]) == (0, "crash")
    return result


@on_ports(*PORTS, "3ds")
def test_gdb_opens_a_core_file(port, tmp_path):
    program, core = rom(port, "bad_pointer"), tmp_path / "core"
    assert faultline("--core", core, program, "constant").status == 139
    output = gdb(program, core, "backtrace", "print limits", "up", "print argv[1]")
    assert "SIGSEGV" in output and "{1, 2, 3, 4}" in output
    assert re.search(r"#0 .*store .*\n#1 .* main ", output)
    assert core.stat().st_size < 2 << 20 and core.stat().st_mode & 0o077 == 0


def test_a_core_file_has_threads_libraries_and_vector_registers(port, tmp_path, compile_snippet):
    register = {"armel": "r4", "armhf": "d8", "arm64": "d8"}[port]
    kind = "int" if port == "armel" else "double"
    source = f"""
        #include <pthread.h>
        void *worker(void *p) {{
            register {kind} kept __asm__("{register}") = 1234;
            __asm__ volatile("ldr %1, [%1]" : "+{"r" if port == "armel" else "w"}"(kept), "+r"(p));
            return p;
        }}
        int main() {{ pthread_t t; pthread_create(&t, 0, worker, 0); pthread_join(t, 0); }}"""
    program, core = compile_snippet(port, source, static=False), tmp_path / "core"
    faultline("--core", core, "--sysroot", cross_root(port), program)
    commands = ["backtrace", f"print ${register}", "info threads", "info sharedlibrary"]
    output = gdb(program, core, *commands, before=[f"set sysroot {cross_root(port)}"])
    assert re.search(r"#0 .*worker ", output) and "1234" in output and "libc.so.6" in output
    assert len(re.findall(r"^[* ] \d+ +(LWP|Thread)", output, re.M)) == 2


def test_a_clean_run_writes_no_core_file(tmp_path):
    faultline("--core", tmp_path / "core", rom("armel", "bad_pointer")).assert_clean()
    assert not list(tmp_path.iterdir())


def test_a_dump_of_a_null_write(tmp_path):
    program = rom("3ds", "null_write")
    registers, code, stack = crashed_state(tmp_path, program)
    dump = luma_dump(DATA_ABORT, registers, TRANSLATION | WRITE, 8, code, stack)

    finding = explain(tmp_path, dump, program).finding("unmapped-write")
    assert finding["message"] == "write to null + 8 in set_score" and finding["inexact"]
    assert functions(finding["backtrace"])[:3] == ["set_score", "award", "main"]
    alone = explain(tmp_path, dump)
    assert alone.finding("unmapped-write")["instruction"] == finding["instruction"]
    assert "3dsx_app" in alone.stderr and "give the program's ELF" in alone.stderr
    assert "not this program's" in explain(tmp_path, dump, rom("3ds", "aborts")).stderr


def test_a_dump_of_a_trap(tmp_path):
    program = rom("3ds", "undefined")
    registers, code, stack = crashed_state(tmp_path, program, "trap")
    result = explain(tmp_path, luma_dump(UNDEFINED, registers, code=code, stack=stack), program)
    finding = result.finding("undefined-instruction")
    assert finding["message"] == "a deliberate trap in check_invariant"
    assert functions(finding["backtrace"])[:2] == ["check_invariant", "main"]


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments", "exception"),
    [("null_write", [], DATA_ABORT), ("undefined", ["trap"], UNDEFINED)],
)
def test_both_layouts_of_format_1_3_give_the_instruction(
    tmp_path, name, arguments, exception, centred
):
    """Luma3DS v13.0 and v13.0.1 centred the code on PC, and their header does not say so."""
    program = rom("3ds", name)
    expected = faultline(program, *arguments, report=True).report["findings"][-1]
    registers, code, stack = crashed_state(tmp_path, program, *arguments, centred=centred)
    dump = luma_dump(exception, registers, TRANSLATION | WRITE, 8, code, stack)
    for given in ([program], []):
        result = explain(tmp_path, dump, *given)
        assert result.finding(expected["kind"])["instruction"] == expected["instruction"]
        assert "not this program's" not in result.stderr and "v13.0" not in result.stderr


def test_a_dump_that_fits_both_layouts_says_so(tmp_path):
    code = struct.pack("<I", 0xE5801008) * 12 + struct.pack("<I", 0xE5802008) * 12
    dump = luma_dump(DATA_ABORT, registers_with(0x08007F00), TRANSLATION | WRITE, 8, code)
    assert "v13.0.1" in explain(tmp_path, dump).stderr


def test_a_dump_of_a_stripped_program_still_gets_callers(tmp_path):
    program = rom("3ds", "null_write-stripped")
    run = faultline(program, report=True).finding("unmapped-write")
    registers, code, stack = crashed_state(tmp_path, program)
    dump = luma_dump(DATA_ABORT, registers, TRANSLATION | WRITE, 8, code, stack)
    found = explain(tmp_path, dump, program).finding("unmapped-write")
    assert [f["pc"] for f in found["backtrace"][:2]] == [f["pc"] for f in run["backtrace"][:2]]


def registers_with(sp, pc=0x100100):
    return [0] * 13 + [sp, 0, pc, 0x10]


def test_an_overflow_is_recognised_without_a_stack(tmp_path):
    dump = luma_dump(DATA_ABORT, registers_with(0x07FFF8C0), TRANSLATION | WRITE, 0x07FFF8DC)
    result = explain(tmp_path, dump, rom("3ds", "stack_overflow"))
    assert "the main stack (32768 bytes)" in result.finding("stack-overflow")["message"]
    assert "__stacksize__" in explain(tmp_path, dump).finding("stack-overflow")["help"]

    push = luma_dump(DATA_ABORT, registers_with(0x08000008), TRANSLATION | WRITE, 0x07FFFFF0)
    explain(tmp_path, push).finding("stack-overflow")
    stray = luma_dump(DATA_ABORT, registers_with(0x08007F00), TRANSLATION, 0x07FFF8DC, b"", b"0000")
    explain(tmp_path, stray).finding("unmapped-read")


@pytest.mark.parametrize(
    ("exception", "status", "code", "kind"),
    [
        (PREFETCH_ABORT, 0x2, struct.pack("<I", 0xEF00003C), "abort"),
        (PREFETCH_ABORT, TRANSLATION, b"", "unmapped-fetch"),
        (DATA_ABORT, 0x1, b"", "unaligned-access"),
        (DATA_ABORT, 0xF | WRITE, b"", "protection"),
    ],
)
def test_the_fault_status_gives_the_kind(tmp_path, exception, status, code, kind):
    dump = luma_dump(exception, registers_with(0x08007F00), status, 0x200001, code, bytes(256))
    explain(tmp_path, dump).finding(kind)


def test_a_damaged_dump_gets_one_line_or_an_explanation(tmp_path):
    good = luma_dump(DATA_ABORT, registers_with(0x08007F00), TRANSLATION, 0, bytes(96), bytes(256))
    path = tmp_path / "crash.dmp"
    arm9 = luma_dump(DATA_ABORT, registers_with(0), processor=9)
    for content, words in [(b"", "not a Luma3DS"), (good[:-1], "cut short"), (arm9, "ARM9")]:
        path.write_bytes(content)
        result = faultline("dump", path)
        assert result.status == 126 and words in result.stderr and result.stderr.count("\n") == 1
    assert faultline("dump", tmp_path / "missing").status == 127

    generator = random.Random(1)
    for _ in range(40):
        damaged = bytearray(good)
        for _ in range(12):
            start = generator.randrange(4, 33) * 4
            word = generator.choice([0, 1, 3, 0xFFFFFFFF, 0xFFFFFFF0, generator.getrandbits(32)])
            if start >= 40 or generator.random() < 0.2:
                damaged[start : start + 4] = struct.pack("<I", word)
        path.write_bytes(damaged)
        assert faultline("dump", path, rom("3ds", "null_write")).status in (0, 126)
