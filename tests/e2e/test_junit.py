"""JUnit's cases, from what Rust's libtest, GoogleTest and TAP print."""

from xml.etree import ElementTree

import pytest
from harness import faultline, rom

LIBTEST = """
running 4 tests
test math::adds ... ok
test math::slow ... ignored, takes an hour
test math::panics - should panic ... noise
ok
test math::<T>::divides ... \x1b[31mFAILED\x1b(B\x1b[m

failures:

---- math::<T>::divides stdout ----
left & right differ

failures:
    math::<T>::divides

test result: FAILED. 2 passed; 1 failed; 1 ignored
"""
GOOGLETEST = """[==========] Running 4 tests from 1 test suite.
[ RUN      ] Math.Adds
noise[       OK ] Math.Adds (0 ms)
[ RUN      ] Math.Slow
[  SKIPPED ] Math.Slow (0 ms)
[ RUN      ] Math.Panics
[       OK ] Math.Panics (0 ms)
[ RUN      ] Math.Divides/0
left & right differ
[  FAILED  ] Math.Divides/0, where GetParam() = 4 (0 ms)
[  PASSED  ] 2 tests.
[  SKIPPED ] 1 test, listed below:
[  SKIPPED ] Math.Slow
[  FAILED  ] 1 test, listed below:
[  FAILED  ] Math.Divides/0, where GetParam() = 4
"""
TAP = """1..4\r
ok 1 - adds\r
ok 2 slow # SKIP takes an hour\r
ok 3\r
not ok 4 - divides\r
# left & right differ\r
"""
PRINTER = """
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    fputs(argv[1], stdout);
    fflush(stdout);
    return argc > 2 ? atoi(argv[2]) : *(volatile int *)0;
}
"""


def cases(path):
    suite = ElementTree.parse(path).find("testsuite")
    found = {
        case.get("name"): next((part for part in case if part.tag in ("failure", "skipped")), None)
        for case in suite.iter("testcase")
    }
    assert int(suite.get("tests")) == len(found)
    assert int(suite.get("failures")) == len(suite.findall("testcase/failure"))
    return found


@pytest.mark.parametrize(
    ("output", "names"),
    [
        (LIBTEST, ["math::adds", "math::slow", "math::panics", "math::<T>::divides"]),
        (GOOGLETEST, ["Math.Adds", "Math.Slow", "Math.Panics", "Math.Divides/0"]),
        (TAP, ["adds", "slow", "3", "divides"]),
    ],
    ids=["libtest", "googletest", "tap"],
)
def test_each_test_is_a_case_on_either_system(output, names, compile_snippet, tmp_path):
    linux = compile_snippet("arm64", PRINTER), output, 1
    for command in linux, (rom("3ds", "endings"), "prints", output):
        faultline("--junit", tmp_path / "junit.xml", *command)
        found = cases(tmp_path / "junit.xml")
        assert list(found) == names
        adds, slow, panics, divides = found.values()
        assert (adds, slow.tag, panics, divides.tag) == (None, "skipped", None, "failure")
        assert divides.text.strip("#\n ") == "left & right differ"


@pytest.mark.parametrize("running", ["test crashes ... ", "[ RUN      ] crashes\n"])
def test_a_crash_goes_to_the_test_that_was_running(running, compile_snippet, tmp_path):
    program = compile_snippet("arm64", PRINTER)
    faultline("--junit", tmp_path / "junit.xml", program, "test fine ... ok\n" + running)
    found = cases(tmp_path / "junit.xml")
    assert (list(found), found["fine"]) == (["fine", "crashes"], None)
    assert found["crashes"].get("type") == "unmapped-read"


def test_a_failure_that_no_test_explains_is_a_case_of_its_own(compile_snippet, tmp_path):
    program = compile_snippet("arm64", PRINTER)
    for status, names in (0, ["fine"]), (3, ["fine", program.name]):
        faultline("--junit", tmp_path / "junit.xml", program, "ok 1 fine\n", status)
        assert list(cases(tmp_path / "junit.xml")) == names
