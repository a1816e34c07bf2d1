"""--check cfi and --check frame-pointer."""

import pytest
from harness import faultline, functions, on_ports, rom


@pytest.mark.parametrize("name", ["hidden_return", "hidden_return-bare"])
def test_a_return_address_kept_in_a_register_is_an_error(port, name):
    result = faultline("--check", "cfi", rom(port, name), report=True)
    assert result.status == 123
    assert functions(result.finding("bad-cfi")["backtrace"])[:2] == ["stub", "main"]
    assert f"in {'x19' if port == 'arm64' else 'r4'}" in result.stderr
    faultline("--check", "cfi", "--allow", "bad-cfi:stub", rom(port, name)).assert_clean()
    faultline("--check", "cfi", rom(port, "hidden_return-fixed")).assert_clean()


def test_a_frame_described_too_early_is_a_warning(port):
    result = faultline("--check", "cfi", rom(port, "early_cfi"), report=True)
    finding = result.finding("bad-cfi")
    assert (result.status, finding["severity"]) == (0, "warning")
    assert finding["notes"] == [
        f"at {finding['pc']} the table puts the CFA at sp+16, but it is at sp"
    ]
    faultline("--check", "cfi", rom(port, "early_cfi-fixed")).assert_clean()


@pytest.mark.parametrize(
    ("name", "words"),
    [("early_cfi-short", "sp+8, but it is at sp+16"), ("early_cfi-unpaired", "restore_state")],
)
def test_a_table_that_fails_at_a_call_is_an_error(port, name, words):
    result = faultline("--check", "cfi", rom(port, name), report=True)
    assert (result.status, result.finding("bad-cfi")["severity"]) == (123, "error")
    assert words in result.stderr


LEAF = r"""
__asm__(".balign 4\n.type leaf, %function\nleaf: .cfi_startproc\n"
        "sub sp, sp, #32\nnop\nnop\nnop\nadd sp, sp, #32\nret\n"
        ".cfi_endproc\n.size leaf, . - leaf\n");
void leaf(void);
int main(void) { leaf(); }
"""


def test_the_whole_range_of_a_fault_is_given(compile_snippet):
    result = faultline("--check", "cfi", compile_snippet("arm64", LEAF), report=True)
    finding = result.finding("bad-cfi")
    first = int(finding["pc"], 16)
    claim = "the table puts the CFA at sp, but it is at sp+32"
    assert finding["notes"] == [f"from {first:#010x} to {first + 12:#010x} {claim}"]


RARE_PATH = r"""
__asm__(".balign 4\n.type wrapper, %function\nwrapper: .cfi_startproc\n"
        "stp x29, x30, [sp, #-16]!\n.cfi_def_cfa_offset 16\n.cfi_offset 30, -8\n"
        "mov x29, sp\n" RULE "\ncmp w0, #500\nb.ne 1f\nsub sp, sp, #32\n"
        "1: bl getpid\nmov sp, x29\nldp x29, x30, [sp], #16\n"
        ".cfi_def_cfa sp, 0\n.cfi_restore 30\nret\n.cfi_endproc\n.size wrapper, . - wrapper\n");
void wrapper(int);
int main(void) { for (int i = 0; i < 1000; i++) wrapper(i); }
"""


def test_a_call_that_is_wrong_only_after_a_late_and_rare_path(compile_snippet):
    wrong = compile_snippet("arm64", RARE_PATH, '-DRULE=""')
    result = faultline("--check", "cfi", wrong, report=True)
    assert (result.status, result.finding("bad-cfi")["severity"]) == (123, "error")
    assert "sp+16, but it is at sp+48" in result.stderr
    right = compile_snippet("arm64", RARE_PATH, '-DRULE=".cfi_def_cfa_register 29"')
    faultline("--check", "cfi", right).assert_clean()


EXIDX = r"""
__asm__(".arm\n.balign 4\n.type wrapper, %function\nwrapper: .fnstart\n"
        "push {r4, lr}\n.save {r4, lr}\nsub sp, #16\n.pad #" PAD "\nbl getpid\n"
        "add sp, #16\npop {r4, pc}\n.fnend\n.size wrapper, . - wrapper\n");
int wrapper(void);
int main(void) { return wrapper() < 0; }
"""


@on_ports("armel", "armhf")
def test_exidx_is_checked_at_calls(port, compile_snippet):
    for command in ("run", "scan"):
        wrong = compile_snippet(port, EXIDX, "-marm", '-DPAD="8"')
        result = faultline(command, "--check", "cfi", wrong, report=True)
        assert ".ARM.exidx" in result.finding("bad-cfi")["message"]
        right = compile_snippet(port, EXIDX, "-marm", '-DPAD="16"')
        faultline(command, "--check", "cfi", right).assert_clean()


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_compiler_output_is_silent(port, compiler, level):
    program = rom(port, f"many_frames-{compiler}{level.lower()}")
    faultline("--check", "cfi", program).assert_clean()
    faultline("scan", "--check", "cfi", program).assert_clean()


def test_a_leaf_without_a_frame_record_is_listed(port):
    result = faultline("--check", "frame-pointer", rom(port, "leaf_frames"), report=True)
    assert result.status == 0
    assert functions(result.finding("frame-pointer")["backtrace"])[:3] == ["leaf", "middle", "main"]
    faultline("--check", "frame-pointer", rom(port, "leaf_frames-fixed")).assert_clean()


def test_every_function_without_one_is_listed(port):
    result = faultline("--check", "frame-pointer", rom(port, "leaf_frames-none"), report=True)
    listed = [finding["backtrace"][0]["function"] for finding in result.report["findings"]]
    assert listed == ["main", "middle", "leaf"]
