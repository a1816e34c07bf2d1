"""How far back the search for a cause reaches, and what it says where it cannot go on."""

import os
import random
import re

import pytest
from causes import crash, line_of, steps_of
from harness import ENGINE, faultline, on_ports, rom

needs_native_engine = pytest.mark.skipif(
    ENGINE == "portable", reason="its replays would pass the search's time limit"
)


def test_the_place_comes_first_after_a_long_run():
    result = faultline(rom("arm64", "causes"), "after_long_run")
    first, rest = result.stderr.split("\n", 1)
    assert "in volume_of, at causes.c:" in first and first.endswith("looking for the cause")
    assert f"stored at {line_of('muted')}" in rest


def test_the_search_passes_a_reservation_that_was_given_back(compile_snippet):
    source = """
        #include <sys/mman.h>
        int main(void) {
            static int value;
            int *volatile *table = mmap(0, 1UL << 36, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            table[1L << 32] = &value;
            if (*table[1L << 32]) return 1;
            madvise((void *)table, 1UL << 36, MADV_DONTNEED);
            return *table[1L << 32];
        }"""
    result = faultline(compile_snippet("arm64", source, "-O1"))
    assert result.status == 139
    assert "madvise" in result.stderr


READS_AND_THEN_CRASHES = """
    #include <fcntl.h>
    #include <stdio.h>
    #include <unistd.h>
    static char buffer[1 << 20];
    int *volatile early = (int *)buffer;
    int main(int argc, char **argv) {
        early = 0;
        long sum = 0;
        for (int fd = open(argv[1], argv[2][0] == 'w' ? O_RDWR : O_RDONLY), i = 0; i < 120; i++) {
            if (i % 3 == 0) lseek(fd, i * 4096, SEEK_SET);
            if (read(fd, buffer, sizeof buffer) < 0) return 1;
            for (int step = buffer[i] & 7; step; step--) sum += getpid() > 0;
        }
        if (argv[2][0] == 'c') fputs("changed", fopen(argv[1], "a")), fflush(NULL);
        return *early + sum;
    }"""


def last_step_after_reading(compile_snippet, path, mode):
    program = compile_snippet("arm64", READS_AND_THEN_CRASHES)
    finding = faultline(program, path, mode, report=True).finding("unmapped-read")
    return finding["origin"][-1]["text"]


def test_a_trail_that_leaves_the_kept_past_says_so(compile_snippet):
    last_step = last_step_after_reading(compile_snippet, "/dev/zero", "writable")
    assert last_step == "the trail leaves the part of the run that was kept"


@pytest.mark.parametrize("mode", ["read", "change"])
def test_a_trail_passes_any_amount_of_input_from_an_unchanged_file(compile_snippet, tmp_path, mode):
    path = tmp_path / "input"
    path.write_bytes(random.Random(1).randbytes(4 << 20))
    os.utime(path, (1e9, 1e9))
    last_step = last_step_after_reading(compile_snippet, path, mode)
    assert ("main" in last_step) == (mode == "read"), last_step


def test_going_back_leaves_a_shared_file_alone(tmp_path):
    (tmp_path / "count").write_text("0")
    assert "fopen" in crash("armhf", "with_shared_file", cwd=tmp_path)["steps"]
    assert (tmp_path / "count").read_text() == "1"


@needs_native_engine
def test_a_block_from_the_start_of_a_busy_heap_is_named(compile_snippet):
    source = """#include <stdlib.h>
        #include <string.h>
        char **kept, *slots[64];
        int main(int argc, char **argv) {
            *(kept = malloc(sizeof *kept)) = "";
            for (unsigned i = 0; i < 600000; i++) {
                free(slots[i % 64]);
                slots[i % 64] = malloc(100 + i % 3001);
            }
            if (argc == 1) free(kept);
            memset(malloc(sizeof *kept), 1, sizeof *kept);
            return **kept;
        }"""
    program = compile_snippet("arm64", source, "-O0")
    assert re.search(r"freed by .*:10,.*\n.*allocated by .*snippet.c:5, \d{9}", steps_of(program))
    faultline(program, "good").assert_clean()


