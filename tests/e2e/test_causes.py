"""Why a program crashed: the steps from the fault back to its cause."""

import os
import random
import re
from pathlib import Path

import pytest
from harness import ENGINE, cross_root, faultline, functions, on_ports, rom

SOURCE = Path(__file__).parents[2] / "roms/crashes/causes.c"
everywhere = on_ports("armel", "armhf", "arm64", "3ds")


def line_of(mark):
    """The place of the line that ends with this comment."""
    lines = SOURCE.read_text().splitlines()
    (number,) = [i + 1 for i, line in enumerate(lines) if line.endswith(f"/* {mark} */")]
    return f"causes.c:{number}"


def crash(port, bug, *options, variant="", **keywords):
    """The finding that ended the run, with its steps joined as `steps`."""
    result = faultline(*options, rom(port, "causes" + variant), bug, report=True, **keywords)
    finding = result.report["findings"][-1]
    return finding | {"steps": "\n".join(step["text"] for step in finding.get("origin", []))}


# A bug, what its message says, and the lines and words that its steps must have.
CAUSES = [
    ("out_of_memory", "malloc returned null", ["hoarded"], "were still held"),
    ("overrun_global", r"fill overran `(first|second)` \(24 bytes\)", ["overrun"], "past the end"),
    ("overrun_block", "overran a heap block .* track->volume", ["overrun", "sized"], "the loop"),
    ("overrun_records", "2000 bytes, .* the allocator's own records", ["overrun", "small"], ""),
    ("overrun_member", "strcpy .* overran `playing->title`", ["titled"], "extended version"),
    ("overrun_return", "overran `few` .* return address", ["overrun"], "few is declared"),
    ("use_after_free", "track->volume, .* had been freed", ["freed", "made"], ""),
    ("double_free", "^double free", ["again", "freed", "made"], ""),
    ("bad_free", "a pointer 16 bytes into a heap block", ["skipped"], ""),
    ("never_written", "track->play, which was never written", ["blank"], ""),
    ("never_set", "queued was never set", ["declared"], "since the program started"),
    ("cleared_by_thread", "thread 2 cleared playing", ["cleared"], "thread 2 was then in"),
    ("cut_pointer", "lost its upper half in handle_of", ["cut"], "was cut to"),
    ("misfit_format", "does not fit `%s` .* 42", ["printed"], "argument 3"),
    ("huge_index", "before the start of `levels`", ["chosen"], ""),
    ("failed_assertion", "an assertion failed", ["asked"], 'getenv("NO_SUCH_VARIABLE")'),
    ("distant_assertion", "an assertion failed", ["rejected", "mistitled"], "of the value 10"),
    ("abort_after_free", "^abort .*, after .* had been freed", ["freed"], "enqueue chose that"),
    ("nested_loops", "fill_rows overran a heap block", ["rows"], "is tested in fill_rows"),
    ("forwarded_format", "argument of note does not fit `%s` .* 42", ["noted"], "argument 2"),
    ("data_as_code", "data at .* is being run as code", ["handled"], "the address of"),
]


@everywhere
@pytest.mark.parametrize("variant", ["", "-plain"])
@pytest.mark.parametrize("bug, message, marks, words", CAUSES, ids=[row[0] for row in CAUSES])
def test_the_cause_is_named(port, variant, bug, message, marks, words):
    finding = crash(port, bug, variant=variant)
    assert re.search(message, finding["message"]), finding["steps"]
    for text in [*map(line_of, marks), words]:
        assert text in finding["steps"]
    faultline(rom(port, "causes" + variant), bug, "good").assert_clean()


def test_a_failed_call_is_named_with_its_path_and_error(port):
    finding = crash(port, "missing_file")
    assert finding["kind"] == "unmapped-read" and "help" not in finding
    assert finding["message"] == "a null FILE was passed to fgetc in missing_file"
    steps = finding["origin"]
    assert "song->file" in finding["steps"]
    assert steps[-2]["text"] == (
        f'it came from fopen("songs/missing.ogg", "rb") in open_song at {line_of("opened")}, '
        "which failed: No such file or directory"
    )
    assert functions(steps[-2]["backtrace"])[:2] == ["open_song", "missing_file"]
    assert steps[0]["instructions"] > steps[-2]["instructions"] and steps[0]["thread"] == 1
    faultline(rom(port, "causes"), "missing_file", "good").assert_clean()


