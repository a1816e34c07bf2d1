"""faultline explore finds the schedule that fails, reduces it, and prints how to repeat it."""

import shlex

import pytest
from harness import cross_root, faultline, on_ports, rom

NEW_3DS = ("--model", "new")


def explore(*arguments, runs=2000, **options):
    return faultline("explore", "--runs", runs, *arguments, report=True, **options)


def repeat_arguments(result):
    command = result.report["explore"]["command"]
    assert command in result.stderr
    return shlex.split(command)[2:]


def assert_repeats(result, status, preemptions=1):
    assert result.status == result.report["status"] == 123, result.stderr
    found = result.report["explore"]
    assert (found["status"], found["preemptions"]) == (status, preemptions)
    again = faultline("run", *repeat_arguments(result), env={"ANOTHER": "environment"})
    assert again.status == status and "schedule" not in again.stderr


def test_a_lost_update_is_told_as_a_interleaving(port):
    result = explore(rom(port, "interleavings"), "update")
    assert_repeats(result, 1)
    interleaving = result.report["explore"]["interleaving"]
    (stopped,) = [interval for interval in interleaving if interval["preempted"]]
    assert "deposit (interleavings.c:" in stopped["text"]
    assert "// the update" in result.stderr
    assert any(
        interval["thread"] != stopped["thread"]
        and "writes `balance`" in " ".join(interval["accesses"])
        for interval in interleaving[interleaving.index(stopped) :]
    )


@on_ports("arm64")
@pytest.mark.parametrize(
    ("case", "status", "kind"),
    [
        ("crowd", 134, "abort"),
        ("locks", 124, "deadlock"),
        ("wakeup", 124, "deadlock"),
        ("sleepers", 1, None),
    ],
)
def test_each_kind_of_bug_is_found_and_its_twin_passes(port, case, status, kind):
    result = explore(rom(port, "interleavings"), case)
    assert_repeats(result, status)
    assert {finding["kind"] for finding in result.report["findings"]} == {kind} - {None}
    twin = explore(rom(port, "interleavings-fixed"), case, runs=300)
    assert twin.status == 0 and twin.report["explore"]["runs"] == 300


def test_a_thread_is_not_held_back_for_a_whole_second():
    assert explore(rom("arm64", "interleavings"), "far-apart", runs=500).status == 0


def test_spinning_for_ever_is_a_failure_and_spinning_for_a_while_is_not():
    limit = ("--max-instructions", 500_000)
    assert_repeats(explore(*limit, rom("armhf", "interleavings"), "spin"), 124)
    assert explore(rom("armhf", "interleavings-fixed"), "spin", runs=30).status == 0
    assert explore(*limit, rom("armhf", "interleavings-fixed"), "spin", runs=200).status == 0


def test_a_stripped_dynamic_program_on_two_jobs():
    program = rom("armhf", "interleavings-stripped")
    assert_repeats(explore("--jobs", 2, "--sysroot", cross_root("armhf"), program, "locks"), 124)


def test_the_debugger_follows_the_schedule_forwards_and_back():
    arguments = repeat_arguments(explore(rom("arm64", "interleavings"), "locks"))
    commands = "break lock_both\ncontinue\nstepi\nreverse-stepi\ndelete\ncontinue\n"
    result = faultline("debug", *arguments, stdin=commands)
    assert "error[deadlock]" in result.stdout + result.stderr


def test_every_run_gets_the_same_stdin():
    result = explore(rom("arm64", "interleavings"), stdin="update")
    assert result.status == 123 and "same stdin" in result.stderr
    assert faultline(*repeat_arguments(result), stdin="update").status == 1


def test_the_same_search_gives_the_same_result():
    first, again = (explore(rom("armel", "interleavings"), "locks").report for _ in range(2))
    assert first["explore"]["runs"] == again["explore"]["runs"]
    assert first["explore"]["schedule"] == again["explore"]["schedule"]


@pytest.mark.parametrize(("core", "above", "fails"), [(0, 0, False), (0, 1, True), (2, -1, True)])
def test_a_3ds_thread_is_preempted_only_as_its_core_and_priority_allow(core, above, fails):
    result = explore(*NEW_3DS, rom("3ds", "interleavings"), core, above, 1, runs=500)
    if fails:
        assert_repeats(result, 1)
    else:
        assert result.status == 0


def test_a_program_with_one_thread_is_run_once():
    result = explore(rom("arm64", "hello"))
    assert result.status == 0 and "no second thread" in result.stderr
    assert explore(rom("arm64", "null_write")).finding("unmapped-write")


def test_the_search_leaves_the_host_untouched(compile_snippet, tmp_path):
    source = """
        #include <stdio.h>
        #include <unistd.h>
        int main(int argc, char **argv) { return argc > 1 ? fork() < 0 : !!fopen("made", "w"); }"""
    program = compile_snippet("arm64", source)
    assert faultline("explore", program, cwd=tmp_path).status == 123
    assert not (tmp_path / "made").exists()
    refused = faultline("explore", program, "fork")
    assert refused.status == 125 and "does not allow starting another process" in refused.stderr


@pytest.mark.parametrize("text", ["", "0", "1,", "2@", "2@0", "next:0", "2:3", "9" * 30])
def test_a_malformed_schedule_is_refused(text):
    result = faultline(f"--schedule={text}", rom("arm64", "hello"))
    assert result.status == 125 and "--schedule takes" in result.stderr


def test_a_schedule_for_another_build_gets_a_warning():
    result = faultline("--schedule=2@0x10,9", rom("arm64", "interleavings"), "update")
    assert result.status == 0 and "did not follow --schedule" in result.stderr
