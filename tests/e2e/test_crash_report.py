"""Bad pointers, aborts, limits and child processes, as the report explains them."""

import re

import pytest
from harness import PORTS, ROOT, cross_root, faultline, functions, on_ports, rom

everywhere = on_ports(*PORTS, "3ds")


@everywhere
def test_a_write_through_null(port):
    result = faultline(rom(port, "null_write"), report=True)
    finding = result.finding("unmapped-write")
    assert result.status == result.report["status"] == 139
    assert finding["message"] == "write of 4 bytes to null + 8 in set_score"
    assert (finding["address"], finding["instruction"][:3]) == ("0x00000008", "str")
    assert functions(finding["backtrace"])[:3] == ["set_score", "award", "main"]
    assert finding["backtrace"][0]["inlined"]
    assert "| player->score = score;" in result.stderr and "value 0x2a" in result.stderr
    assert faultline(rom(port, "null_write-fixed")).assert_clean().stdout == "total 42\n"


@everywhere
def test_a_stripped_file_still_gets_its_call_chain(port):
    def chain(name):
        finding = faultline(rom(port, name), report=True).finding("unmapped-write")
        return [frame for frame in finding["backtrace"] if "inlined" not in frame]

    named, stripped = chain("null_write"), chain("null_write-stripped")
    assert [frame["pc"] for frame in stripped] == [frame["pc"] for frame in named]
    assert set(functions(stripped)) == {None}
    assert "null_write-stripped+0x" in faultline(rom(port, "null_write-stripped")).stderr


@on_ports("armhf", "arm64")
def test_cpp_and_rust_names_are_demangled(port):
    finding = faultline(rom(port, "mangled_names"), report=True).finding("unmapped-read")
    take, legacy, v0 = functions(finding["backtrace"])[:3]
    assert take.startswith("game::Inventory<int>::take")
    assert (legacy, v0) == ("regex::parser::parse", "regex::compile::run")


@everywhere
@pytest.mark.parametrize(
    ("way", "kind", "words"),
    [
        ("null-call", "unmapped-fetch", "call to null from call"),
        ("data-call", "protection", "call to `counters`, which is not executable, from call"),
        ("constant", "protection", "write of 4 bytes to `limits` + 8, which is read-only"),
        ("text", "unmapped-read", 'is "DDDD'),
        ("library", "unmapped-read", "| return (int)strlen(argv[argc]) + 1;"),
    ],
)
def test_a_bad_pointer_is_placed(port, way, kind, words):
    result = faultline(rom(port, "bad_pointer"), way, report=True)
    assert result.status == 139 and words in result.stderr
    assert "main" in functions(result.finding(kind)["backtrace"])


@everywhere
@pytest.mark.parametrize("name", ["bad_pointer", "aborts", "smashed_return-fixed"])
def test_the_correct_twins_are_silent(port, name):
    faultline(rom(port, name)).assert_clean()


@everywhere
@pytest.mark.parametrize(
    ("way", "message"),
    [
        ("abort", "abort was called in give_up"),
        ("assert", "an assertion failed in check_balance"),
        ("protector", "the stack protector found a smashed frame in copy_name"),
    ],
)
def test_an_abort_names_its_cause(port, way, message):
    result = faultline(rom(port, "aborts"), way, report=True)
    finding = result.finding("abort")
    # Where the cause is found it becomes the message, and this one the first note.
    assert result.status == 134 and message in (finding["message"], finding["notes"][0])
    assert "main" in functions(finding["backtrace"])


@pytest.mark.parametrize("static", [True, False])
def test_a_double_free_is_blamed_on_the_caller_whatever_its_name(static, compile_snippet):
    source = """
        #include <stdlib.h>
        void free_list(void *list) { free(list); }
        int main(void) { void *list = malloc(8); free_list(list); free_list(list); }"""
    program = compile_snippet("arm64", source, "-O0", static=static)
    message = faultline(program, report=True).finding("abort")["message"]
    assert message.startswith("double free: free_list passed free a heap block")


@everywhere
def test_a_smashed_return_keeps_the_true_chain(port):
    result = faultline(rom(port, "smashed_return"), report=True)
    finding = result.finding("return-corrupted")
    # AArch64 saves the return address below the locals, so an overrun reaches the caller's.
    victim = "load_profile" if port == "arm64" else "read_name"
    assert result.status == 139 and victim in finding["message"]
    chain = functions(finding["backtrace"])
    assert chain[0] == victim and "main" in chain
    assert 'is "DDDD' in result.stderr


@everywhere
def test_going_on_counts_repeats_and_fails_the_run(port):
    result = faultline("--on-fault", "continue", rom(port, "null_write"), report=True)
    assert (result.status, result.stdout, result.report["outcome"]) == (123, "total 42\n", "exit")
    assert result.finding("unmapped-write")["count"] == 3
    assert result.finding("unmapped-read")["count"] == 3
    assert "(3 times)" in result.stderr