def test_a_call_that_failed_because_of_an_earlier_one_leads_to_that(port):
    finding = crash(port, "failed_argument")
    assert finding["message"].startswith("mmap returned -1")
    assert re.search(r'argument 5 of mmap was -1.*open\("songs/index"', finding["steps"], re.DOTALL)
    faultline(rom(port, "causes"), "failed_argument", "good").assert_clean()


def steps_of(program, *arguments, kind=None):
    result = faultline(program, *arguments, report=True)
    finding = result.finding(kind) if kind else result.report["findings"][-1]
    return finding["message"] + "".join("\n" + step["text"] for step in finding["origin"])


def test_a_copy_is_blamed_for_leaving_its_source_and_not_its_destination(compile_snippet):
    source = """
        #include <stdlib.h>
        #include <string.h>
        int main(void) {
            char *from = calloc(1, 40), *to = malloc(2000);
            volatile long distance = 1L << 30;
            return *(char *)memmove(to, from + distance, distance >> 24);
        }"""
    assert "past the end of a heap block of 40 bytes" in steps_of(
        compile_snippet("arm64", source, "-fno-builtin"), kind="unmapped-read"
    )


def test_cpp_crashes_are_followed_through_the_library(compile_snippet):
    source = """
        #include <cstdio>
        #include <cstdlib>
        #include <memory>
        #include <vector>
        int main(int, char **argv) {
            auto first = std::make_unique<int>(1);
            auto second = std::move(first);
            if (*argv[1] == 'm') return *first;
            if (*argv[1] == 'i') return std::vector<int>(3).at(atoi(argv[2]));
            if (!fopen("prices.txt", "r")) throw 1;
        }"""
    program = compile_snippet("arm64", source, "-O0", name="snippet.cpp")
    moved = steps_of(program, "moved", kind="unmapped-read")
    assert re.search(r"read from first .*\nwhich std::unique_ptr.* stored at snippet.cpp:8", moved)
    index = steps_of(program, "index", "12", kind="abort")
    assert "of the value 12" in index and 'atoi("12")' in index
    assert 'fopen("prices.txt", "r")' in steps_of(program, "throw", kind="abort")


def test_cpp_objects_that_are_gone_or_not_yet_built_are_named(compile_snippet):
    source = """
        #include <vector>
        struct Shape { Shape(bool early) { if (early) show(); }
                       void show() { sides(); } virtual int sides() = 0; };
        struct Dot : Shape { using Shape::Shape; int sides() override { return 0; } };
        int main(int, char **argv) {
            std::vector<Shape *> shapes{new Dot(*argv[1] == 'e')};
            Shape *&first = shapes[0];
            for (int i = 0; *argv[1] == 'g' && i < 9; i++) shapes.push_back(new Dot(false));
            return first->sides();
        }"""
    program = compile_snippet("armhf", source, "-O0", "-u__cxa_pure_virtual", name="snippet.cpp")
    assert "vtable pointer was last set by Shape::Shape" in steps_of(program, "early", kind="abort")
    grown = steps_of(program, "grown")
    assert "had been freed" in grown and "in main at snippet.cpp:9" in grown
    faultline(program, "fine").assert_clean()
    # Unless something else needs it, a static program has a null for a pure virtual function.
    program = compile_snippet("armhf", source, "-O0", name="snippet.cpp")
    assert re.search(r"Shape::Shape\(bool\).* at snippet.cpp:3", steps_of(program, "early"))