CHANGES_MIDWAY = r"""
    #define _GNU_SOURCE
    #include <fcntl.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <unistd.h>
    typedef struct { int before, spare; char *text; int after; } Record;
    typedef struct __attribute__((packed)) { char skipped[5]; long long value; } Askew;
    static void work(volatile Record *record) {
        for (int i = 0; i < 3000000; i++) {
            record->before++, record->after++;
            if (i % 100000 == 0) memset(malloc(100000), 1, 100000);
        }
    }
    static Record *map(void) { return mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
    int main(int argc, char **argv) {
        const char way = argv[1][0];
        Record *record = way == 'm' || way == 'p' ? map() : malloc(sizeof *record);
        record->text = "";
        work(record);
        if (way == 's') record->text = 0; // store
        if (way == 'u') ((Askew *)record)->value = 0x1111111111111111; // unaligned
        if (way == 'r') read(open("/dev/zero", O_RDONLY), &record->text, sizeof(char *)); // read
        if (way == 'm') record->text = 0; // moved
        if (way == 'm') record = mremap(record, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, map());
        if (way == 'p') record->text = 0; // protected
        if (way == 'p') mprotect(record, 4096, PROT_READ);
        work(way == 'p' ? map() : record);
        return *record->text;
    }"""


@needs_native_engine
@on_ports("armhf", "arm64")
@pytest.mark.parametrize("way", ["store", "unaligned", "read", "moved", "protected"])
def test_one_write_is_found_amid_a_long_run_that_writes_its_neighbours(port, way, compile_snippet):
    program = compile_snippet(port, CHANGES_MIDWAY, "-O0", "-w")
    line = CHANGES_MIDWAY.partition(f"// {way}")[0].count("\n") + 1
    assert re.search(rf"(stored|changed|wrote).* snippet.c:{line}\b", steps_of(program, way))
    faultline(program, "good").assert_clean()


@needs_native_engine
def test_a_byte_is_followed_past_a_neighbour_that_is_always_written(compile_snippet):
    source = """struct { volatile char busy, step; } __attribute__((aligned(4))) bytes;
        int main(int argc, char **argv) {
            bytes.step = argc - 1;
            for (int i = 0; i < 10000000; i++) bytes.busy++;
            return argc > 1 ? 0 : *(int *)(long)bytes.step;
        }"""
    program = compile_snippet("arm64", source, "-O0")
    assert re.search(r"main stored at snippet.c:3, \d{8,} instructions", steps_of(program))
    faultline(program, "good").assert_clean()


def test_asking_for_a_blocks_size_does_not_free_it(compile_snippet):
    source = """#include <malloc.h>
        int main(int argc, char **argv) {
            char *volatile *names = calloc(2, sizeof *names);
            names[1] = argc > 1 ? "name" : (char *)8;
            if (malloc_usable_size((void *)names) < 8) return 1;
            return *names[1] == 0;
        }"""
    program = compile_snippet("arm64", source, "-O0")
    steps = steps_of(program)
    assert "snippet.c:4" in steps and "freed" not in steps, steps
    faultline(program, "good").assert_clean()


REPLACES_ITS_CODE = """#include <setjmp.h>
    #include <signal.h>
    #include <stdint.h>
    #include <sys/mman.h>
    static sigjmp_buf back;
    static uint32_t *const code = (uint32_t *)0x20000000;
    static volatile long numbers[3];
    static void on_fault(int number) { siglongjmp(back, number); }
    static long call_new(int number) {
        mmap(code, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        code[0] = 0xd2800000 | number << 5, code[1] = 0xd65f03c0; /* mov x0, #number; ret */
        __builtin___clear_cache(code, code + 2);
        mprotect(code, 4096, PROT_READ | PROT_EXEC);
        return ((long (*)(void))code)();
    }
    int main(int argc, char **argv) {
        numbers[0] = call_new(24); // first
        munmap(code, 4096);
        signal(SIGSEGV, on_fault);
        if (!sigsetjmp(back, 1)) ((void (*)(void))code)();
        signal(SIGSEGV, SIG_DFL);
        numbers[1] = call_new(40);
        numbers[2] = call_new(24);
        return argc > 1 ? 0 : *(int *)numbers[0];
    }"""


def test_a_trail_passes_code_that_was_unmapped_called_and_replaced(compile_snippet):
    program = compile_snippet("arm64", REPLACES_ITS_CODE, "-O0")
    line = REPLACES_ITS_CODE.partition("// first")[0].count("\n") + 1
    steps = steps_of(program)
    assert f"main stored at snippet.c:{line}," in steps and "returned 24" in steps, steps
    assert faultline(program, "good").status == 0
