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
