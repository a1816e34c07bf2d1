"""Each cause that a report can name, on every port and in every kind of build."""

import re

import pytest
from causes import crash, line_of, steps_of
from harness import cross_root, faultline, functions, on_ports, rom

everywhere = on_ports("armel", "armhf", "arm64", "3ds")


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


def test_an_exception_that_may_not_leave_a_function_is_followed_to_its_throw(port, compile_snippet):
    source = """
        #include <string>
        void fail(int count) { if (count == 1) throw count; }
        void pass(int count) { std::string text(40, 'x'); fail(count); }
        void guard(int count) noexcept { std::string text(40, 'y'); pass(count); }
        int main(int count, char **) { guard(count); }"""
    program = compile_snippet(port, source, "-O1", "-fno-inline-functions", name="snippet.cpp")
    assert "in fail(int) at snippet.cpp:3" in steps_of(program)
    faultline(program, "fixed").assert_clean()


def test_a_call_into_a_library_that_was_closed_names_the_dlclose(port, compile_snippet):
    source = """
        #include <dlfcn.h>
        int main(int count, char **arguments) {
            void *library = dlopen("libm.so.6", RTLD_NOW);
            int (*rounding)(void) = dlsym(library, "fegetround");
            if (count == 1) dlclose(library);
            return rounding();
        }"""
    command = ("--sysroot", cross_root(port), compile_snippet(port, source, "-O0", static=False))
    assert "unmapped by dlclose in main at snippet.c:6" in steps_of(*command)
    faultline(*command, "fixed").assert_clean()


def test_a_thread_block_that_is_overrun_blames_the_aligned_variable():
    finding = faultline(rom("3ds", "tls_overrun"), report=True).finding("tls-layout")
    assert finding["severity"] == "error" and "`small_and_wide` aligned to 32" in finding["message"]
    faultline(rom("3ds", "tls_overrun-fixed")).assert_clean()


def test_a_block_that_only_runs_into_padding_is_a_warning():
    result = faultline(rom("3ds", "tls_padding"), report=True)
    assert (result.status, result.finding("tls-layout")["severity"]) == (0, "warning")
    assert "too short for thread-local `wide`" in result.stderr and "padding" in result.stderr