MISTAKES = """#include <assert.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    #define APART __attribute__((noipa))
    struct Item { long key; int *count; union { short small; int *large; } as; } *kept;
    int one = 1, *counts[3] = {&one}, used = 1, good;
    void leave(int number) { _exit(3); }
    void decline(int number) { signal(number, SIG_DFL); }
    APART int *find(struct Item *item, long key) {
        if (item->key != key) return 0;
        return &one;
    }
    APART int read_it(int *count) { return *count - 1; }
    APART void forget(void) { free(kept); }
    int main(int argc, char **argv) {
        good = argc > 2;
        char *volatile junk = memset(malloc(sizeof *kept), 'z', sizeof *kept), bug = *argv[1];
        free(junk);
        kept = malloc(sizeof *kept);
        memset(kept, 0, bug == 'p' && !good ? sizeof kept : sizeof *kept);
        kept->key = 7;
        if (bug == 'p') return kept->as.large ? read_it(kept->as.large) : 0;
        if (bug == 'x' || bug == 'd') signal(SIGSEGV, bug == 'x' ? leave : decline);
        if (bug == 'l')
            for (int i = 0; i < used + !good; i++)
                if (read_it(counts[i])) return 1;
        kept->count = &one;
        if (bug == 'f' && !good) forget();
        if (bug == 'f') return read_it((junk = memset(malloc(sizeof *kept), 0, 16), kept->count));
        return read_it(find(kept, good ? 7 : 8));
    }"""


@pytest.mark.parametrize("port, level", [("arm64", "-O2"), ("armhf", "-O0")])
def test_common_mistakes_are_followed(compile_snippet, port, level):
    program = compile_snippet(port, MISTAKES, level, "-fno-builtin")
    refused = r"find chose that by a test (.*\n)*.*item->key in find at snippet.c:12"
    for bug, pattern in {
        "refused": refused,
        "x: its handler exits": refused,
        "declined by its handler": refused,
        "partly cleared": r"kept->as.large.*\n(.*\n)*the first store .* memset.* at snippet.c:22",
        "loop": r"counts\[1\].*\n(.*\n)*.* in main at snippet.c:27",
        "freed": "kept still pointed to it, as stored by main at snippet.c:21",
    }.items():
        steps = steps_of(program, bug)
        assert re.search(pattern, steps), steps
        faultline(program, bug, "good").assert_clean()


SLIPS = """#include <stdlib.h>
    #include <string.h>
    #define APART __attribute__((noipa))
    struct List { int length, *items; char *name; struct List *next; } *list;
    struct Pad { int used; long cells[WRONG(2, 40)]; };
    APART void *grow(void *old, int size) { void *new = realloc(old, size); return new; }
    APART int dropped(struct List *list) {
        WRONG(, list->items =) grow(list->items, 64);
        list->items[list->length++] = 1;
        return 0;
    }
    APART int assigned(char *name) {
        if (WRONG(name = NULL, name == NULL)) return 0;
        return strlen(name) > 9;
    }
    APART int joined(struct List *list) {
        while (list->next != NULL WRONG(||, &&)
               list->next->length > 3) list = list->next;
        return 0;
    }
    APART int swapped(char **from) {
        char **to = malloc(sizeof *to);
        memcpy(WRONG(from, to), WRONG(to, from), sizeof *to);
        return **to != 'x';
    }
    APART void fill(struct Pad *pad) { for (int i = 0; i < 40; i++) pad->cells[i] = 1; }
    APART int small(void) { struct Pad pad; fill(&pad); return 0; }
    APART int narrow(char **names) {
        WRONG(signed char, int) index = 200;
        return names[index] && *names[index];
    }
    APART void mark(short *at, int index) { at[index] -= 16; }
    APART void framed(void) {
        short few[2];
        mark(few, WRONG(2, 0));
    }
    APART void outer(void) { volatile int room[8] = {0}; framed(); }
    int main(int argc, char **argv) {
        char *name = "x";
        list = calloc(1, sizeof *list);
        switch (*argv[1]) {
        case 'd': return dropped(list);
        case 'a': return assigned(name);
        case 'j': return joined(list);
        case 'c': return swapped(&name);
        case 's': return small();
        case 'n': return memset(malloc(2000), 1, 2000), narrow(calloc(256, sizeof name));
        case 'f': outer();
        }
    }"""


