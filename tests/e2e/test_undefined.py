"""The reasons why an instruction does not run."""

import pytest
from harness import PORTS, cross_root, execute, faultline, functions, on_ports, rom


def undefined(*arguments, status=132):
    result = faultline(*arguments, report=True)
    assert result.status == status, result.stderr
    return result.finding("undefined-instruction")


def assemble(compile_snippet, port, code):
    source = f".global _start\n.type _start, %function\n_start: {code}\n"
    return compile_snippet(port, source, "-nostdlib", name="snippet.S")


def test_the_thread_register_needs_armv6k():
    finding = undefined("--cpu", "arm926", rom("armel", "thread_register"))
    assert finding["feature"] == "ARMv6K" and finding["instruction"].startswith("mrc p15")
    assert "thread_handle reads TPIDRURO" in finding["message"]
    assert "this core is ARMv5TEJ" in finding["message"]
    assert "__builtin_thread_pointer" in finding["help"]
    faultline("--cpu", "arm926", rom("armel", "thread_register-fixed")).assert_clean()
    faultline("--cpu", "arm1176", rom("armel", "thread_register")).assert_clean()


def test_a_cp15_barrier_is_not_for_user_mode_on_armv5():
    finding = undefined("--cpu", "arm926", rom("armel", "barrier"))
    assert "not available in user mode" in " ".join([finding["message"], *finding["notes"]])
    faultline("--cpu", "arm926", rom("armel", "barrier-fixed")).assert_clean()
    faultline("--cpu", "arm1176", rom("armel", "barrier")).assert_clean()
    faultline(rom("3ds", "barrier")).assert_clean()


def test_neon_in_a_stripped_library_on_a_pi_zero():
    program = ["--sysroot", cross_root("armel"), rom("armel", "neon_host")]
    finding = undefined("--cpu", "pi-zero", *program)
    library = finding["backtrace"][0]
    assert (finding["feature"], library["module"]) == ("NEON", "neon_plugin.so")
    assert int(library["module_offset"], 16) < 0x1000
    assert functions(finding["backtrace"])[1:3] == ["play", "main"]
    faultline("--cpu", "cortex-a7", *program).assert_clean()


def test_armv7_start_files_on_an_armv6_core():
    finding = undefined("--cpu", "pi-zero", rom("armhf", "null_write-fixed"))
    assert finding["feature"] == "Thumb-2" and "_start" in finding["message"]
    assert any("attributes" in note and "v7" in note for note in finding["notes"])


def test_lse_on_a_pi_4():
    finding = undefined("--cpu", "pi4", rom("arm64", "atomics-lse"))
    assert finding["feature"] == "LSE"
    assert "retain needs LSE (ARMv8.1); this core is ARMv8.0" in finding["message"]
    assert "--cpu cortex-a76" in finding["help"] and finding["instruction"].startswith("ldadd")
    faultline("--cpu", "pi4", rom("arm64", "atomics")).assert_clean()
    faultline(rom("arm64", "atomics-lse")).assert_clean()


@pytest.mark.parametrize(
    ("port", "cpu", "directives", "instruction", "feature"),
    [
        ("armel", "arm926", ".arch armv6", "rev r0, r0", "ARMv6"),
        ("armel", "arm926", ".fpu vfp", "vadd.f32 s0, s0, s0", "VFP"),
        ("armel", "arm1176", ".arch armv7-a", "dmb ish", "ARMv7"),
        ("armel", "cortex-a9", ".arch armv7ve", "sdiv r0, r0, r0", "hardware divide"),
        ("arm64", "pi4", ".arch armv8-a+crypto", "aese v0.16b, v0.16b", "AES"),
        ("arm64", "cortex-a72", ".arch armv8.4-a", "sdot v0.4s, v0.16b, v0.16b", "dot product"),
        ("arm64", "cortex-a76", ".arch armv8.2-a+sve", "ptrue p0.b", "SVE"),
    ],
)
def test_a_missing_feature_is_named(compile_snippet, port, cpu, directives, instruction, feature):
    program = assemble(compile_snippet, port, f"{directives}; {instruction}")
    assert undefined("--cpu", cpu, program)["feature"].lower() == feature.lower()


