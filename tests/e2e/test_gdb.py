"""--gdb, with GDB itself and with packets that GDB would never send."""

import contextlib
import os
import re
import shutil
import socket
import subprocess

import pytest
from harness import FAULTLINE, PORTS, execute, faultline, on_ports, rom


class Stub:
    """A faultline that waits for GDB."""

    def __init__(self, process):
        self.process = process
        greeting = process.stderr.readline()
        self.port = int(
            re.fullmatch(r"faultline: waiting for GDB on 127.0.0.1:(\d+)\n", greeting)[1]
        )

    def gdb(self, *commands):
        """All that GDB says. It is given no file, so it must get the program from the stub."""
        commands = [f"target remote 127.0.0.1:{self.port}", *commands]
        words = [word for command in commands for word in ("-ex", command)]
        result = execute("gdb-multiarch", "-nx", "-batch", *words)
        return result.stdout + result.stderr

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def end(self):
        """Its status, and the rest of its stderr."""
        said = self.process.communicate(timeout=60)[1]
        return self.process.returncode, said


@contextlib.contextmanager
def stub(*arguments, command="run"):
    words = [FAULTLINE, command, "--gdb", "0", *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield Stub(process)
        finally:
            process.kill()


def frame(data):
    return b"$%s#%02x" % (data, sum(data) % 256)


def reply(connection):
    seen = b""
    while not re.search(rb"#..$", seen):
        byte = connection.recv(1)
        assert byte, seen
        seen += byte
    return seen[seen.index(b"$") + 1 : -3]


def ask(connection, data):
    connection.sendall(frame(data))
    return reply(connection)


@on_ports(*PORTS, "3ds")
@pytest.mark.parametrize("recorded", [False, True])
def test_a_watchpoint_leads_back_to_the_store(port, recorded, tmp_path):
    path = shutil.copy(rom(port, "corrupted_pointer"), tmp_path)
    if recorded:
        faultline("--record", tmp_path / "crash.rec", path)
        os.remove(path)
        path = tmp_path / "crash.rec"
    with stub(path, command="replay" if recorded else "run") as target:
        back = ["watch table.target", "reverse-continue", "x/i $pc", "print i"]
        said = target.gdb("continue", *back, "continue", "continue", "continue")
        assert target.end()[0] == 139
    assert "error[unmapped-write]" in said
    assert re.search(r"Old value = \(int \*\) 0x8\nNew value = .*<result>\n.*reset_counts", said)
    assert re.search(r"counts\[i\] = 8;\n=> .*\tstr\b.*\n\$1 = 4\n", said)
    assert re.search(r"Old value = .*<result>\nNew value = \(int \*\) 0x8\n", said)
    assert said.count("received signal SIGSEGV") == 2
    assert "terminated with signal SIGSEGV" in said


@pytest.mark.parametrize(
    ("port", "cpu", "write", "read"),
    [
        ("3ds", "3ds", "$d15 = 1.5", "$s31"),
        ("armhf", "cortex-a9", "$q15.f32[3] = 1.9375", "$q15.f32[3]"),
        ("arm64", "cortex-a53", "$v31.d.f[0] = 1.5", "$v31.s.f[1]"),
    ],
)
def test_vector_registers_reach_the_guest(port, cpu, write, read):
    with stub("--cpu", cpu, rom(port, "variables")) as target:
        assert "$1 = 1.9375\n" in target.gdb(f"set {write}", "stepi", f"print {read}")


def test_calls_changes_and_monitor(port):
    commands = ["break inspect", "continue", "print twice(21)", "print per_thread"]
    monitor = ["monitor stack", "monitor last-write seed", "monitor step", "monitor tls"]
    with stub(rom(port, "variables")) as target:
        said = target.gdb(*commands, *monitor, "set var nowhere = zeros", "reverse-stepi", "detach")
        status, errors = target.end()
    assert "$1 = 42\n" in said
    assert re.search(r"the main stack, .*\n.*call\n.*inspect", said)
    assert re.search(r"The last write .*\n.*\n.*\n#0  twice", said)
    assert "GDB has its own `step`" in said
    assert "per_thread = 9" in said
    assert (status, errors) == (12 + 20 + 32 + 9 + 1 + 6, "")


def test_threads(port):
    with stub(rom(port, "race")) as target:
        commands = ["break run", "continue", "continue", "next", "info threads", "reverse-continue"]
        said = target.gdb(*commands, "thread 1", "backtrace", "delete", "continue")
        assert target.end() == (0, "")
    assert len(set(re.findall(r"Thread (\d) hit Breakpoint 1, run", said))) >= 2
    assert re.search(r"^  1 +Thread 1", said, re.MULTILINE)
    assert "exited normally" in said


def test_shared_libraries_need_no_sysroot(port):
    with stub(rom(port, "plugin_host"), rom(port, "plugin.so")) as target:
        commands = ["set breakpoint pending on", "break plugin_store", "continue"]
        said = target.gdb(*commands, "info sharedlibrary", "backtrace")
    assert re.search(r"Yes .*libc\.so\.6", said)
    assert re.search(r"#0  plugin_store .*\n#1 .* main \(argc=2", said)


@pytest.mark.parametrize("waiting", ["for (;;) {}", "char c; read(0, &c, 1);"])
def test_an_interrupt_and_then_a_dropped_connection(compile_snippet, waiting):
    source = f'#include <unistd.h>\nint main() {{ write(1, "go\\n", 3); {waiting} }}'
    with stub(compile_snippet("armhf", source, "-w")) as target:
        with target.connect() as connection:
            connection.sendall(frame(b"c"))
            assert target.process.stdout.readline() == "go\n"
            connection.sendall(b"\x03")
            assert reply(connection).startswith(b"T02")
            connection.sendall(frame(b"c"))
        assert target.process.wait(60) == 125
        assert "the connection to GDB was lost" in target.end()[1]


def test_malformed_packets_are_refused():
    malformed = [b"m10", b"mzz,4", b"M10,2:ff", b"X10,9:a", b"G00", b"P0=1", b"Z2,10,0", b"Z0"]
    malformed += [b"vCont;x", b"qRcmd,6", b"Hx1", b"m1ffffffffffffffff,1", b"qXfer:threads:read::"]
    with stub(rom("armel", "hello")) as target:
        with target.connect() as connection:
            connection.sendall(b"$g#00")
            assert connection.recv(1) == b"-"
            assert {ask(connection, data) for data in malformed} == {b"E16"}
            assert ask(connection, b"qNoSuchThing") == b""
            assert {ask(connection, data) for data in (b"m0,4", b"pffff", b"Hg9")} == {b"E01"}
            assert ask(connection, b"?") == b"T05thread:1;"
            with contextlib.suppress(ConnectionError):
                connection.sendall(b"$" + b"0" * 70_000)
        status, said = target.end()
    assert status == 125
    assert "checksum is wrong" in said
    assert said.count("malformed") == len(malformed)
    assert "a packet of more than" in said


def test_only_loaded_programs_can_be_read(tmp_path):
    other = tmp_path / "notes.txt"
    other.write_text("private")
    program = rom("armel", "hello")
    with stub(program) as target, target.connect() as connection:
        for path, flags, answer in (
            (other, 0, b"F-1,2"),
            (program, 1, b"F-1,1e"),
            (program, 0, b"F1"),
        ):
            assert (
                ask(connection, b"vFile:open:%s,%d,0" % (bytes(path).hex().encode(), flags))
                == answer
            )
        assert ask(connection, b"vFile:pread:1,4,0") == b"F4;\x7fELF"


def test_what_is_no_debugger_is_turned_away():
    with stub(rom("armel", "hello")) as target:
        target.connect().close()
        with target.connect() as connection:
            connection.sendall(b"POST / HTTP/1.1\r\n\r\n" + frame(b"k"))
        assert "exited normally" in target.gdb("continue")
        assert "does not speak GDB's protocol" in target.end()[1]


def test_it_listens_on_loopback_and_names_a_port_in_use():
    with stub(rom("armel", "hello")) as target, open("/proc/net/tcp") as table:
        assert f" 0100007F:{target.port:04X} 00000000:0000 0A " in table.read()
        second = faultline("-g", target.port, rom("armel", "hello"))
    assert second.status == 125
    assert f"cannot listen on 127.0.0.1:{target.port}" in second.stderr
    assert faultline("--gdb", "70000", rom("armel", "hello")).status == 125


def test_a_long_line_takes_few_packets_and_still_stops_at_points(compile_snippet):
    source = "volatile int n;\nint main(void) {\nwhile (++n < 20000) {}\nreturn 0;\n}"
    with stub(compile_snippet("armhf", source, "-g", "-O0")) as target:
        start = ["break main", "continue", "watch n", "next", "delete"]
        said = target.gdb(*start, "set debug remote 1", "next", "set debug remote 0", "print n")
    assert "Old value = 0\nNew value = 1\n" in said
    assert "$1 = 20000\n" in said
    assert said.count("Sending packet: $vCont") < 20
