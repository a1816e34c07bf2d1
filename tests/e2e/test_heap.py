"""--check heap, --check leaks, and memory in a profile."""

import pytest
from harness import PORTS, cross_root, faultline, functions, on_ports, rom, sysroot

MISTAKES = {
    "write_past": ("heap-overflow", "write of 1 byte, just past the end of a block of 13 bytes"),
    "read_before": ("heap-overflow", "read of 1 byte, 1 byte before a block of 24 bytes"),
    "straddle": ("heap-overflow", "which is 2 bytes too many"),
    "copy_past": ("heap-overflow", "memcpy writes 100 bytes at the start of a block of 50 bytes"),
    "unterminated": ("heap-overflow", "strlen reads"),
    "use_freed": ("use-after-free", "8 bytes into a freed block of 40 bytes"),
    "use_resized": ("use-after-free", "at the start of a freed block of 40 bytes"),
    "use_pooled": ("use-after-free", "a freed block of 24 bytes"),
    "free_twice": ("bad-free", "double free"),
    "free_inside": ("bad-free", "16 bytes into a block of 40 bytes"),
    "free_global": ("bad-free", "which is no heap block"),
    "overlap": ("overlapping-copy", "memcpy copies 32 bytes to 8 bytes before its source"),
    "write_out": ("heap-overflow", "the system reads 8 bytes"),
    "index_global": ("out-of-bounds", "just past the end of the global `table` (32 bytes)"),
    "index_local": ("out-of-bounds", "just past the end of the local `name` (13 bytes)"),
    "copy_to_local": ("out-of-bounds", "by memcpy runs 1 byte past the end of the local `name`"),
}
EVERY_PORT = (*PORTS, "3ds")
ERRORS = [
    *((port, variant) for port in EVERY_PORT for variant in ("", "-unoptimised")),
    ("armhf", "-dynamic"),
    ("arm64", "-dynamic"),
    ("armhf", "-musl"),
]
STRIPPED = [
    *((port, "-stripped") for port in EVERY_PORT),
    ("armhf", "-musl-stripped"),
    ("arm64", "-musl-stripped"),
]
CORRECT = [
    *((port, "") for port in EVERY_PORT),
    *((port, "-dynamic") for port in PORTS),
    *STRIPPED,
    ("armel", "-musl"),
    ("arm64", "-musl-dynamic"),
]


def checked(checks, port, name, *arguments, options=()):
    root = (
        sysroot(port, "musl") if "musl-dynamic" in name else "dynamic" in name and cross_root(port)
    )
    libraries = ("--sysroot", root) if root else ()
    return faultline(
        "--check", checks, *options, *libraries, rom(port, name), *arguments, report=True
    )


def kinds(result):
    return [finding["kind"] for finding in result.report["findings"]]


@pytest.mark.parametrize(("port", "variant"), ERRORS)
def test_each_mistake_is_named_and_its_twin_is_not(port, variant):
    name = f"heap_errors{variant}"
    for case, (kind, words) in MISTAKES.items():
        result = checked("heap", port, name, case)
        assert (case, result.status, kinds(result)) == (case, 123, [kind]), result.stderr
        assert words in result.finding(kind)["message"]
        assert case in functions(result.finding(kind)["backtrace"]) or kind == "bad-free"
    checked("heap", port, name, "all", "right").assert_clean()


@pytest.mark.parametrize(("port", "variant"), STRIPPED)
def test_a_stripped_program_is_checked_too(port, variant):
    for case in ("write_past", "copy_past", "use_freed", "use_resized", "free_twice"):
        result = checked("heap", port, f"heap_errors{variant}", case)
        assert (case, set(kinds(result))) == (case, {MISTAKES[case][0]}), result.stderr


def test_one_mistake_in_a_stripped_function_hides_no_other_kind(compile_snippet):
    source = """
        #include <stdlib.h>
        int main(void) {
            volatile char *bytes = malloc(8);
            bytes[8] = 1;
            free((char *)bytes);
            return bytes[0] & 0;
        }
    """
    result = faultline("--check=heap", compile_snippet("arm64", source, "-O0", "-s"), report=True)
    assert kinds(result) == ["heap-overflow", "use-after-free"]


@on_ports(*PORTS)
def test_a_stripped_program_that_uses_little_of_musl_is_checked(port):
    assert kinds(checked("heap,uninit", port, "one_block")) == ["use-after-free"]
    checked("heap,uninit,leaks", port, "one_block", "right").assert_clean()


def test_an_allocator_without_headers_or_rounding_goes_on_working(compile_snippet):
    source = """
        #include <stdlib.h>
        static _Alignas(16) char arena[1 << 16], *next = arena;
        void *malloc(size_t size) { return (next += size) - size; }
        void free(void *block) {}
        int main(void) {
            char *first = malloc(1040);
            return ((char *)malloc(16) - first) % 16;
        }
    """
    program = compile_snippet("arm64", source, "-O0", "-fno-builtin", "-Wl,-z,muldefs")
    faultline("--check=heap", program).assert_clean()


