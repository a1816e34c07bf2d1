"""The default schedule is fair, repeats, and does not hide bugs."""

import pytest
from harness import faultline, on_ports, rom


@pytest.mark.parametrize("libc", ["", "-musl"])
@on_ports("armhf", "arm64")
def test_polling_under_a_lock_starves_no_thread(port, libc):
    faultline("--max-instructions", 2_000_000_000, rom(port, "polling" + libc)).assert_clean()


def test_time_slices_vary_but_repeat_without_a_seed(compile_snippet):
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


@pytest.mark.parametrize(("case", "status"), [("wakeup", 124), ("locks", 124), ("update", 1)])
def test_a_bug_that_shows_readily_on_several_cores_shows_in_a_plain_run(port, case, status):
    rounds = 2000 if case == "wakeup" else 20000
    assert faultline(rom(port, "interleavings"), case, rounds).status == status
    faultline(rom(port, "interleavings-fixed"), case, rounds).assert_clean()


def test_3ds_cores_overlap_but_equal_threads_on_one_core_do_not():
    program = ("--model", "new", rom("3ds", "interleavings"))
    assert faultline(*program, 2, 0, 20000).status == 1
    for seed in range(3):
        faultline("--seed", seed, *program, 0, 0, 2_000_000).assert_clean()


def test_each_seed_has_an_order_of_its_own():
    def order(seed):
        return faultline("--seed", seed, rom("arm64", "interleavings"), "order").stdout

    orders = [order(seed) for seed in range(12)]
    assert order(0) == orders[0] and len(set(orders)) > 4


def test_a_thread_that_spins_does_not_waste_long_time_slices(port):
    limit = ("--max-instructions", 500_000_000)
    faultline(*limit, rom(port, "interleavings"), "tickets", 20000).assert_clean()


def test_calls_served_within_a_run_leave_the_schedule_as_it_is(port, compile_snippet):
    """Only the native engine serves them so. A sleeper wakes at counts that they must not move."""
    source = r"""
        #include <fenv.h>
        #include <pthread.h>
        #include <stdio.h>
        #include <time.h>
        #include <unistd.h>
        volatile unsigned rounds, seen;
        void *sleeper(void *unused) {
            for (;; seen = seen * 31 + rounds)
                usleep(20);
        }
        int main(void) {
            int ends[2];
            pthread_t thread;
            struct timespec now;
            double sum = 0;
            if (pipe(ends) || pthread_create(&thread, NULL, sleeper, NULL)) return 1;
            for (; rounds < 3000; rounds++) {
                clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
                if (write(ends[1], &now, sizeof now) < 0 || read(ends[0], &now, sizeof now) < 0)
                    return 1;
                sum += now.tv_nsec + lseek(ends[0], 0, SEEK_CUR);
            }
            printf("%d %u %.0f\n", fetestexcept(FE_ALL_EXCEPT), seen, sum);
        }"""
    program = compile_snippet(port, source, "-pthread", "-lm")
    usual = faultline("--seed", 1, program).stdout
    assert usual == faultline("--seed", 1, "--engine", "portable", program).stdout
    assert usual.split()[1] != "0"


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_tracing_system_calls_does_not_change_the_schedule(port, seed):
    """Untraced, a wake-up is served without ending the engine's run."""
    counts = {
        faultline("--seed", seed, *trace, rom(port, "race_free"), report=True).report[
            "instructions"
        ]
        for trace in ([], ["--trace", "syscalls"])
    }
    assert len(counts) == 1