@pytest.mark.parametrize("port, level", [("arm64", "-O2"), ("armel", "-O0")])
def test_slips_that_leave_little_trace_are_named(compile_snippet, port, level):
    def build(choice):
        macro = f"-DWRONG(wrong,right)={choice}"
        return compile_snippet(port, SLIPS, level, macro, "-fno-builtin", "-fno-stack-protector")

    patterns = {
        "dropped": "dropped had made no use of the result of a call at snippet.c:8",
        "joined": "a test in joined at snippet.c:17",
        "copied the wrong way": "already been copied, unwritten, by memcpy.* at snippet.c:23",
        "small": "its last array, `cells` .* is declared at snippet.c:5",
    }
    if level == "-O2":
        patterns["assigned"] = "knew name to be null after its assignment at snippet.c:13"
    else:
        patterns["narrow"] = "index has only 8 bits, as declared at snippet.c:29"
        patterns["frame"] = "mark overran `few` .* the saved frame pointer of framed"
    program = build("wrong")
    for bug, pattern in patterns.items():
        steps = steps_of(program, bug)
        assert re.search(pattern, steps), steps
    program = build("right")
    for bug in patterns:
        faultline(program, bug).assert_clean()


def test_a_zero_that_is_not_the_bad_pointer_is_not_blamed(compile_snippet):
    source = """#include <stdlib.h>
        struct Link { struct Link *next; int mark; } last;
        static void mark(struct Link *link, char *label) {
            if (!link->next) link->next->mark = label != NULL;
        }
        __attribute__((noipa)) int same(char *one, char *other) {
            for (long i = 0;; i++) if (!one[i] || one[i] != other[i]) return i;
        }
        int main(int argc, char **argv) {
            char *label = NULL;
            if (argc > 1) return same((char *)atol(argv[1]), "x");
            mark(&last, label);
        }"""
    program = compile_snippet("arm64", source)
    assert '("1198"' in steps_of(program, "1198")
    assert "label" not in steps_of(program)


@pytest.mark.skipif(ENGINE == "portable", reason="its replays would pass the search's time limit")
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


def test_a_skipped_store_is_named(compile_snippet):
    source = """#include <stdlib.h>
        struct List { int length, room, *items; };
        __attribute__((noipa)) void add(struct List *list, int slack) {
            if (list->length + slack > list->room)
                list->items = realloc(list->items, (list->room += 8) * sizeof(int));
            list->items[list->length++] = 1;
        }
        int main(int argc, char **argv) { add(calloc(1, sizeof(struct List)), argc > 1); }"""
    program = compile_snippet("armhf", source)
    assert re.search("snippet.c:4, add had skipped the store to .*snippet.c:5", steps_of(program))
    faultline(program, "good").assert_clean()


def test_a_null_is_called_tested_only_if_it_was(compile_snippet):
    source = """#include <string.h>
        int main(int argc, char **argv) {
            struct { int *items[40], count; } list;
            memset(&list, 0, sizeof list);
            if (*argv[1] == 'c' && list.count >= 0) return *list.items[0];
            if (!list.items[1])
                return *list.items[1];
        }"""
    program = compile_snippet("arm64", source, "-O0", "-fno-builtin")
    assert "test in main at snippet.c:6 had found it null" in steps_of(program, "item")
    assert "had found it null" not in steps_of(program, "count")


def test_damage_that_the_allocator_has_passed_on_is_followed(compile_snippet):
    source = """#include <stdlib.h>
        #include <string.h>
        int main(int argc, char **argv) {
            const char *name = "twenty-four letters long";
            size_t size = strlen(name) + (argc > 1);
            strcpy(malloc(size), name);
            for (int i = 0; i < 1000; i++) malloc(200);
        }"""
    program = compile_snippet("arm64", source, "-O0", "-fno-builtin")
    steps = steps_of(program, kind="abort")
    assert "strcpy in main overran a heap block of 24 bytes" in steps
    assert "its size came from a value that was set in main at snippet.c:5" in steps
    faultline(program, "good").assert_clean()


def test_bad_lengths_are_followed(compile_snippet):
    source = """#include <fcntl.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            char *line = malloc(800), **words = calloc(100, sizeof *words);
            int length = strlen(argv[1]) - (argc > 2 ? 0 : 1000);
            words[0] = line;
            if (*argv[1] == 'c') return !memset(line, 1, length);
            read(open("/dev/zero", O_RDONLY), line, argc > 2 ? 800 : 824);
            return *words[0];
        }"""
    program = compile_snippet("arm64", source, "-O0", "-fno-builtin")
    cleared = steps_of(program, "clear")
    assert cleared.startswith("main passed memset a length of -995") and "snippet.c:7" in cleared
    assert steps_of(program, "read").startswith("read in main overran a heap block of 800 bytes")
    for bug in ("clear", "read"):
        faultline(program, bug, "good").assert_clean()