@on_ports(*PORTS, "3ds")
def test_the_other_reasons_are_told_apart(port):
    program = rom(port, "undefined")
    faultline(program).assert_clean()
    trap = undefined(program, "trap", status=133 if port == "arm64" else 132)
    assert trap["message"] == "a deliberate trap in check_invariant"
    register = undefined(program, "privileged")["message"]
    assert "reads SCTLR" in register and "not available in user mode" in register
    assert undefined(program, "data")["message"] == "data at `lookup_table` is being run as code"
    if port != "arm64":
        state = undefined(program, "state")["message"]
        assert state == "Thumb code in thumb_routine is being run in ARM state"


def test_the_generic_timer_came_after_the_cortex_a9(compile_snippet):
    code = "mrrc p15, 1, r0, r1, c14; mov r0, #0; mov r7, #1; svc 0"
    program = assemble(compile_snippet, "armel", code)
    assert undefined("--cpu", "cortex-a9", program)["feature"] == "the generic timer"
    for cpu in ("cortex-a7", "cortex-a15", "cortex-a53"):
        faultline("--cpu", cpu, program).assert_clean()


@pytest.mark.parametrize(
    ("port", "cpu", "code", "feature"),
    [
        ("arm64", "cortex-a76", "mrs x0, s3_3_c4_c2_6", "SSBS"),
        ("arm64", "max", ".arch armv8.2-a+sve; ptrue p0.b", "SVE"),
    ],
)
def test_what_the_core_has_and_the_engine_lacks(compile_snippet, port, cpu, code, feature):
    result = faultline("--cpu", cpu, assemble(compile_snippet, port, code), report=True)
    finding = result.finding("unimplemented")
    assert (result.status, finding["severity"], finding["feature"]) == (132, "error", feature)
    assert "faultline does not implement" in finding["message"]


def test_no_core_is_offered_that_could_not_run_it(compile_snippet):
    program = assemble(compile_snippet, "arm64", ".arch armv8.2-a+sve; ptrue p0.b")
    finding = undefined(program)
    assert finding["feature"] == "SVE" and "--cpu" not in finding["help"]


@pytest.mark.parametrize(
    ("port", "code"),
    [
        ("armel", "mrc p15, 0, r0, c9, c14, 0; mov r7, #1"),
        ("arm64", "mrs x0, pmuserenr_el0; mov x8, #94"),
        ("arm64", "mrs x0, id_isar0_el1; mov x8, #94"),
    ],
)
def test_registers_that_read_as_zero(compile_snippet, port, code):
    program = assemble(compile_snippet, port, f"{code}; svc 0")
    faultline("--cpu", "cortex-a53", program).assert_clean()


def test_armv8_has_no_swp(compile_snippet):
    program = assemble(compile_snippet, "armel", "swp r0, r1, [sp]; mov r0, #0; mov r7, #1; svc 0")
    for cpu in ("cortex-a53", "max"):
        assert "needs SWP, which this ARMv8" in undefined("--cpu", cpu, program)["message"]
    for cpu in ("arm926", "arm1176", "cortex-a7"):
        faultline("--cpu", cpu, program).assert_clean()


def test_thumb_2_is_not_taken_for_half_of_a_call(compile_snippet):
    code = "blx 1f; .syntax unified; .arch armv7-a; .thumb; .thumb_func; 1: ldr.w r0, [sp]"
    program = assemble(compile_snippet, "armel", code)
    assert undefined("--cpu", "arm926", program)["feature"] == "Thumb-2"


@pytest.mark.parametrize(
    "code",
    ["ldaddal w1, w0, [x2]", "swpah w3, wzr, [x30]", "casl x0, x1, [sp]", "ldumin x9, x8, [x7]"],
)
def test_atomics_are_disassembled(compile_snippet, code):
    program = assemble(compile_snippet, "arm64", f".arch armv8.1-a; {code}")
    assert undefined("--cpu", "pi4", program)["instruction"] == code


def test_lld_does_not_record_all_that_a_program_needs(tmp_path):
    (tmp_path / "divide.c").write_text("int main(int n, char **v) { return 7 / (n + 9); }")
    flags = ["--target=arm-linux-gnueabihf", "-mcpu=cortex-a15", "-fuse-ld=lld", "-static"]
    execute("clang", *flags, "divide.c", "-o", "divide", cwd=tmp_path).assert_clean()
    faultline(tmp_path / "divide").assert_clean()
    assert undefined("--cpu", "cortex-a9", tmp_path / "divide")["feature"] == "hardware divide"
