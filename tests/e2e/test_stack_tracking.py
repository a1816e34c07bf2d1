"""Call chains and peaks stay exact whatever a program does with SP."""

import pytest
from harness import faultline, functions, on_ports, rom

WAYS = [
    "long_jumps",
    "long_jump_past_alloca",
    "variable_frames",
    "heap_coroutine",
    "local_coroutine",
    "handlers",
    "switches",
]


def assert_chain(result, way):
    finding = result.finding("unmapped-read")
    assert functions(finding["backtrace"])[:3] == ["inner", way, "main"]
    assert "inexact" not in result.stderr


@pytest.mark.parametrize("way", WAYS)
def test_the_chain_is_exact_afterwards(port, way):
    for variant in ("", "-unoptimised", "-clang"):
        assert_chain(faultline(rom(port, "control_flow" + variant), way, report=True), way)


@on_ports("armel")
@pytest.mark.parametrize("way", WAYS)
def test_the_chain_is_exact_in_old_thumb_code(port, way):
    assert_chain(faultline(rom(port, "control_flow-small"), way, report=True), way)


@pytest.mark.parametrize("way", WAYS)
def test_the_correct_twin_is_clean_and_both_engines_agree(port, way):
    native, portable = (
        faultline("--seed=1", "--engine", engine, rom(port, "control_flow-fixed"), way, report=True)
        for engine in ("native", "portable")
    )
    native.assert_clean()
    assert native.stdout == "done\n"
    assert native.report == portable.report
    others = [stack for stack in native.report["stacks"] if stack["kind"] == "other"]
    assert len(others) == ("coroutine" in way)


def test_exceptions_leave_the_chain_exact(port):
    for variant in ("", "-unoptimised"):
        assert_chain(faultline(rom(port, "exceptions" + variant), report=True), "throws")
    twin = faultline(rom(port, "exceptions-fixed"), report=True)
    twin.assert_clean()
    assert [stack["kind"] for stack in twin.report["stacks"]] == ["main"]


@pytest.mark.parametrize("variant", ["", "-unoptimised", "-clang"])
def test_a_variable_frame_overflows_where_sp_moves(port, variant):
    result = faultline(
        "--stack-size=8K", rom(port, "control_flow" + variant), "variable_frames", report=True
    )
    assert "variable_frames" in functions(result.finding("stack-overflow")["backtrace"])[:2]


@pytest.mark.parametrize("place", ["heap", "frame"])
@pytest.mark.parametrize("earlier", [[], ["4096"], ["6144"]])
def test_a_coroutine_has_the_limit_that_makecontext_was_given(port, place, earlier):
    result = faultline(rom(port, "coroutine_overflow"), place, *earlier, report=True)
    assert functions(result.finding("stack-overflow")["backtrace"])[0] == "descend"
    assert "uc_stack.ss_size" in result.stderr
    assert 16384 - 32 <= result.report["stacks"][-1]["size"] <= 16384
    faultline(rom(port, "coroutine_overflow-fixed"), place, *earlier).assert_clean()


@pytest.mark.parametrize(("size", "status"), [(4096, 0), (64 << 20, 139)])
def test_rewritten_code_is_judged_afresh(size, status, compile_snippet):
    """The same address first switches stacks, and then grows one."""
    source = """
        #include <stdlib.h>
        #include <string.h>
        #include <sys/mman.h>
        static _Alignas(16) char other[4096];
        static void run(char *page, unsigned x1_from_x0, long argument) {
            /* mov x9, sp; ...; mov sp, x1; mov sp, x9; ret */
            unsigned code[] = {0x910003e9, x1_from_x0, 0x9100003f, 0x9100013f, 0xd65f03c0};
            memcpy(page, code, sizeof code);
            __builtin___clear_cache(page, page + sizeof code);
            ((void (*)(long))page)(argument);
        }
        int main(int argc, char **argv) {
            char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            run(page, 0xaa0003e1, (long)(other + sizeof other)); /* mov x1, x0 */
            run(page, 0xcb000121, atol(argv[1]));                /* sub x1, x9, x0 */
        }"""
    result = faultline("--stack-size=1M", compile_snippet("arm64", source), size)
    assert result.status == status
    assert ("error[stack-overflow]" in result.stderr) == bool(status)
