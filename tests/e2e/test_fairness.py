"""No loop keeps another thread from its lock for ever, and the schedule still repeats."""

import pytest
from harness import faultline, on_ports, rom


@pytest.mark.parametrize("libc", ["", "-musl"])
@on_ports("armhf", "arm64")
def test_polling_under_a_lock_starves_no_thread(port, libc):
    faultline("--max-instructions", 2_000_000_000, rom(port, "polling" + libc)).assert_clean()


def test_turns_vary_but_repeat_without_a_seed(compile_snippet):
    source = """
        #include <pthread.h>
        #include <sched.h>
        #include <stdio.h>
        volatile unsigned count;
        void *spin(void *unused) { for (;;) count++; }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, spin, 0);
            for (int turn = 0; turn < 20; turn++) {
                unsigned before = count;
                sched_yield();
                printf("%u\\n", count - before);
            }
        }"""
    program = compile_snippet("arm64", source)
    first, again = (faultline(program).stdout.split() for _ in range(2))
    assert first == again and len(set(first)) > 15


def test_a_3ds_thread_that_wakes_on_a_period_finds_the_lock_free_at_last():
    faultline("--max-instructions", 500_000_000, rom("3ds", "polling")).assert_clean()