def test_allow_accepts_by_kind_or_by_function():
    def run(*options):
        return faultline("--on-fault=continue", *options, rom("armel", "null_write"), report=True)

    run("--allow", "unmapped-write,unmapped-read").assert_clean()
    run("--allow", "unmapped-write:set_score", "--allow", "unmapped-read:main").assert_clean()
    result = run("--allow", "unmapped-write:find_player", "--allow", "unmapped-read")
    assert [finding["kind"] for finding in result.report["findings"]] == ["unmapped-write"]


def test_a_crash_is_explained_even_if_allowed():
    result = faultline("--allow", "unmapped-write", rom("armel", "null_write"))
    assert result.status == 139 and "null + 8" in result.stderr


def test_deny_makes_a_warning_an_error(compile_snippet):
    program = compile_snippet("arm64", "long syscall(long); int main() { syscall(999); }")
    warned = faultline(program)
    assert warned.status == 0 and warned.stderr.startswith("warning[unimplemented]")
    denied = faultline("--deny", "unimplemented", program)
    assert denied.status == 123 and denied.stderr.startswith("error[unimplemented]")


def test_findings_are_bounded_and_the_crash_is_still_among_them(compile_snippet):
    body = "*(volatile int *)p = 1;" * 300
    source = f"void *volatile z; int main() {{ void *p = z; {body} ((void (*)())p)(); }}"
    result = faultline("--on-fault=continue", compile_snippet("arm64", source), report=True)
    kinds = [finding["kind"] for finding in result.report["findings"]]
    assert kinds == ["unmapped-write"] * 100 + ["unmapped-fetch"]
    assert result.report["omitted_findings"] == 200 and "200 more left out" in result.stderr


@everywhere
@pytest.mark.parametrize("limit", [("--timeout", "1"), ("--max-instructions", "3000000")])
def test_a_limit_says_where_the_program_was(port, limit):
    result = faultline(*limit, rom(port, "spin"), report=True)
    assert (result.status, result.report["outcome"]) == (124, "limit")
    assert functions(result.report["findings"][0]["backtrace"])[:2] == ["wait_until_ready", "main"]
    assert limit[0] == "--timeout" or result.report["instructions"] == 3000000


def test_a_forked_childs_crash_is_a_warning(port):
    result = faultline(rom(port, "child_crash"), report=True)
    finding = result.finding("unmapped-write")
    assert (result.status, result.stdout, finding["severity"]) == (0, "signal 11\n", "warning")
    assert functions(finding["backtrace"])[:2] == ["work", "main"]
    assert result.stderr.count("[unmapped-write]") == 1 and "| *result = 1;" in result.stderr


def test_the_options_and_the_report_follow_an_exec(port, tmp_path):
    command = [rom(port, "child_crash"), rom("arm64", "stack_overflow")]
    options = ["--stack-size=32K", "--trace=stack", "--trace-file=trace"]
    result = faultline(*options, *command, report=True, cwd=tmp_path)
    assert (result.status, result.stdout) == (0, "signal 11\n")
    assert "in a child process (stack_overflow)" in result.finding("stack-overflow")["message"]
    trace = (tmp_path / "trace").read_text()
    assert re.search(r"in parse_group \(thread 1 of process \d+\)", trace)
    assert trace.count(trace.splitlines()[0]) == 1


def test_the_first_process_keeps_its_report_across_an_exec(compile_snippet):
    source = """
        #include <unistd.h>
        int main(int c, char **v) { syscall(999); close(2); execv(v[1], v + 1); }"""
    result = faultline(compile_snippet("arm64", source), rom("armel", "null_write"), report=True)
    assert result.status == 139 and "null + 8" in result.stderr
    assert {f["kind"] for f in result.report["findings"]} == {"unimplemented", "unmapped-write"}


