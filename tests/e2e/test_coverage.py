"""--coverage: exact counts of lines, functions and branches, beside gcov's."""

import json
import re
from collections import defaultdict

import pytest
from harness import TRIPLETS, execute, faultline, on_ports, qemu, rom

COUNTED = """\
#include <stdlib.h>
static int never(int n)
{
    return n + 1;
}
static int collatz(int n)
{
    int steps = 0;
    while (n != 1) {
        if (n % 2)
            n = 3 * n + 1;
        else
            n /= 2;
        steps++;
    }
    return steps;
}
int main(int argc, char **argv)
{
    int total = 0;
    for (int i = 1; i <= 30; i++) total += collatz(i);
    switch (total % 4) {
    case 0:
        total = never(total);
        break;
    default:
        total++;
    }
    if (argc > 1 && atoi(argv[1]))
        *(volatile int *)8 = total;
    return total == 0;
}
"""

FAMILY = """\
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
static void *work(void *rounds)
{
    for (volatile long i = 0; i < (long)rounds; i++)
        ;
    return 0;
}
int main(int argc, char **argv)
{
    if (argc > 1)
        return work((void *)1) != 0;
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], 0, work, (void *)200000);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], 0);
    if (!fork())
        _exit(work((void *)10) != 0);
    if (!fork())
        execl(argv[0], argv[0], "again", (char *)0);
    while (wait(0) > 0)
        ;
    execl("/nowhere", "nowhere", (char *)0);
    execl(argv[0], argv[0], "again", (char *)0);
}
"""


def read_lcov(path):
    """Each source file's counts: of lines, of functions, and of each line's branches."""
    files = {}
    for record in path.read_text().split("end_of_record\n")[:-1]:
        branches = defaultdict(list)
        for line, count in re.findall(r"^BRDA:(\d+),\d+,\d+,(.+)$", record, re.M):
            branches[int(line)].append(None if count == "-" else int(count))
        name = re.search(r"^SF:.*/(.*)$", record, re.M)[1]
        assert name not in files
        files[name] = {
            "lines": {int(n): int(c) for n, c in re.findall(r"^DA:(\d+),(\d+)$", record, re.M)},
            "functions": {n: int(c) for c, n in re.findall(r"^FNDA:(\d+),(.+)$", record, re.M)},
            "branches": branches,
        }
    return files


def covered(tmp_path, *arguments, command="run", status=0):
    path = tmp_path / "coverage.info"
    result = faultline(command, "--coverage", path, *arguments)
    assert result.status == status, result.stderr
    return read_lcov(path)


def line_of(source, text):
    return next(n for n, line in enumerate(source.splitlines(), 1) if text in line)


@pytest.mark.parametrize("engine", [[], ["--engine", "portable"]], ids=["default", "portable"])
def test_unoptimised_counts_are_gcovs(port, engine, compile_snippet, tmp_path):
    assert qemu(port, compile_snippet(port, COUNTED, "-O0", "--coverage")).status == 0
    gcov = execute(f"{TRIPLETS[port]}-gcov", "-b", "-j", "-t", "snippet.gcda", cwd=tmp_path)
    expected = json.loads(gcov.stdout)["files"][0]

    files = covered(tmp_path, *engine, compile_snippet(port, COUNTED, "-O0"))
    assert list(files) == ["snippet.c"]
    ours = files["snippet.c"]
    assert ours["functions"] == {f["name"]: f["execution_count"] for f in expected["functions"]}
    for line in expected["lines"]:
        number, text = line["line_number"], COUNTED.splitlines()[line["line_number"] - 1]
        if "case" not in text and "default" not in text:  # A label has no code.
            assert ours["lines"][number] == line["count"], text
        counts = sorted(branch["count"] for branch in line["branches"])
        assert sorted(count or 0 for count in ours["branches"][number]) == counts, text


def test_optimised_code_keeps_inlined_functions_and_unreached_lines(
    port, compile_snippet, tmp_path
):
    ours = covered(tmp_path, compile_snippet(port, COUNTED))["snippet.c"]
    assert ours["functions"]["main"] == 1
    assert ours["functions"]["collatz"] > 0
    assert ours["lines"][line_of(COUNTED, "switch")] == 1
    assert ours["lines"][line_of(COUNTED, "(volatile int *)8")] == 0


