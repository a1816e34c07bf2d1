"""Where a Linux program, its libraries, its heap and its stack lie, and how far the stack goes."""

import pytest
from harness import FAULTLINE, cross_root, execute, faultline, on_ports

PLACES = """
    #include <stdint.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/mman.h>
    #include <unistd.h>
    extern char __ehdr_start[], end[];
    int main(int argc, char **argv) {
        char *heap = sbrk(0);
        char *places[] = {__ehdr_start, end, heap, (char *)stdout, malloc(1 << 20), (char *)&argc};
        for (int i = 0; i < 6; i++)
            printf("%lu\\n", (unsigned long)places[i]);
        if (argc > 1)
            return *(volatile char *)((uintptr_t)places[atoi(argv[1])] & UINT32_MAX);
    }"""
# What Linux gives with randomisation off: the program's base, and the top of the mappings.
LINUX = {"armhf": (0x400000, 0xB7000000), "arm64": (0xAAAAAAAA0000, 0xFFFFF8000000)}


@on_ports("armhf", "arm64")
def test_a_pie_and_its_libraries_lie_where_linux_puts_them(port, compile_snippet):
    program = compile_snippet(port, PLACES, "-w", "-fPIE", "-pie", static=False)
    output = faultline("-L", cross_root(port), program).stdout
    start, end, heap, library, mapping, stack = map(int, output.split())
    base, ceiling = LINUX[port]
    assert start == base and end <= heap < end + 4096
    assert ceiling - (8 << 20) < mapping < library < ceiling < stack


@pytest.mark.parametrize("linking", ["-pie", "-static-pie"])
def test_every_pointer_of_a_pie_faults_once_it_is_cut_to_32_bits(linking, compile_snippet):
    program = compile_snippet("arm64", PLACES, "-w", "-fPIE", linking, static=False)
    assert faultline(program).status == 0
    assert [faultline(program, place).status for place in range(6)] == [139] * 6


DEEP = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/resource.h>
    __attribute__((noipa)) int descend(int megabytes) {
        volatile char frame[1 << 20];
        frame[0] = 1;
        return megabytes ? descend(megabytes - 1) + frame[0] : 0;
    }
    int main(int argc, char **argv) {
        struct rlimit limit;
        getrlimit(RLIMIT_STACK, &limit);
        printf("%d %d", descend(atoi(argv[1])), limit.rlim_cur == RLIM_INFINITY);
    }"""


def under_ulimit(size, *command):
    return execute("sh", "-c", f'ulimit -s {size} && exec "$@"', "sh", FAULTLINE, *command)


@on_ports("armhf", "arm64")
def test_an_unlimited_stack_is_deep_and_endless_recursion_is_still_explained(port, compile_snippet):
    program = compile_snippet(port, DEEP)
    assert under_ulimit("unlimited", program, 900).stdout == "900 1"
    endless = under_ulimit("unlimited", program, -1)
    assert endless.status == 139 and "error[stack-overflow]" in endless.stderr


def test_a_limit_of_over_a_gigabyte_is_given_whole(compile_snippet):
    program = compile_snippet("arm64", DEEP)
    assert under_ulimit(6 << 20, program, 6000).stdout == "6000 0"
    assert under_ulimit(6 << 20, program, 6200).status == 139