def test_a_count_that_starts_from_calloc_is_not_called_unwritten(compile_snippet):
    source = """
        #include <assert.h>
        #include <stdlib.h>
        int main(void) {
            int *count = calloc(1, sizeof *count);
            for (int i = 0; i < 3; i++) ++*count;
            assert(*count == 4);
        }"""
    steps = steps_of(compile_snippet("armhf", source, "-O0"), kind="abort")
    assert "of the value 3" in steps and "never" not in steps


def test_a_string_function_may_read_ahead(compile_snippet):
    source = """
        #include <assert.h>
        #include <string.h>
        int main(void) {
            char *one = strdup("twenty-nine letters of a name"), *two = strdup(one);
            assert(strcmp(one, two));
        }"""
    steps = steps_of(compile_snippet("arm64", source, "-fno-builtin"), kind="abort")
    assert "which returned 0" in steps and "past the end" not in steps


def test_a_c_name_that_looks_mangled_is_left_alone(compile_snippet):
    source = "int _Zgetc(int *p) { return *p; } int main(void) { return _Zgetc(0); }"
    program = compile_snippet("armhf", source, "-O0")
    assert "from null in _Zgetc\n" in steps_of(program, kind="unmapped-read")


def test_a_failed_3ds_request_is_named():
    assert 'GetServiceHandle("mix:U") failed' in crash("3ds", "missing_file")["steps"]
    faultline(rom("3ds", "causes"), "missing_file", "good").assert_clean()


def test_a_block_given_to_the_wrong_allocator_is_named():
    finding = crash("3ds", "wrong_allocator")
    assert "needs linearFree" in finding["message"] and line_of("linear") in finding["steps"]
    faultline(rom("3ds", "causes"), "wrong_allocator", "good").assert_clean()


def test_unmapped_memory_is_named(port):
    steps = crash(port, "unmapped")["steps"]
    assert f"unmapped by munmap in unmapped at {line_of('unmapped')}" in steps
    faultline(rom(port, "causes"), "unmapped", "good").assert_clean()


@on_ports("armel", "armhf")
def test_a_zero_divisor_is_followed(port):
    assert line_of("counted") in crash(port, "zero_divisor")["steps"]


def test_a_smashed_canary_is_followed(port):
    finding = crash(port, "overrun_return", variant="-guarded")
    assert finding["kind"] == "abort" and "canary" in finding["message"]
    assert line_of("overrun") in finding["steps"]


@pytest.mark.parametrize(
    "port, variant",
    [
        ("armel", "-stripped"),
        ("arm64", "-stripped"),
        ("3ds", "-stripped"),
        ("armhf", "-dynamic"),
        ("arm64", "-dynamic"),
        ("armhf", "-musl"),
    ],
)
@pytest.mark.parametrize(
    "bug, words",
    [
        ("missing_file", "failed: "),
        ("double_free", "had already been freed"),
        ("overrun_records", "past the end of a heap block of 2000 bytes"),
    ],
)
def test_other_builds_get_their_cause_too(port, variant, bug, words):
    options = ["--sysroot", cross_root(port)] if variant == "-dynamic" else []
    assert words in crash(port, bug, *options, variant=variant)["steps"]


@on_ports("armel", "arm64")
def test_an_assertion_is_followed_without_symbols(port):
    assert "of the value 10" in crash(port, "distant_assertion", variant="-stripped")["steps"]


@everywhere
def test_a_limit_says_whether_the_loop_can_end(port):
    endless = crash(port, "endless", "--max-instructions", 1000000)
    assert "can never end" in endless["message"] and "tests left" in endless["steps"]
    slow = crash(port, "slow", "--max-instructions", 1000000)
    assert "never" not in slow["message"] and "may yet end" in slow["steps"]


def test_a_loop_lists_the_calls_that_it_repeats(compile_snippet):
    source = "#include <stdio.h>\nint main(void) { char c; while ((c = getchar()) != EOF); }"
    program = compile_snippet("arm64", source, "-O0")
    finding = faultline("--max-instructions", 1000000, program, report=True).finding("limit")
    steps = " ".join(step["text"] for step in finding["origin"])
    assert "calls getchar()" in steps and "returns -1" in steps and "unsigned on ARM" in steps


