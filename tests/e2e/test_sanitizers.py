"""Programs that are built with AddressSanitizer run with no option, LeakSanitizer included."""

import pytest
from harness import faultline, needs_plain_build

# One thread runs and one waits in a system call. Each holds the only pointer to a block.
SOURCE = r"""
    #include <pthread.h>
    #include <stdatomic.h>
    #include <stdlib.h>
    #include <unistd.h>
    atomic_int ready;
    void *hold(void *waits) {
        char *volatile block = malloc(33);
        for (ready++; block;)
            if (waits)
                pause();
        return block;
    }
    __attribute__((noinline)) void lose(void) {
        for (int i = 0; i < 100; i++) {
            char *volatile block = malloc(77);
            block = NULL;
        }
    }
    int main(int argc, char **argv) {
        pthread_t thread;
        pthread_create(&thread, NULL, hold, NULL);
        pthread_create(&thread, NULL, hold, argv);
        while (ready < 2)
            continue;
        if (argc > 1)
            lose();
    }"""


# Debian 13's cross libasan for AArch64 writes to its own code as it starts, under any emulator.
@needs_plain_build
@pytest.mark.parametrize(("port", "sanitizer"), [("armhf", "address"), ("arm64", "leak")])
def test_leak_sanitizer_finds_what_no_thread_holds(port, sanitizer, compile_snippet):
    program = compile_snippet(port, SOURCE, f"-fsanitize={sanitizer}", static=False)
    faultline(program).assert_clean()
    result = faultline(program, "leak", report=True)
    assert result.status == {"address": 1, "leak": 23}[sanitizer]
    assert "leaked in" in result.finding("abort")["message"]
    assert result.stderr.count("Direct leak") == 1 and " in lose " in result.stderr
