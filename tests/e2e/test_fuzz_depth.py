"""faultline fuzz on single functions: their true worst cases, their bounds, and their crashes."""

import pytest
from harness import faultline, on_ports, rom
from test_fuzz import contents, fuzz, kinds, main_stack, reproduce


def boxes(levels):
    return b"".join(b"B" + (3 * inner).to_bytes(2, "big") for inner in reversed(range(levels)))


def fuzz_entry(tmp_path, port, entry, seed, *words, runs=3000):
    return fuzz(tmp_path, f"--entry={entry}", *words, rom(port, "depths"), seed=seed, runs=runs)


def deepest(result):
    return result.report["fuzz"]["inputs"][0]


@pytest.mark.parametrize(
    ("port", "entry", "seed", "worst", "runs"),
    [
        ("arm64", "check_and_print", b"(<a:1>)", b"<a:" * 300 + b"~" + b">" * 300, 12000),
        ("armhf", "read_boxes", boxes(2), boxes(300), 2000),
        ("armel", "copy_name", b"name;", b"n" * 5000 + b";", 2000),
        ("3ds", "sort_bytes", b"sort", b"s" * 400, 3000),
    ],
    ids=["balanced", "lengths", "alloca", "sort"],
)
def test_it_builds_the_worst_case(port, entry, seed, worst, runs, tmp_path):
    words = ["stack", f"--entry={entry}", rom(port, "depths")]
    peak = main_stack(faultline(*words, stdin=worst, report=True))["peak"]
    budget = f"--stack-budget={peak * 99 // 100}"
    result = fuzz_entry(tmp_path, port, entry, seed, budget, runs=runs)
    assert (result.status, kinds(result)) == (123, ["stack-budget"])
    assert main_stack(result)["peak"] <= peak
    assert (deepest(result)["unlimited"], deepest(result)["grows_with_length"]) == (False, False)


def test_depth_without_a_limit_is_told_from_a_limit_beyond_the_longest_input(tmp_path):
    endless = fuzz_entry(tmp_path, "arm64", "skip_signs", b"-1", "--max-length=100", runs=600)
    assert (endless.status, deepest(endless)["unlimited"]) == (0, True)
    assert "no size is safe" in endless.stderr and "nested calls of skip_signs" in endless.stderr

    (tmp_path / "second").mkdir()
    limited = fuzz_entry(tmp_path / "second", "arm64", "read_boxes", boxes(2), "--max-length=100")
    assert (deepest(limited)["unlimited"], deepest(limited)["grows_with_length"]) == (False, True)
    assert "too little for inputs longer than --max-length" in limited.stderr


def test_the_advice_says_when_the_search_was_still_gaining(tmp_path):
    # The seeds run in the order of their names, and the last one goes deeper.
    (tmp_path / "seeds").mkdir()
    for number in range(20):
        (tmp_path / "seeds" / str(number)).write_text("x")
    early = fuzz_entry(tmp_path, "arm64", "copy_name", b"n" * 900 + b";", runs=1)
    assert deepest(early)["still_gaining"] and "still gaining" in early.stderr

    (tmp_path / "second").mkdir()
    settled = fuzz_entry(tmp_path / "second", "arm64", "read_chunk", b"c", runs=1000)
    assert not deepest(settled)["still_gaining"] and "do not rely" not in settled.stderr


@on_ports("armhf", "3ds")
def test_the_bound_includes_a_frame_that_no_input_reaches(port, tmp_path):
    result = fuzz_entry(tmp_path, port, "read_chunk", b"c", runs=100)
    [bound] = result.report["bounds"]
    assert 9000 < bound["bytes"] < 9600 and bound["found"] < 9000
    assert [step["function"] for step in bound["path"]][:2] == ["read_chunk", "rare_chunk"]
    assert [code["function"].split()[0] for code in bound["unreached"]] == ["rare_chunk"]
    assert "1 indirect call goes only where" in result.stderr


def test_a_recursion_that_no_input_reaches_is_named(tmp_path):
    result = fuzz_entry(tmp_path, "arm64", "read_rare_signs", b"-", runs=50)
    [bound] = result.report["bounds"]
    assert (bound["bytes"], bound["reason"]) == (None, "the recursion skip_signs -> skip_signs")
    assert [code["recursive"] for code in bound["unreached"]] == [True]


@pytest.mark.parametrize(
    ("entry", "text", "obstacle"),
    [
        ("read_chunk", "c", None),
        ("read_chunk", "x", "indirect-call"),
        ("copy_name", "a;", "variable-frame"),
        ("list_items", "a,", "variable-frame"),
        ("check_and_print", "1", "recursion"),
    ],
)
def test_stack_gives_the_bound_or_what_prevents_one(port, entry, text, obstacle):
    words = ["--bound", f"--entry={entry}", f"--function={entry}", rom(port, "depths")]
    [bound] = faultline("stack", *words, stdin=text, report=True).report["bounds"]
    assert (bound.get("obstacle"), bound["bytes"] is None) == (obstacle, bool(obstacle))
    assert obstacle or bound["found"] < 9000 < bound["bytes"]


def test_a_libfuzzer_harness_is_found_and_its_silent_errors_are_finds(tmp_path):
    (tmp_path / "seeds").mkdir()
    for number, text in enumerate([b"one !w two", b"tree !r", b"four !0 five"]):
        (tmp_path / "seeds" / str(number)).write_bytes(text)
    program = rom("arm64", "depths")
    result = fuzz(tmp_path, "--check=heap", program, seed=b"fine", runs=8)
    assert kinds(result) == ["heap-overflow", "heap-overflow", "unmapped-read"]
    assert contents(tmp_path / "out/crashes") == {b"!w", b"!r", b"!0"}
    assert result.finding("unmapped-read")["origin"]
    commands = (tmp_path / "out/commands").read_text().splitlines()
    statuses = [reproduce(line).status for line in commands if "/crashes/" in line]
    assert sorted(statuses) == [123, 123, 139]
    faultline("--check=heap", "--entry=LLVMFuzzerTestOneInput", program, stdin="!r.").assert_clean()


def test_coverage_adds_up_the_corpus(tmp_path):
    (tmp_path / "seeds").mkdir()
    (tmp_path / "seeds/other").write_text("x")
    path = tmp_path / "corpus.info"
    fuzz_entry(tmp_path, "arm64", "read_chunk", b"c", "--coverage", path, runs=100)
    lines = [line[5:].split(",") for line in path.read_text().splitlines() if line[:5] == "FNDA:"]
    calls = {name: int(count) for count, name in lines}
    assert calls["main"] == 1 and calls["rare_chunk"] == 0
    assert calls["read_chunk"] > calls["small_chunk"] > 0


@pytest.mark.parametrize(("entry", "said"), [("absent", "no function"), ("rare_chunk", "never")])
def test_an_entry_that_does_not_run_is_an_error(entry, said, tmp_path):
    for words in (["run"], ["fuzz", "--output", tmp_path / "out"]):
        result = faultline(*words, f"--entry={entry}", rom("arm64", "depths"), stdin="")
        assert (result.status, said in result.stderr) == (125, True)