@pytest.mark.parametrize("state", ["-marm", "-mthumb"])
def test_a_line_whose_condition_always_fails_is_not_covered(state, compile_snippet, tmp_path):
    source = """volatile int flag;
        int main(int argc, char **argv) {
            for (int i = 0; i < 5; i++)
                if (flag == argc - 2)
                    flag = argc;
        }"""
    program = compile_snippet("armhf", source, state)
    assert "streq" in execute(f"{TRIPLETS['armhf']}-objdump", "--disassemble=main", program).stdout
    assert covered(tmp_path, program)["snippet.c"]["lines"][5] == 0
    assert covered(tmp_path, program, "two")["snippet.c"]["lines"][5] == 1


def test_a_crash_is_covered_up_to_the_fault(port, compile_snippet, tmp_path):
    program = compile_snippet(port, COUNTED, "-O0")
    lines = covered(tmp_path, program, "1", status=139)["snippet.c"]["lines"]
    assert lines[line_of(COUNTED, "(volatile int *)8")] == 1
    assert lines[line_of(COUNTED, "return total == 0")] == 0


def test_threads_children_and_later_programs_are_added_up(port, compile_snippet, tmp_path):
    ours = covered(tmp_path, compile_snippet(port, FAMILY, "-O0", "-pthread"))["snippet.c"]
    assert ours["functions"] == {"work": 6, "main": 3}
    assert sorted(ours["branches"][line_of(FAMILY, "volatile long")]) == [6, 600012]
    assert ours["lines"][line_of(FAMILY, "pthread_create")] == 3
    assert ours["lines"][line_of(FAMILY, "/nowhere")] == 1


@on_ports("arm64")
def test_a_name_with_a_comma_is_added_up_over_processes(port, compile_snippet, tmp_path):
    source = """#include <sys/wait.h>
        #include <unistd.h>
        template <class A, class B> static int subtract(A a, B b) { return a - b; }
        int main() { if (fork()) wait(0); return subtract(1, 1U); }"""
    program = compile_snippet(port, source, "-O0", name="snippet.cpp")
    functions = covered(tmp_path, program)["snippet.cpp"]["functions"]
    assert functions == {"subtract<int_ unsigned int>": 2, "main": 1}


@on_ports("armhf")
def test_a_replay_and_a_walk_back_in_time_count_as_the_run_did(port, compile_snippet, tmp_path):
    program, recording = compile_snippet(port, COUNTED, "-O0"), tmp_path / "run.rec"
    plain = covered(tmp_path, "--record", recording, program)
    assert covered(tmp_path, recording, command="replay") == plain
    commands = (
        "break collatz\n" + "continue\n" * 9 + "reverse-continue\n" * 4 + "delete\ncontinue\n"
    )
    result = faultline("debug", "--coverage", tmp_path / "debug.info", program, stdin=commands)
    assert result.status == 0, result.stderr
    assert read_lcov(tmp_path / "debug.info") == plain


def test_genhtml_accepts_a_3ds_program_without_the_c_library(tmp_path):
    files = covered(tmp_path, "--frames", "3", rom("3ds", "hello"))
    assert files["hello.c"]["functions"]["main"] == 1
    assert "vfprintf.c" not in files
    page = execute("genhtml", "--branch-coverage", "-o", tmp_path, tmp_path / "coverage.info")
    assert page.status == 0, page.stderr
    assert "hello.c" in "".join(path.name for path in tmp_path.rglob("*.html"))


def test_a_program_built_elsewhere_is_still_covered(compile_snippet, tmp_path):
    program = compile_snippet("arm64", COUNTED, f"-ffile-prefix-map={tmp_path}=/built/elsewhere")
    assert covered(tmp_path, program)["snippet.c"]["functions"]["main"] == 1


def test_a_program_without_lines_gets_a_warning(compile_snippet, tmp_path):
    program = compile_snippet("arm64", COUNTED, "-s")
    result = faultline("--coverage", tmp_path / "coverage.info", program)
    assert "no line information" in result.stderr