def test_only_source_files_are_quoted(tmp_path, compile_snippet):
    secret = tmp_path / "id_rsa"
    secret.write_text("top secret\n")
    (tmp_path / "link.c").symlink_to(secret)
    for path in (secret, tmp_path / "link.c"):
        source = f'#line 1 "{path}"\nint main() {{ return *(volatile int *)8; }}'
        result = faultline(compile_snippet("armel", source))
        assert f"{path.name}:1" in result.stderr and "top secret" not in result.stderr


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("std::vector<int>().at(3);", "nothing caught an exception thrown in blamed()"),
        (
            "void *volatile p = malloc(9); free(p); free(p);",
            "heap corrupt, in a call from blamed()",
        ),
        ('char b[4]; const char *volatile s = "too long"; puts(strcpy(b, s));', "_FORTIFY_SOURCE"),
        ("std::map<int, std::string> *volatile m = 0; (*m)[1] = 'a';", "in std::"),
    ],
)
def test_a_fault_in_a_library_shows_the_programs_line(compile_snippet, statement, words):
    headers = ("cstdio", "cstdlib", "cstring", "map", "string", "vector")
    source = "".join(f"#include <{header}>\n" for header in headers)
    source += f'__attribute__((noipa)) void blamed() {{\n{statement} asm("");\n}}\n'
    source += "int main() { blamed(); }"
    flags = ["-D_FORTIFY_SOURCE=2", "-w"]
    program = compile_snippet("arm64", source, *flags, name="snippet.cpp", static=False)
    stderr = faultline("--sysroot", cross_root("arm64"), program).stderr
    assert words in stderr and f"8 | {statement}" in stderr
    assert max(map(len, stderr.splitlines())) < 140


def test_a_child_that_outlives_the_first_process_reports_for_itself(compile_snippet):
    source = """
        #include <unistd.h>
        int main(int c, char **v) {
            int parent = getpid();
            if (fork()) return c > 1 ? execv(v[1], v + 1) : 0;
            while (getppid() == parent) usleep(1000);
            return *(volatile int *)8;
        }"""
    program = compile_snippet("arm64", source)
    for arguments in ([], ["/bin/true"]):
        result = faultline(program, *arguments)
        assert result.status == 0 and "error[unmapped-read]" in result.stderr


@pytest.mark.parametrize(
    "jump",
    [
        "try { dive(3, [] { throw 1; }); } catch (int) {}",
        "static jmp_buf out; if (!setjmp(out)) dive(3, [] { longjmp(out, 1); });",
        "static ucontext_t a, b; static char stack[65536]; getcontext(&b); b.uc_link = &a;"
        "b.uc_stack = {stack, 0, sizeof stack}; makecontext(&b, [] {}, 0); swapcontext(&a, &b);",
    ],
    ids=["exception", "longjmp", "swapcontext"],
)
def test_a_proper_jump_is_not_blamed_for_the_crash_after_it(port, compile_snippet, jump):
    source = f"""
        #include <setjmp.h>
        #include <ucontext.h>
        int *volatile nowhere;
        __attribute__((noipa)) void dive(int n, void f()) {{ n ? dive(n - 1, f) : f(); asm(""); }}
        int main() {{ {jump} return *nowhere; }}"""
    program = compile_snippet(port, source, name="snippet.cpp", static=False)
    result = faultline("--sysroot", cross_root(port), program, report=True)
    finding = result.finding("unmapped-read")
    assert functions(finding["backtrace"])[0] == "main"
    assert "return" not in " ".join(finding["notes"]) and "inexact" not in finding


def test_every_kind_of_finding_is_documented():
    table = (ROOT / "core/machine/findings/finding.c").read_text()
    kinds = re.findall(r'= {"([a-z-]+)", SEVERITY', table)
    headings = re.findall(r"^## (.*)", (ROOT / "docs/findings.md").read_text(), re.M)
    assert sorted(kinds) == sorted(", ".join(headings).split(", "))


FAR_JUMP = r"""
#define TEN(x) x x x x x x x x x x
volatile int total, *volatile target;
__attribute__((noinline)) void store(void) { *target = 1; }
__attribute__((noinline)) void large(int n) {
    for (int i = 0; i < n; i++) { TEN(TEN(TEN(total += i;))) }
    store();
    total = 0;
}
int main(int argc, char **argv) { large(argc + 3); return total; }
"""


def test_a_far_jump_in_thumb_1_is_no_call(compile_snippet):
    chains = [
        faultline(compile_snippet("armel", FAR_JUMP, "-mthumb", *strip), report=True).finding(
            "unmapped-write"
        )["backtrace"]
        for strip in ([], ["-s"])
    ]
    assert functions(chains[0])[:3] == ["store", "large", "main"]
    assert [frame["frame_bytes"] for frame in chains[1]] == [f["frame_bytes"] for f in chains[0]]


def test_a_nameless_library_function_is_named_as_it_was_called(port, compile_snippet):
    source = "#include <string.h>\nchar *volatile p; int main(void) { return strlen(p) + 1; }"
    program = compile_snippet(port, source, static=False)
    result = faultline("--sysroot", cross_root(port), program, report=True)
    assert functions(result.finding("unmapped-read")["backtrace"])[:2] == ["strlen", "main"]


def test_a_division_by_zero_is_named(compile_snippet):
    program = compile_snippet("armel", "int main(int n, char **v) { return 7 / (n - 1) + 1; }")
    result = faultline(program, report=True)
    assert result.status == 136
    assert result.finding("abort")["message"] == "an integer was divided by zero in main"
