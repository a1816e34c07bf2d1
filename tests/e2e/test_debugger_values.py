"""The debugger prints a library's own kinds of value as what they hold."""

import re

import pytest
from harness import cross_root, faultline, rom


@pytest.mark.parametrize(
    "port, variant", [("armel", ""), ("arm64", ""), ("armhf", "-musl"), ("armhf", "-dynamic")]
)
def test_the_debugger_prints_errno(port, variant):
    program = rom(port, "causes" + variant)
    options = ["--sysroot", cross_root(port)]
    result = faultline("debug", *options, program, "missing_file", stdin="run\nprint errno\n")
    assert "errno = 2\n" in result.stderr


def test_the_debugger_prints_what_containers_hold(compile_snippet):
    source = """
        #include <list>
        #include <map>
        #include <memory>
        #include <string>
        #include <unordered_map>
        int main() {
            std::map<std::string, int> ages{{"c", 3}, {"a", 1}, {"d", 4}, {"b", 2}};
            std::unordered_map<int, double> half{{5, 2.5}};
            std::list<long long> queue{7, 8};
            auto one = std::make_unique<int>(1);
            auto two = std::make_shared<int>(2);
            __builtin_trap();
        }"""
    program = compile_snippet("armhf", source, "-O0", name="snippet.cpp", static=False)
    commands = "run\nprint ages\nprint half\nprint queue\nprint one\nprint two\n"
    said = faultline("debug", "--sysroot", cross_root("armhf"), program, stdin=commands).stderr
    assert 'ages = {["a"] = 1, ["b"] = 2, ["c"] = 3, ["d"] = 4}' in said
    assert "half = {[5] = 2.5}" in said and "queue = {7, 8}" in said
    assert re.search(r"one = 0x\w+ -> 1\ntwo = 0x\w+ -> 2\n", said)
