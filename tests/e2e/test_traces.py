"""Each kind of trace event, as text and as JSON lines, and the check of TLS blocks."""

import json
import re

import pytest
from harness import ENGINE, PORTS, cross_root, faultline, functions, on_ports, rom

everywhere = on_ports(*PORTS, "3ds")


@pytest.fixture
def events(tmp_path):
    """Runs with --trace KINDS and returns the events."""

    def run(kinds, *arguments):
        path = tmp_path / "trace.jsonl"
        faultline("--trace", kinds, "--trace-format=jsonl", "--trace-file", path, *arguments)
        found = [json.loads(line) for line in path.read_text().splitlines()]
        assert all({"event", "thread", "pc", "function"} <= event.keys() for event in found)
        assert {event["event"] for event in found} <= set(kinds.split(","))
        return found

    return run


def within(function, found):
    return [event for event in found if event["function"] == function]


@everywhere
def test_unmapped(port, events):
    arguments = ["--on-fault", "continue", rom(port, "null_write")]
    found = events("unmapped", *arguments)
    assert [event["access"] for event in found] == ["write", "read"] * 3
    write = found[0]
    assert (write["size"], write["value"], write["address"]) == (4, "0x0000002a", "0x00000008")
    pc = write["pc"][2:].upper()
    line = f"unmapped Write32 0x0000002A @ 0x00000008 at PC 0x{pc} in award (thread 1)\n"
    assert faultline("--trace", "unmapped", *arguments).stderr.startswith(line)
    assert not events("unmapped", rom(port, "null_write-fixed"))


@everywhere
def test_stack(port, events):
    found = within("parse_group", events("stack", "-s", "32K", rom(port, "stack_overflow")))
    depths = [event["depth"] for event in found]
    assert depths == sorted(set(depths)) and depths[-2] <= 32768 < depths[-1]


def test_undefined_and_coproc(events):
    (event,) = events("undefined", "--cpu", "arm926", rom("armel", "thread_register"))
    assert event["function"] == "thread_handle" and event["instruction"].startswith("mrc p15")
    (event,) = within("publish", events("coproc", rom("3ds", "barrier")))
    assert re.fullmatch(r"mcr p15, #?0, r\d, c7, c10, #?5", event["instruction"])


@everywhere
def test_tls_names_the_variable_and_the_code_that_asked(port, events):
    found = events("tls", rom(port, "thread_locals"))
    accesses = [(event["access"], event["text"]) for event in within("visit", found)]
    way = {"armel": "__kuser_get_tls", "arm64": "TPIDR_EL0"}.get(port, "TPIDRURO")
    assert accesses[0] == ("read", way)
    assert accesses[-2:] == [("write", "history + 8"), ("read", "visits")]
    assert not within("__aeabi_read_tp", found)


def test_tls_names_a_variable_of_a_library(port, events, compile_snippet):
    source = "extern int close(int); __thread int mine = 1; int main() { close(-mine); return 0; }"
    program = compile_snippet(port, source, static=False)
    found = events("tls", "--sysroot", cross_root(port), program)
    assert {"mine", "errno"} <= {event["text"] for event in found}


def test_tls_shows_a_thread_register_that_is_lent_to_a_library(events, compile_snippet):
    source = 'void *fetch(void) { __asm__ volatile("dmb"); return __builtin_thread_pointer(); }'
    flags = ["-march=armv7-a", "-mtp=cp15", "-shared", "-fPIC"]
    library = compile_snippet("armel", source, *flags, name="newer.c", static=False)
    source = "void *fetch(void); int main() { return !fetch(); }"
    program = compile_snippet("armel", source, library, static=False)
    found = events("tls", "--sysroot", cross_root("armel"), program)
    assert [event["text"] for event in within("fetch", found)] == ["TPIDRURO"]


def test_calls_and_instructions_are_complete_at_a_crash(port, events):
    program = rom(port, "null_write")
    found = events("calls,instructions", "--seed=1", program)
    executed = [event for event in found if event["event"] == "instructions"]
    report = faultline("--seed=1", program, report=True).report
    assert len(executed) == report["instructions"] + 1
    assert executed[-1]["instruction"] == report["findings"][0]["instruction"]
    assert [e["callee"] for e in within("main", found) if e["event"] == "calls"] == ["award"] * 2


def test_syscalls_and_ipc(events):
    assert any("write(1" in e["text"] for e in events("syscalls", rom("arm64", "null_write-fixed")))
    assert any("srv:" in event["text"] for event in events("ipc", rom("3ds", "hello")))


def test_a_trace_that_cannot_be_written_is_a_failure():
    result = faultline("--trace=calls", "--trace-file=/dev/full", rom("armel", "null_write-fixed"))
    assert (result.status, result.stdout) == (125, "total 42\n")
    assert "cannot write /dev/full" in result.stderr


@everywhere
def test_a_block_that_was_copied_to_the_wrong_place(port):
    result = faultline(rom(port, "tls_block"), report=True)
    finding = result.finding("tls-layout")
    shift = 16 if port == "arm64" else 24
    assert (result.status, finding["severity"]) == (1, "error")
    assert f"`attempts` is read {shift} bytes past its initial value" in finding["message"]
    assert "should start as 2, and reads as 0" in result.stderr
    assert "alignment of 32, for thread-local `scratch`" in result.stderr
    faultline(rom(port, "tls_block-fixed")).assert_clean()
    faultline(rom(port, "thread_locals")).assert_clean()


@everywhere
def test_a_block_without_its_padding(port):
    result = faultline(rom(port, "tls_block-packed"), report=True)
    message = result.finding("tls-layout")["message"]
    assert result.status == 123
    assert "`scratch` is misaligned by 8 bytes" in message and "28 bytes too short" in message


def test_a_late_thread_with_a_wrong_block():
    finding = faultline(rom("3ds", "tls_threads"), report=True).finding("tls-layout")
    assert (finding["thread"], functions(finding["backtrace"])[0]) == (7, "work")
    assert "`attempts` is read 16 bytes past its initial value" in finding["message"]
    faultline(rom("3ds", "tls_threads-fixed")).assert_clean()


def test_a_wrong_block_that_is_never_read_is_a_warning():
    result = faultline(rom("3ds", "tls_block"), "unused", report=True)
    assert (result.status, result.finding("tls-layout")["severity"]) == (0, "warning")


@pytest.mark.skipif(ENGINE == "portable", reason="it compares the two engines")
def test_an_access_just_after_the_first_read_of_the_thread_pointer_is_traced(compile_snippet):
    source = r"""
    __thread long value = 5;
    long block[8];
    __asm__(".globl _start\n_start: adrp x0, block; add x0, x0, :lo12:block; msr tpidr_el0, x0;"
            "mrs x1, tpidr_el0; ldr x0, [x1, #16]; mov x8, #93; svc 0");
    """
    program = compile_snippet("arm64", source, "-nostdlib")
    traced = faultline("--trace", "tls", program).stderr
    assert "value" in traced
    assert traced == faultline("--engine", "portable", "--trace", "tls", program).stderr
