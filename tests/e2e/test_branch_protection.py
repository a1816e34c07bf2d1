"""Pointer authentication and branch target identification."""

import pytest
from harness import faultline, functions, qemu, rom

ENGINES = pytest.mark.parametrize("engine", ["native", "portable"])
OUTPUT = "caught 7\nAAAA\n"


def assemble(compile_snippet, code, *flags):
    source = f""".arch armv8.5-a
        .global _start; .type _start, %function
        _start: bti c; {code}
        done: mov x0, #0; mov x8, #94; svc #0
        .size _start, . - _start
        .data; .balign 8; words: .quad 5, 6\n"""
    return compile_snippet("arm64", source, "-nostdlib", *flags, name="snippet.S")


@ENGINES
@pytest.mark.parametrize("name", ["signed_return", "signed_return-v83"])
def test_an_overwritten_return_address_fails_authentication(name, engine):
    options = ("--cpu", "max", "--engine", engine)
    result = faultline(*options, rom("arm64", name), report=True)
    finding = result.finding("return-corrupted")
    assert result.status == 132 and "failed pointer authentication" in finding["notes"][0]
    assert "overran `name`" in finding["message"]
    assert finding["instruction"] in ("autiasp", "retaa")
    assert functions(finding["backtrace"])[:2] == ["greet", "main"]
    assert faultline(*options, rom("arm64", f"{name}-fixed")).assert_clean().stdout == OUTPUT


@pytest.mark.parametrize("name", ["signed_return-fixed", "signed_return-v83-fixed"])
def test_signatures_change_no_check(name):
    def findings(cpu, program):
        checks = ("--check", "cfi,frame-pointer")
        report = faultline("--cpu", cpu, *checks, rom("arm64", program), report=True).report
        return [each["message"] for each in report["findings"]]

    assert findings("max", name) == findings("max,pauth=off", "signed_return-fixed")


ADDRESS = "adrp x1, words; add x1, x1, :lo12:words; mov x2, #9"
TARGET = "adr x1, done; mov x2, #9"


@ENGINES
@pytest.mark.parametrize(
    ("sign", "use"),
    [
        (f"{ADDRESS}; pacda x1, x2", "autda x1, x2; ldr x1, [x1]"),
        (f"{ADDRESS}; pacdzb x1", "ldrab x2, [x1, #8]!; ldr x3, [x1]; cmp x3, #6; b.ne .+4096"),
        (f"{TARGET}; pacib x1, x2", "brab x1, x2; udf #0"),
        (f"{TARGET}; paciza x1", "blraaz x1; udf #0"),
        ("adr x17, done; mov x16, #3; pacia1716", "autia1716; br x17"),
        ("adr x30, done; pacibsp", "retab"),
        ("adr x30, done; paciaz", "autiaz; ret"),
    ],
)
def test_each_way_to_authenticate(compile_snippet, sign, use, engine):
    options = ("--cpu", "max", "--engine", engine)
    program = assemble(compile_snippet, f"{sign}; {use}")
    qemu("arm64", program).assert_clean()
    faultline(*options, program).assert_clean()
    unsigned = assemble(compile_snippet, f"{sign}; xpaci x1; xpaci x17; xpaclri; {use}")
    result = faultline(*options, unsigned, report=True)
    assert result.status == 132
    assert "failed pointer authentication" in result.report["findings"][0]["message"]


def test_a_return_with_another_sp_fails(compile_snippet):
    program = assemble(compile_snippet, "bl 1f; b done; 1: paciasp; sub sp, sp, #16; retaa")
    result = faultline("--cpu", "max", program, report=True)
    assert "its signature does not match" in result.finding("undefined-instruction")["message"]


@ENGINES
@pytest.mark.parametrize(
    ("branch", "accepted"),
    [
        ("blr x1", ["bti c", "bti jc", "paciasp"]),
        ("br x1", ["bti j", "bti jc"]),
        ("mov x16, x1; br x16", ["bti c", "bti j", "bti jc", "paciasp"]),
        ("paciza x1; blraaz x1", ["bti c", "bti jc", "paciasp"]),
    ],
)
def test_which_landing_pads_accept_which_branches(compile_snippet, branch, accepted, engine):
    for pad in ("nop", "bti c", "bti j", "bti jc", "paciasp"):
        program = assemble(compile_snippet, f"adr x1, 1f; {branch}; 1: {pad}", "-Wl,-z,force-bti")
        result = faultline("--cpu", "max", "--engine", engine, program, report=True)
        assert result.status == (0 if pad in accepted else 132), pad
        if result.status:
            assert result.finding("undefined-instruction")["feature"] == "BTI"


def test_only_guarded_pages_on_a_core_with_bti_need_pads(compile_snippet):
    code = "adr x1, 1f; blr x1; 1: nop"
    faultline("--cpu", "max", assemble(compile_snippet, code)).assert_clean()
    faultline(assemble(compile_snippet, code, "-Wl,-z,force-bti")).assert_clean()


GUARDED_CODE = """
#include <sys/mman.h>
#include <stdio.h>
int main(void) {
    unsigned *code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    code[0] = 0xd65f03c0;
    for (int guard = 0; guard <= 0x10; guard += 0x10) {
        if (mprotect(code, 4096, PROT_READ | PROT_EXEC | guard))
            return 3;
        ((void (*)(void))code)();
        fputs("called\\n", stderr);
    }
}
"""


def test_mprotect_guards_a_page_and_a_replay_agrees(compile_snippet, tmp_path):
    program = compile_snippet("arm64", GUARDED_CODE)
    assert faultline(program).status == 3
    live = faultline("--cpu", "max", "--record", tmp_path / "run", program, report=True)
    assert live.status == 132 and live.stderr.count("called\n") == 1
    assert functions(live.finding("undefined-instruction")["backtrace"])[1] == "main"
    replayed = faultline("replay", tmp_path / "run", report=True)
    assert (replayed.status, replayed.report["findings"]) == (132, live.report["findings"])
