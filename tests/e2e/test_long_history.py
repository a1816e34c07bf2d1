"""The debugger over many checkpoints: where it lands, and what it keeps."""

import os
import re
import subprocess

import pytest
from harness import FAULTLINE, faultline, needs_plain_build, on_ports

SHORTEST_INTERVAL = 1 << 23


@on_ports("arm64")
def test_a_call_is_found_just_before_a_checkpoint_that_the_search_adds(port, compile_snippet):
    """Its many pages make the second interval long, and a search divides that."""
    source = r"""
        #include <stdlib.h>
        volatile char pages[2048][4096];
        volatile int turn, sink;
        __attribute__((noipa)) void work(int turns) {
            for (int i = 0; i < turns; i++)
                sink++;
            if (turns > 10)
                *(volatile int *)0 = 1;
        }
        int main(int argc, char **argv) {
            for (int i = 0; i < 2048; i++)
                pages[i][0] = 1;
            for (int last = atoi(argv[1]);; turn++)
                work(turn == last ? 20000000 : 10);
        }"""
    program = compile_snippet(port, source)
    commands = f"goto {2 * SHORTEST_INTERVAL - 8000}\nprint turn\n"
    last = re.search(r"turn = (\d+)", faultline("debug", program, -1, stdin=commands).stderr)[1]
    said = faultline("debug", program, last, stdin="run\nreverse-finish\nprint turn\n").stderr
    assert f"\nturn = {last}\n" in said


@on_ports("arm64")
def test_a_busy_call_is_found_from_the_present_of_a_live_run(port, compile_snippet):
    source = r"""
        volatile int calls;
        __attribute__((noipa)) void here(void) {}
        __attribute__((noipa)) void tree(int depth, int is_marked) {
            calls++;
            for (int i = 0; depth && i < 4; i++)
                tree(depth - 1, is_marked && depth == 13 && i == 1);
            if (is_marked && depth == 12)
                here();
        }
        int main(void) { tree(13, 1); }"""
    commands = "break here\nrun\ndelete\nup\nreverse-finish\nprint calls\n"
    said = faultline("debug", compile_snippet(port, source, "-O0"), stdin=commands).stderr
    assert f"\ncalls = {1 + (4**13 - 1) // 3}\n" in said


@pytest.mark.parametrize("flags", ["0", "SA_ONSTACK"])
def test_going_back_out_of_a_signal_handler(port, flags, compile_snippet):
    source = f"""
        #include <signal.h>
        volatile int turn, sink;
        char room[65536];
        void spin(int turns) {{ while (turns--) sink++; }}
        void here(void) {{}}
        void handle(int number) {{ spin(100000); here(); }}
        int main(void) {{
            sigaltstack(&(stack_t){{.ss_sp = room, .ss_size = sizeof room}}, 0);
            sigaction(SIGUSR1, &(struct sigaction){{.sa_handler = handle, .sa_flags = {flags}}}, 0);
            for (;; turn++)
                raise(SIGUSR1);
        }}"""
    commands = "break here if turn == 3\nrun\ndelete\nup\nreverse-finish\nprint sink\nbt\n"
    said = faultline("debug", compile_snippet(port, source, "-O0"), stdin=commands).stderr
    calls = said.split("\nsink = 300000\n")[1]
    assert "main ()" in calls and "handle" not in calls


@on_ports("arm64")
def test_a_search_does_not_end_a_wait_for_any_child(port, compile_snippet):
    source = r"""
        #include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        volatile struct { int busy, never; } page;
        int status, ends[2];
        void *await(void *unused) { waitpid(-1, &status, __WALL); return unused; }
        int main(void) {
            pthread_t thread;
            pipe(ends);
            if (fork() == 0)
                _exit(7 + close(ends[1]) + read(ends[0], &status, 1));
            pthread_create(&thread, 0, await, 0);
            while (page.busy < 20000000)
                page.busy++;
            close(ends[1]);
            pthread_join(thread, 0);
            return WEXITSTATUS(status);
        }"""
    commands = "goto 60000000\n" + "last-write page.never\n" * 3 + "continue\n"
    assert faultline("debug", compile_snippet(port, source), stdin=commands).status == 7


HOARDERS = {
    "unmapped": """
        for (; turn < 40; turn++) {
            volatile char *block = malloc(32 << 20);
            for (int i = 0; i < 32 << 20; i += 4096)
                block[i] = 1;
            spin(2000000);
            free((void *)block);
        }""",
    "deep": """
        nest(480000);
        for (; turn < 40; turn++)
            spin(5000000);""",
}


@needs_plain_build
@on_ports("arm64")
@pytest.mark.parametrize("kind", HOARDERS)
def test_checkpoints_stay_within_their_memory(port, kind, compile_snippet, tmp_path):
    source = f"""
        #include <stdlib.h>
        volatile int turn, sink;
        __attribute__((noipa)) void spin(int turns) {{ while (turns--) sink++; }}
        __attribute__((noipa)) void nest(int depth) {{ if (depth) nest(depth - 1); sink++; }}
        int main(void) {{ {HOARDERS[kind]} return *(volatile int *)0; }}"""
    script = tmp_path / "commands"
    script.write_text("run\nlast-write turn\nprint turn\n")
    words = [FAULTLINE, "debug", compile_snippet(port, source)]
    with (
        script.open() as stdin,
        subprocess.Popen(words, stdin=stdin, stderr=subprocess.PIPE, text=True) as process,
    ):
        assert "\nturn = 39\n" in process.stderr.read()
        assert os.wait4(process.pid, 0)[2].ru_maxrss < 950 << 10


# Each loop, and the MiB that its process may take.
ENDLESS_RECORDS = {
    "protections": (
        "for (int i = 0; i < 1000000; i++) mprotect(pages[i / 2 % 64], 4096, i % 2 ? 3 : 1);",
        128,
    ),
    "failures": (
        """for (int i = 0; i < 4000; i++) pages[0][i] = i % 100 ? 'x' : '/';
           for (int i = 0; i < 100000; i++) open(pages[0], O_RDONLY);""",
        128,
    ),
    "input and a heap": (
        """volatile char *heap = malloc(120 << 20);
           for (int turn = 0, fd = open("/dev/zero", O_RDWR); turn < 12; turn++) {
               for (int i = 0; i < 120 << 20; i += 4096) heap[i]++;
               for (int i = 0; i < 100; i++) read(fd, pages, sizeof pages);
           }""",
        120 + 480,
    ),
}


@needs_plain_build
@on_ports("arm64")
@pytest.mark.parametrize("kind", ENDLESS_RECORDS)
def test_an_ordinary_run_keeps_its_past_in_bounded_memory(port, kind, compile_snippet):
    loop, mebibytes = ENDLESS_RECORDS[kind]
    source = f"""
        #include <fcntl.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        #include <unistd.h>
        char pages[64][4096] __attribute__((aligned(4096)));
        int main(void) {{ {loop} }}"""
    with subprocess.Popen([FAULTLINE, compile_snippet(port, source, "-w")]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and usage.ru_maxrss < mebibytes << 10


@on_ports("arm64")
def test_a_checkpoint_does_not_split_the_heap_that_a_program_sees(port, compile_snippet):
    source = """
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
            for (volatile int i = 0; i < 60000000; i++)
                if (i % 1000000 == 0) sbrk(4096);
            FILE *maps = fopen("/proc/self/maps", "r");
            for (int c; (c = getc(maps)) != EOF;) putchar(c);
        }"""
    assert faultline(compile_snippet(port, source)).stdout.count("[heap]") == 1