@pytest.mark.parametrize(("size", "status"), [("_end - start", 0), ("_end - start - 1", 123)])
def test_clearing_all_of_bss_overruns_no_variable(compile_snippet, size, status):
    source = f"""
        #include <stdlib.h>
        extern char _end[];
        char first[16] __attribute__((aligned(16))), second[16];
        void *memset(void *to, int byte, size_t size) {{
            for (volatile char *at = to; size--;) *at++ = byte;
        }}
        void *malloc(size_t size) {{ return 0; }}
        void _start(void) {{
            char *start = first < second ? first : second;
            memset(start, 0, {size});
            __asm__("mov x0, #0; mov x8, #93; svc #0");
        }}
    """
    program = compile_snippet("arm64", source, "-O0", "-g", "-nostdlib", "-fno-builtin")
    assert faultline("--check=heap", program).status == status


@pytest.mark.parametrize(("port", "variant"), CORRECT)
def test_correct_use_of_the_allocator_and_of_strings_is_clean(port, variant):
    result = checked("heap,leaks", port, f"heap_correct{variant}").assert_clean()
    # A 3DS program's console is followed by the names of its functions.
    assert result.stdout == ("" if (port, variant) == ("3ds", "-stripped") else "done\n")


def test_a_finding_has_the_history_of_its_block():
    freed, allocated = checked("heap", "arm64", "heap_errors", "use_freed").finding(
        "use-after-free"
    )["origin"]
    assert "use_freed" in functions(freed["backtrace"])
    assert "freed in drop (heap_errors.c:" in freed["text"]
    assert "allocated in make (heap_errors.c:" in allocated["text"]
    assert allocated["instructions"] < freed["instructions"]


@pytest.mark.parametrize("variant", ["", "-stripped"])
def test_the_wrong_operator_is_a_bad_free(port, variant):
    name = f"mismatched_delete{variant}"
    messages = [finding["message"] for finding in checked("heap", port, name).report["findings"]]
    assert len(messages) == 2
    assert "operator delete on a block of 40 bytes from operator new[]" in messages[0]
    assert "free on a block of 4 bytes from operator new" in messages[1]
    checked("heap,leaks", port, name, "right").assert_clean()


@on_ports("armhf", "arm64")
def test_a_block_limits_the_stack_that_is_in_it(port):
    assert kinds(checked("heap", port, "heap_errors", "switch_stack")) == ["stack-overflow"]


@on_ports(*EVERY_PORT)
def test_leaks_are_counted_by_call_site(port):
    leak = checked("leaks", port, "heap_errors", "lose_pairs").finding("leak")
    assert f"{32 if port == 'arm64' else 16} bytes in 2 blocks" in leak["message"]
    assert "make_pair" in functions(leak["backtrace"])
    assert leak["notes"] == ["another 200 bytes in 2 blocks can be reached only from there"]
    checked("leaks", port, "heap_errors", "lose_pairs", "right").assert_clean()
    checked(
        "leaks", port, "heap_errors", "lose_pairs", options=("--allow", "leak:make_pair")
    ).assert_clean()


def test_a_lost_handle_is_a_leak():
    assert (
        "2 handles to an event"
        in checked("leaks", "3ds", "lost_handles").finding("leak")["message"]
    )
    checked("leaks", "3ds", "lost_handles", "right").assert_clean()


@pytest.mark.parametrize("variant", ["", "-stripped"])
@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        ("write_past", "heap-overflow", "just past the end of a block of 256 bytes"),
        ("free_twice", "bad-free", "calls linearFree"),
        ("gpu_reads_freed", "use-after-free", "the GPU reads 256 bytes at the start of a freed"),
    ],
)
def test_linear_memory_is_checked(variant, case, kind, words):
    result = checked("heap", "3ds", f"linear_heap{variant}", case)
    assert kinds(result) == [kind] and words in result.finding(kind)["message"]
    checked("heap", "3ds", f"linear_heap{variant}", case, "right").assert_clean()


@pytest.mark.parametrize("access", ["memset(bytes - under, 0, 32)", "bytes[-under] = 1"])
def test_an_access_below_the_stack_pointer_is_out_of_bounds(compile_snippet, access):
    source = f"""
        #include <alloca.h>
        #include <string.h>
        int main(int count, char **words) {{
            char *bytes = alloca(64);
            int under = count > 1 ? 0 : 24;
            {access};
        }}
    """
    program = compile_snippet("armhf", source, "-O0", "-g", "-fno-builtin-memset")
    finding = faultline("--check=heap", program, report=True).finding("out-of-bounds")
    assert "below the stack pointer, in main" in finding["message"]
    faultline("--check=heap", program, "right").assert_clean()


