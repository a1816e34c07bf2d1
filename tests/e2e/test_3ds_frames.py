"""The estimated cost of frames, and --frame-budget."""

import pytest
from harness import faultline, functions, rom

# 200,000 rounds of a 29-cycle division, a subtraction and a branch, at 268 MHz.
DIVIDING_MS = 200000 * 31 / 268111.856


def game(how, *options, **more):
    return faultline(*options, rom("3ds", "frames"), how, **more)


def test_the_budget_counts_cycles_and_names_the_calls():
    result = game("divides", "--frame-budget", "16.7ms", report=True)
    finding = result.finding("frame-budget")
    assert result.status == 123
    assert finding["message"].startswith("frame 20 takes an estimated 23.1")
    assert functions(finding["backtrace"])[:3] == ["divide", "load_level", "main"]


@pytest.mark.parametrize(
    ("how", "options"),
    [
        ("adds", []),
        ("delegates", []),
        ("divides", ["--model", "new"]),
        ("divides", ["--allow", "frame-budget:load_level"]),
    ],
)
def test_start_up_and_frames_within_the_budget_pass(how, options):
    game(how, "--frame-budget", "16.7ms", *options).assert_clean()


def test_a_budget_needs_a_unit():
    result = game("adds", "--frame-budget", "16")
    assert result.status == 125
    assert "16.7ms" in result.stderr


def test_the_profile_and_the_page_show_each_frame_and_the_worst(tmp_path):
    page = tmp_path / "page.html"
    result = faultline("profile", "--html", page, rom("3ds", "frames"), "divides", report=True)
    frames = result.report["frames"]
    assert [frame["frame"] for frame in frames["costs"]] == list(range(3, 31))
    worst = frames["worst"][0]
    assert (worst["frame"], worst["functions"][0]["function"]) == (20, "divide")
    assert worst["nanoseconds"] / 1e6 == pytest.approx(DIVIDING_MS, rel=0.01)
    for text in result.stderr, page.read_text():
        assert "frame 20 takes about 23.1" in text
        assert "estimate" in text
    assert "<title>frame 20: 23.1" in page.read_text()


def test_stack_advises_only_on_stacks_that_the_program_chose():
    result = faultline("stack", rom("3ds", "frames"), "elsewhere")
    _, of_the_library, of_the_program = result.stderr.split("the stack of thread")
    assert "gfxInitDefault" in of_the_library
    assert "least setting" not in of_the_library
    assert "least setting: threadCreate" in of_the_program
