"""--check races: each mistake beside its correct twin, and programs that have none."""

import shutil

import pytest
from harness import TRIPLETS, cross_root, execute, faultline, functions, rom


def program(port, name, build, folder):
    path = rom(port, name + build.removesuffix("-stripped"))
    if not build.endswith("-stripped"):
        return path
    copy = shutil.copy(path, folder)
    assert execute(f"{TRIPLETS[port]}-strip", copy).status == 0
    return copy


def check(port, path, *arguments):
    root = [] if port == "3ds" else ["--sysroot", cross_root(port)]
    return faultline("--check", "races", "--seed", "1", *root, path, *arguments, report=True)


def only_finding(result, kind):
    assert result.status == 123
    assert [finding["kind"] for finding in result.report["findings"]] == [kind], result.stderr
    return result.finding(kind)


@pytest.mark.parametrize("build", ["", "-dynamic", "-musl", "-unoptimised"])
def test_correct_synchronisation_raises_no_alarm(port, build, tmp_path):
    result = check(port, program(port, "race_free", build, tmp_path)).assert_clean()
    assert result.stdout.endswith("done\n")


def test_a_race_has_its_variable_and_both_call_chains(port):
    result = check(port, rom(port, "races"), "counter")
    race = only_finding(result, "data-race")
    assert "`counter`" in race["message"]
    assert {"count", "second_thread"} <= set(functions(race["backtrace"]))
    earlier = race["origin"][0]
    assert {"count", "first_thread"} <= set(functions(earlier["backtrace"]))
    assert (race["thread"], earlier["thread"]) == (2, 3)
    assert "first_thread" in result.stderr
    check(port, rom(port, "races"), "counter", "fixed").assert_clean()
