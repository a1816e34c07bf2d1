"""Unaligned accesses do what each core and system does, and the report says which."""

import pytest
from harness import PORTS, faultline, functions, on_ports, rom


def load(port, cpu, form, offset):
    return faultline("--cpu", cpu, rom(port, "unaligned"), form, offset, report=True)


def test_armv5_rotates_a_word():
    result = load("armel", "arm926", "word", 1)
    finding = result.finding("unaligned-access")
    assert (result.status, result.stdout) == (0, "11443322\n")
    assert (finding["severity"], finding["count"]) == ("warning", 2)
    assert "load_word gives the rotated word 0x11443322, not 0x55443322" in finding["message"]


def test_armv5_ignores_the_low_bits_of_a_multiple_load():
    result = load("armel", "arm926", "multiple", 1)
    assert (result.status, result.stdout) == (0, "44332211\n")
    assert "ignores the low bits" in result.stderr


@pytest.mark.parametrize(("port", "cpu"), [("armel", "arm1176"), ("armhf", "cortex-a7")])
def test_linux_fixes_up_a_multiple_load_from_armv6_on(port, cpu):
    result = load(port, cpu, "multiple", 1)
    finding = result.finding("unaligned-access")
    assert (result.status, result.stdout, finding["severity"]) == (0, "55443322\n", "warning")
    assert "Linux fixes it up" in finding["message"]


@pytest.mark.parametrize(
    ("port", "cpu", "form"),
    [
        ("3ds", "3ds", "multiple"),
        ("3ds", "3ds", "float"),
        ("3ds", "3ds", "exclusive"),
        ("armhf", "cortex-a7", "float"),
        ("armhf", "cortex-a7", "exclusive"),
        ("arm64", "cortex-a53", "exclusive"),
        ("arm64", "cortex-a76", "exclusive"),
    ],
)
def test_what_nothing_fixes_is_a_crash(port, cpu, form):
    result = load(port, cpu, form, 1)
    finding = result.finding("unaligned-access")
    assert (result.status, finding["severity"]) == (135, "error")
    assert f"load_{form}" in functions(finding["backtrace"])
    assert "`message` + 1" in result.stderr
    assert load(port, cpu, form, 4).assert_clean().stdout == "88776655\n"


@on_ports(*PORTS, "3ds")
def test_a_plain_load_may_be_unaligned_from_armv6_on(port):
    cpu = "3ds" if port == "3ds" else "cortex-a53"
    assert load(port, cpu, "word", 1).assert_clean().stdout == "55443322\n"


def test_a_misaligned_sp_is_traced_to_its_instruction():
    result = faultline(rom("arm64", "misaligned_sp"), report=True)
    finding = result.finding("sp-alignment")
    assert result.status == 135 and functions(finding["backtrace"])[:2] == ["resolve", "main"]
    assert any("misaligned in main" in n and "str x30, [sp, #-8]!" in n for n in finding["notes"])
    faultline(rom("arm64", "misaligned_sp-fixed")).assert_clean()