def test_the_place_comes_first_after_a_long_run():
    result = faultline(rom("arm64", "causes"), "after_long_run")
    first, rest = result.stderr.split("\n", 1)
    assert "in volume_of, at causes.c:" in first and first.endswith("looking for the cause")
    assert f"stored at {line_of('muted')}" in rest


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


def test_a_child_process_gets_its_cause():
    finding = crash("arm64", "in_child")
    assert finding["process"] and "songs/missing.ogg" in finding["steps"]


def test_every_format_and_a_replay_have_the_steps(tmp_path):
    files = {name: tmp_path / name for name in ("junit", "html", "record")}
    options = [word for name, path in files.items() for word in (f"--{name}", path)]
    steps = crash("armhf", "missing_file", *options)["origin"]
    for name in ("junit", "html"):
        assert f"which open_song stored at {line_of('opened')}" in files[name].read_text()
    replayed = faultline("replay", files["record"], report=True)
    assert replayed.report["findings"][0]["origin"] == steps


def test_a_fuzzers_crash_gets_its_cause(compile_snippet, tmp_path):
    source = """
        #include <stdio.h>
        int main(void) { return getchar() == 'x' ? fgetc(fopen("extra.dat", "r")) + 1 : 0; }"""
    options = ["--runs", 3000, "--seed", 1, "--jobs", 1, "--output", tmp_path / "found"]
    result = faultline("fuzz", *options, compile_snippet("arm64", source), report=True)
    assert "extra.dat" in result.finding("unmapped-read")["origin"][-1]["text"]


def test_an_order_of_threads_that_crashes_gets_its_cause(compile_snippet):
    source = """
        #include <pthread.h>
        int one = 1, *volatile shared = &one;
        void *clear(void *unused) { return shared = 0; }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, clear, 0);
            return shared ? *shared - 1 : 0;
        }"""
    options = ["--runs", 2000, "--seed", 1, "--jobs", 1]
    result = faultline("explore", *options, compile_snippet("arm64", source), report=True)
    assert "thread 2 cleared shared" in result.finding("unmapped-read")["message"]


def test_the_debugger_follows_any_value_and_stays_where_it_is():
    commands = "break volume_of\nrun\nwhen\norigin track->volume\nwhen\norigin *track\ncontinue\n"
    result = faultline("debug", rom("armhf", "causes-plain"), "use_after_free", stdin=commands)
    assert "track->volume = 0x7a7a7a7a" in result.stderr
    first, second = re.findall(r"^([\d,]+) instructions", result.stderr, re.MULTILINE)[:2]
    assert first == second
    assert "only a pointer or a number" in result.stderr
    assert f"freed by free in stop at {line_of('freed')}" in result.stderr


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


@pytest.mark.parametrize("has_table", [False, True])
def test_an_exception_stopped_by_a_missing_table_is_named(compile_snippet, has_table):
    source = f"""
        extern "C" void relay(void (*)());
        asm(".arm; .global relay; .type relay, %function; relay: .fnstart;"
            "{".save {r4, lr}" if has_table else ".cantunwind"};"
            "push {{r4, lr}}; blx r0; pop {{r4, pc}}; .fnend; .size relay, . - relay");
        int main() {{ try {{ relay([] {{ throw 1; }}); }} catch (int) {{}} }}"""
    program = compile_snippet("armel", source, name="snippet.cpp", static=False)
    result = faultline("--sysroot", cross_root("armel"), program, report=True)
    if has_table:
        result.assert_clean()
    else:
        assert re.search("stopped by relay.*no unwind table", result.finding("abort")["message"])


def test_a_thread_block_that_is_overrun_blames_the_aligned_variable():
    finding = faultline(rom("3ds", "tls_overrun"), report=True).finding("tls-layout")
    assert finding["severity"] == "error" and "`small_and_wide` aligned to 32" in finding["message"]
    faultline(rom("3ds", "tls_overrun-fixed")).assert_clean()


def test_a_block_that_only_runs_into_padding_is_a_warning():
    result = faultline(rom("3ds", "tls_padding"), report=True)
    assert (result.status, result.finding("tls-layout")["severity"]) == (0, "warning")
    assert "too short for thread-local `wide`" in result.stderr and "padding" in result.stderr
