"""Each of qemu-user's options and variables works or is refused by name."""

import re

import pytest
from harness import execute, faultline, rom

SHOW = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/utsname.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        struct utsname names;
        uname(&names);
        printf("%s %s %s %s\\n", argv[0], names.release, getenv("A"), getenv("B"));
        fflush(stdout);
        if (argc == 1 && !setenv("A", "own", 1))
            execl("/proc/self/exe", "again", "again", NULL);
    }"""


def test_the_variables_set_what_their_options_set(compile_snippet):
    variables = {"QEMU_CPU": "cortex-a53", "QEMU_STACK_SIZE": "65536", "QEMU_UNAME": "4.4.0"}
    variables |= {"QEMU_SET_ENV": "A=1", "QEMU_UNSET_ENV": "B", "B": "2", "QEMU_ARGV0": "first"}
    result = faultline(compile_snippet("arm64", SHOW), env=variables, report=True).assert_clean()
    assert result.stdout == "first 4.4.0 1 (null)\nagain 4.4.0 own (null)\n"
    assert (result.report["cpu"], result.report["stacks"][0]["size"]) == ("cortex-a53", 65536)


def test_an_option_overrides_its_variable():
    command = ["-cpu", "cortex-a72", rom("arm64", "hello")]
    result = faultline(*command, env={"QEMU_CPU": "cortex-a53"}, report=True)
    assert result.report["cpu"] == "cortex-a72"


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        (["-d", "strace", "-D", "log"], {}),
        ([], {"QEMU_STRACE": "1", "QEMU_LOG_FILENAME": "log"}),
        (["-strace"], {"QEMU_LOG_FILENAME": "log"}),
    ],
)
def test_system_calls_are_logged_to_a_file(options, variables, tmp_path):
    faultline(*options, rom("armhf", "hello"), env=variables, cwd=tmp_path).assert_clean()
    assert "exit_group(0)" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("words", ["-singlestep", "-one-insn-per-tb", "-B 0x10000", "-p 4096"])
def test_options_that_no_program_can_see_are_accepted(words):
    variables = {"QEMU_LOG_FILENAME": "/unused/without/a/trace"}
    faultline(*words.split(), rom("armhf", "hello"), env=variables).assert_clean()


@pytest.mark.parametrize(
    "words", ["-R 1G", "-d in_asm", "-dfilter 0..1", "-plugin x", "-p 8192", "-perfmap", "-rare"]
)
def test_the_rest_are_refused_by_name(words):
    result = faultline(*words.split(), rom("armhf", "hello"))
    assert result.status == 125 and re.search(rf"[ ']{words.split()[0]}[ ']", result.stderr)


def test_no_variable_that_qemu_lists_is_passed_over():
    listed = set(re.findall(r" (QEMU_[A-Z0-9_]+) ", execute("qemu-arm", "-h").stdout))
    take_any_text = {"LD_PREFIX", "UNSET_ENV", "ARGV0", "UNAME", "LOG_FILENAME", "STRACE"}
    take_any_text |= {"GUEST_BASE", "SINGLESTEP", "ONE_INSN_PER_TB", "TB_SIZE", "VERSION"}
    assert len(listed) > 15
    for name in listed - {f"QEMU_{name}" for name in take_any_text}:
        result = faultline(rom("armhf", "hello"), env={name: "nonsense"})
        assert result.status == 125 and name in result.stderr
