"""Page sizes, address bits and tagged pointers."""

import pytest
from harness import faultline, on_ports, rom

KERNELS = [
    ([], "4096 48"),
    (["--cpu", "pi4"], "4096 39"),
    (["--cpu", "pi5"], "16384 47"),
    (["--cpu", "graviton2"], "4096 48"),
    (["--cpu", "pi5", "--page-size", "64K", "--address-bits", "39"], "65536 39"),
    (["-p", "16384", "--engine", "portable"], "16384 48"),
]


def board(*arguments, port="arm64"):
    return faultline(*arguments[:-1], rom(port, "board"), arguments[-1], report=True)


@pytest.mark.parametrize(("options", "expected"), KERNELS)
def test_the_kernel_is_the_boards_also_after_exec(options, expected):
    assert board(*options, "describe").assert_clean().stdout == expected + "\n"
    assert board(*options, "child").assert_clean().stdout == expected + "\n"


def test_a_32_bit_program_gets_the_page_size():
    assert board("--cpu", "pi5", "describe", port="armhf").assert_clean().stdout == "16384 32\n"


@pytest.mark.parametrize("option", ["--page-size=8K", "--page-size=0", "--address-bits=40"])
def test_other_kernels_are_refused(option):
    result = faultline(option, rom("arm64", "board"), "describe")
    assert result.status == 125 and option.split("=")[0] in result.stderr


@on_ports("armhf", "arm64")
def test_a_failure_names_the_request_that_the_page_size_refused(port):
    notes = board("--cpu", "pi5", "abort", port=port).finding("abort")["notes"]
    assert any("mprotect refused" in note and "16 KiB" in note for note in notes)
    failed = board("--cpu", "pi5", "fail", port=port)
    assert failed.status == 1 and "16 KiB" in failed.finding("refused-mapping")["message"]
    board("--cpu", "pi5", "cope", port=port).assert_clean()
    board("--cpu", "pi4", "abort", port=port).assert_clean()


def test_a_failure_names_the_address_bits():
    notes = board("--cpu", "pi4", "hint").finding("abort")["notes"]
    assert any("ignored the hint" in note and "39 address bits" in note for note in notes)
    board("hint").assert_clean()
    notes = board("pack").finding("unmapped-read")["notes"]
    assert any("the low 47 bits of" in note for note in notes)
    board("--cpu", "pi5", "pack").assert_clean()


@on_ports("armhf", "arm64")
def test_misaligned_segments_are_found_by_scan_and_do_not_load(port):
    small = rom(port, "board-small")
    scanned = faultline("scan", "--cpu", "pi5", small, report=True)
    assert scanned.status == 123 and "16 KiB" in scanned.finding("page-alignment")["message"]
    faultline("scan", "--cpu", "pi4", small).assert_clean()
    faultline("scan", "--cpu", "pi5", rom(port, "board")).assert_clean()
    result = faultline("--cpu", "pi5", small, "describe")
    assert result.status == 126 and "page size" in result.stderr


@pytest.mark.parametrize("options", [options for options, _ in KERNELS])
def test_tags_follow_the_tagged_address_abi(options):
    assert board(*options, "tags").assert_clean().stdout == "tagged\n"


@pytest.mark.parametrize("part", ["describe", "tags", "hint"])
def test_a_recording_keeps_its_kernel(part, tmp_path):
    recorded = board("--cpu", "pi5", "--record", tmp_path / "run", part).assert_clean()
    assert faultline("replay", tmp_path / "run").assert_clean().stdout == recorded.stdout


def test_hwasan_finds_an_overflow_and_passes_its_twin(compile_snippet):
    source = """
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            volatile char *volatile block = malloc(32);
            block[atoi(argv[1])] = 1;
            free((char *)block);
            puts("done");
        }"""
    program = compile_snippet("arm64", source, "-fsanitize=hwaddress", static=False)
    assert faultline(program, 31).assert_clean().stdout == "done\n"
    assert "HWAddressSanitizer: tag-mismatch" in faultline(program, 40).stderr
