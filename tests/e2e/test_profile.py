"""faultline profile."""

import json
from collections import Counter

import pytest
from harness import execute, faultline, on_ports, rom

PROGRAMS = [
    *((port, "call_shapes") for port in ("armel", "armhf", "arm64", "3ds")),
    ("armel", "call_shapes-thumb"),
    ("arm64", "call_shapes-dynamic"),
]


def profile(tmp_path, *args):
    folded = tmp_path / "folded.txt"
    result = faultline("profile", "--seed", 1, "--folded", folded, *args, report=True)
    lines = (line.rpartition(" ") for line in folded.read_text().splitlines())
    stacks = {stack: int(count) for stack, _, count in lines}
    assert sum(stacks.values()) == result.report["instructions"]
    return result, stacks


def from_main(stacks):
    return {
        "main" + f";{stack}".partition(";main")[2]: count
        for stack, count in stacks.items()
        if "main" in stack.split(";")
    }


@pytest.mark.parametrize(("port", "name"), PROGRAMS)
def test_each_function_has_the_instructions_that_a_trace_shows(port, name, tmp_path):
    trace = tmp_path / "trace.jsonl"
    options = "--seed", 1, "--trace", "instructions", "--trace-format", "jsonl"
    faultline(*options, "--trace-file", trace, rom(port, name)).assert_clean()
    traced = Counter(json.loads(line)["function"] for line in trace.read_text().splitlines())
    del traced[None]
    result, _ = profile(tmp_path, rom(port, name))
    own = {row["function"]: row["own"] for row in result.report["profile"]}
    assert {function: own.get(function) for function in traced} == traced


@pytest.mark.parametrize(("port", "name"), PROGRAMS)
def test_both_engines_count_alike(port, name, tmp_path):
    _, native = profile(tmp_path, rom(port, name))
    _, portable = profile(tmp_path, "--engine", "portable", rom(port, name))
    _, in_periods = profile(tmp_path, "--html", tmp_path / "page.html", rom(port, name))
    assert native == portable == in_periods


@on_ports("armel", "armhf", "arm64", "3ds")
def test_stacks_follow_leaves_tail_calls_and_calls_that_never_return(port, tmp_path):
    _, everything = profile(tmp_path, rom(port, "call_shapes"))
    stacks = from_main(everything)
    assert stacks["main;leaf"] > 3 * 2100
    assert stacks["main;tail_caller"] < 10
    assert stacks["main;indirect_tail_caller"] < 10
    assert {
        "main;recurse;recurse;recurse;recurse",
        "main;abandoned;leaf",
        "main;abandoned;jump_out",
        "main;after_jump",
        "main;never_returns;last_words",
        "main;never_returns;exit",
    } <= stacks.keys()
    assert [stack for stack in stacks if "choose" in stack] == ["main;choose"]
    if port != "3ds":
        (handler,) = (stack for stack in stacks if stack.endswith(";handler"))
        assert handler.startswith("main;use_the_system;")
        assert any(stack.endswith("start_thread;worker;leaf") for stack in everything)


def test_a_stripped_program_has_addresses_for_names(tmp_path):
    stripped = tmp_path / "stripped"
    execute("aarch64-linux-gnu-strip", "-o", stripped, rom("arm64", "call_shapes"))
    _, stacks = profile(tmp_path, stripped)
    assert len(stacks) > 50
    assert all("0x" in name for stack in stacks for name in stack.split(";"))


def test_deep_recursion_is_folded_and_counted_once(tmp_path):
    command = "--stack-size", "200M", rom("armhf", "deep_stacks"), "main", 1_000_000
    result, stacks = profile(tmp_path, *command)
    assert max(stack.count(";") for stack in stacks) < 140
    top = result.report["profile"][0]
    assert top["function"] == "descend"
    assert top["own"] == top["with_callees"] > 5_000_000
    assert "descend" in result.stderr.splitlines()[1]


def test_a_crash_keeps_its_report_its_status_and_its_profile(port, tmp_path):
    result, stacks = profile(tmp_path, "--stack-size", "16K", rom(port, "stack_overflow"))
    assert result.status == 139
    assert "error[stack-overflow]" in result.stderr
    assert "main;compile;parse_group;parse_group" in from_main(stacks)


def test_a_library_that_takes_the_place_of_another_has_its_own_names(compile_snippet, tmp_path):
    libraries = [
        compile_snippet(
            "arm64",
            f"""volatile int sink;
                __attribute__((noipa)) static void {name}(void) {{ sink++; }}
                void entry(void) {{ {name}(); sink++; }}""",
            *("-shared", "-fPIC"),
            name=f"{name}.c",
            static=False,
        )
        for name in ("one", "two")
    ]
    source = """
        #include <dlfcn.h>
        int main(int argc, char **argv) {
            for (int i = 1; i < argc; i++) {
                void *library = dlopen(argv[i], RTLD_NOW);
                ((void (*)(void))dlsym(library, "entry"))();
                dlclose(library);
            }
        }"""
    _, stacks = profile(tmp_path, compile_snippet("arm64", source, static=False), *libraries)
    assert from_main(stacks)["main;entry;one"] == from_main(stacks)["main;entry;two"]