@pytest.mark.parametrize(
    ("source", "flags", "passes"),
    [("malloc(size)", (), True), ("arena", (), False), ("arena", ("-s",), False)],
)
def test_rust_with_an_allocator_of_its_own_does_not_pass(compile_snippet, source, flags, passes):
    text = f"""
        #include <stdio.h>
        #include <stdlib.h>
        char arena[64];
        __attribute__((noipa)) void *__rust_alloc(size_t size, size_t alignment) {{
            return {source};
        }}
        int main(void) {{
            if (!__rust_alloc(16, 8) && getenv("RUST_BACKTRACE"))
                puts("<jemalloc>: out of memory");
        }}
    """
    result = faultline("--check=heap", compile_snippet("arm64", text, *flags))
    assert ("cannot follow the global allocator" not in result.stderr) == passes
    assert (result.status == 0) == passes


def test_an_allocator_that_replaces_malloc_is_named_and_blamed_for_nothing(compile_snippet):
    source = "#include <string>\nint main(int n, char **) { return std::string(99, n)[0] - n; }"
    program = compile_snippet("arm64", source, "-O0", name="snippet.cpp", static=False)
    options = ("--check", "heap", "--sysroot", sysroot("arm64", "libjemalloc2"))
    result = faultline(*options, "-E", "LD_PRELOAD=libjemalloc.so.2", program, report=True)
    assert result.status == 123
    assert [finding["message"] for finding in result.report["findings"]] == [
        "--check heap cannot follow jemalloc, so no block was checked"
    ]
    faultline(*options, program).assert_clean()


def test_the_search_for_leaks_reads_only_the_used_part_of_a_reservation(compile_snippet):
    source = """
        #include <stdlib.h>
        #include <sys/mman.h>
        int main(int count, char **arguments) {
            void *volatile *table = mmap(0, 1UL << 37, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            for (long i = 1; i < 8; i++) table[(i << 31) + i * 999] = malloc(100 + i);
            if (count == 1) table[(5L << 31) + 5 * 999] = 0;
        }
    """
    program = compile_snippet("arm64", source, "-O1")
    assert (
        "105 bytes" in faultline("--check=leaks", program, report=True).finding("leak")["message"]
    )
    faultline("--check=leaks", program, "kept").assert_clean()


def test_the_check_keeps_the_calls_that_a_signal_interrupted(port, compile_snippet):
    source = """
        #include <signal.h>
        #include <stdlib.h>
        #include <unistd.h>
        int *volatile nowhere;
        void handler(int number) { *nowhere = number; }
        int main(void) {
            free(malloc(5));
            signal(SIGUSR1, handler);
            return raise(SIGUSR1) + 1;
        }
    """
    program = compile_snippet(port, source, "-O0")
    plain, checked = (
        faultline(*options, program, report=True).finding("unmapped-write")["backtrace"]
        for options in ((), ("--check=heap",))
    )
    assert functions(checked) == functions(plain)


def test_the_code_of_the_checks_passes_the_verifier(port):
    aids = {"FAULTLINE_ENGINE": "verify,all-hot"}
    faultline("--check=all", rom(port, "hello"), env=aids).assert_clean()


def test_a_program_without_an_allocator_does_not_pass(compile_snippet):
    source = 'void _start(void) { __asm__("mov x0, #0; mov x8, #93; svc #0"); }'
    result = faultline(
        "--check", "heap", compile_snippet("arm64", source, "-nostdlib"), report=True
    )
    assert result.status == 123
    assert "found no allocator" in result.finding("unimplemented")["message"]


@on_ports("armhf", "3ds")
def test_a_checked_run_can_be_recorded_and_replayed(port, tmp_path):
    path = tmp_path / "run.rec"
    live = checked("heap", port, "heap_errors", "use_resized", options=("--record", path))
    assert kinds(live) == ["use-after-free"]
    for options in ((), ("--check", "heap")):
        assert kinds(faultline("replay", *options, path, report=True)) == ["use-after-free"]


@on_ports("arm64", "3ds")
def test_a_plain_recording_can_be_checked_later(port, tmp_path):
    for arguments, found in ((["write_past"], ["heap-overflow"]), (["all", "right"], [])):
        assert (
            faultline("--record", tmp_path / "run.rec", rom(port, "heap_errors"), *arguments).status
            == 0
        )
        assert (
            kinds(faultline("replay", "--check", "heap", tmp_path / "run.rec", report=True))
            == found
        )


def test_all_checks_work_together():
    assert kinds(checked("all", "arm64", "heap_errors", "index_global")) == ["out-of-bounds"]
    assert kinds(checked("heap,uninit", "armhf", "heap_errors", "write_past")) == ["heap-overflow"]


@on_ports("armhf", "3ds")
def test_a_profile_has_the_peak_of_the_heap(port, tmp_path):
    page = tmp_path / "page.html"
    result = faultline(
        "profile", "--html", page, rom(port, "heap_errors"), "lose_pairs", report=True
    )
    heap = result.report["heaps"][0]
    held = [
        holder["bytes"]
        for holder in heap["holders"]
        if "make_pair" in functions(holder["backtrace"])
    ]
    assert held == [300, 24]
    assert heap["peak"] == sum(holder["bytes"] for holder in heap["holders"])
    assert "the peak of the malloc heap" in result.stderr
    assert "Heap bytes" in page.read_text()
