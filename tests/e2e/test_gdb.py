"""--gdb, with GDB itself and with packets that GDB would never send."""

import contextlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess

import pytest
from harness import FAULTLINE, PORTS, ROOT, execute, faultline, on_ports, rom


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


def test_monitor_origin():
    with stub(rom("armhf", "causes-plain"), "use_after_free") as target:
        said = target.gdb("continue", "monitor origin track->volume", "print/x track->volume")
    assert re.search(r"track->volume = 0x7a7a7a7a.*had been freed", said)
    assert "freed by free in stop" in said and "$1 = 0x7a7a7a7a" in said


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
    malformed += [b"kx", b"Dx", b"vKill;", b"cx", b"bc10", b"vFile:open:41,0"]
    malformed += [b"vCont;x", b"qRcmd,6", b"Hx1", b"m1ffffffffffffffff,1", b"qXfer:threads:read::"]
    with stub(rom("armel", "hello")) as target:
        with target.connect() as connection:
            connection.sendall(b"$g#00")
            assert connection.recv(1) == b"-"
            assert {ask(connection, data) for data in malformed} == {b"E16"}
            unknown = [b"", b"qNoSuchThing", b"qCRC:0,4", b"qCustom", b"vKillAll", b"Z9,10,4"]
            assert {ask(connection, data) for data in unknown} == {b""}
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
        assert [ask(connection, b"vFile:close:%d" % fd) for fd in (1, 7)] == [b"F0", b"F-1,9"]


def test_what_is_no_debugger_is_turned_away():
    with stub(rom("armel", "hello")) as target:
        target.connect().close()
        with target.connect() as connection:
            connection.sendall(b"POST / HTTP/1.1\r\n\r\n" + frame(b"k"))
            assert "exited normally" in target.gdb("continue")
        assert "does not speak GDB's protocol" in target.end()[1]


def socket_of(user):
    """A socket belongs to whoever made it."""
    os.seteuid(user)
    try:
        return socket.socket()
    finally:
        os.seteuid(0)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_user_is_turned_away():
    with stub(rom("armel", "hello")) as target, socket_of(65534) as patient:
        patient.connect(("127.0.0.1", target.port))
        patient.sendall(frame(b"k"))
        with socket_of(65534) as hasty:
            hasty.connect(("127.0.0.1", target.port))
            hasty.sendall(frame(b"k"))
        assert "exited normally" in target.gdb("continue")
        assert "refused a connection from user 65534" in target.end()[1]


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


def test_a_jump_stops_at_a_breakpoint_and_a_crash_cannot_be_changed(compile_snippet, port):
    source = "int n;\nint one(void) { return 1; }\nint main(void) {\nn++;\nreturn *(int *)0;\n}"
    with stub(compile_snippet(port, source, "-O0")) as target:
        start = ["break main", "continue", "tbreak 5", "jump 5", "continue"]
        said = target.gdb(*start, "print one()", "set var n = 2", "print n")
    assert "Temporary breakpoint 2, main" in said
    assert "$1 = 0\n" in said
    assert "only the present of a running program can be changed" in said


def test_no_hit_is_lost_while_gdb_steps_over_a_breakpoint(compile_snippet):
    source = """#include <pthread.h>
    void *work(void *unused) {
        for (int i = 0; i < 10; i++)
            __asm__ volatile("mov x8, 124; .globl yields; yields: svc 0" ::: "x0", "x8");
        if (unused)
            __asm__ volatile("mov x8, 93; .globl leaves; leaves: svc 0" ::: "x8");
        return unused;
    }
    int main(void) {
        pthread_t other;
        pthread_create(&other, 0, work, &other);
        work(0);
        return pthread_join(other, 0);
    }"""
    with stub(compile_snippet("arm64", source, "-fno-inline")) as target:
        points = ["break *yields", "ignore 1 99", "break *leaves"]
        said = target.gdb(*points, "continue", "continue", "info breakpoints")
    assert "already hit 20 times" in said
    assert "exited normally" in said


def test_an_interrupt_between_moves_ends_the_next_one():
    with stub(rom("armel", "hello")) as target, target.connect() as connection:
        connection.sendall(b"\x03")
        before = ask(connection, b"pf")
        assert ask(connection, b"c").startswith(b"T02")
        connection.sendall(frame(b"c") + b"\x03")
        assert reply(connection).startswith(b"T02")
        assert ask(connection, b"s").startswith(b"T05")
        after = ask(connection, b"pf")
        start = int.from_bytes(bytes.fromhex(before.decode()), "little")
        for request in (b"s%x", b"S00;%x"):
            assert ask(connection, request % start).startswith(b"T05")
            assert ask(connection, b"pf") == after


def test_registers_have_the_types_that_gdb_documents():
    with stub(rom("armel", "hello")) as target:
        assert "$1 = 4294967295\n" in target.gdb("set $r0 = -1", "print $r0")
    with stub(rom("arm64", "variables")) as target:
        assert "$1 = [ C Z ]\n" in target.gdb("set $cpsr = 0x60000000", "print $cpsr")


def test_gdb_moves_more_than_a_packet_holds(compile_snippet, tmp_path):
    data = b"$#}*\x03" * 40_000
    (tmp_path / "in").write_bytes(data)
    with stub(compile_snippet("armhf", "char room[200000]; int main(void) {}")) as target:
        dump = f"dump binary memory {tmp_path}/out &room[0] &room[{len(data)}]"
        target.gdb(f"restore {tmp_path}/in binary (long)room", dump)
    assert (tmp_path / "out").read_bytes() == data


@on_ports("armel", "3ds")
@pytest.mark.parametrize("last", [b"$m0,", frame(b"vFile:pread:1,7000,0") * 200])
def test_a_connection_is_dropped_in_mid_packet_or_with_replies_unread(port, last):
    with stub(rom(port, "variables")) as target:
        with target.connect() as connection:
            assert ask(connection, b"q" * 0x10000) == b""
            connection.sendall(last)
        status, said = target.end()
    assert status == 125
    assert "the connection to GDB was lost" in said


def test_the_launch_file_for_vs_code(compile_snippet, tmp_path):
    """As MIEngine would: the server starts in GDB's folder, and then these commands are sent."""
    source = """#include <stdio.h>
    int *target;
    int main(int argc, char **argv) {
        int first = fgetc(fopen(argv[1], "r"));
        while (first == 'x') {}
        return *target;
    }"""
    folder = tmp_path / "my project"
    (folder / "build").mkdir(parents=True)
    (folder / "input.txt").write_text("x")
    shutil.copy(compile_snippet("armhf", source, "-O0", static=False), folder / "build/parser")
    text = re.search(r"```json\n(.*?)```", (ROOT / "docs/debugging.md").read_text(), re.DOTALL)[1]
    text = text.replace("${workspaceFolder}", str(folder)).replace("--gdb 1234", "--gdb 0")
    launch = json.loads(text)["configurations"][0]
    assert launch["filterStdout"], "or the program's output is taken for GDB's"
    debugger = shutil.which(launch["miDebuggerPath"])
    with contextlib.ExitStack() as stack:

        def start(*words):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            env = os.environ | {"PATH": f"{FAULTLINE.parent}:{os.environ['PATH']}"}
            where = os.path.dirname(debugger)
            process = subprocess.Popen(words, **pipes, cwd=where, env=env, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def send(command, until=r"\^done"):
            print(command, file=gdb.stdin, flush=True)
            said = ""
            while not re.search(until, said):
                line = gdb.stdout.readline()
                said += line
                assert line, said
                assert not line.startswith("^error"), said
            return said

        server = start(launch["debugServerPath"], *shlex.split(launch["debugServerArgs"]))
        greeting = server.stderr.readline()
        assert launch["filterStderr"]
        assert re.search(launch["serverStarted"], greeting)
        gdb = start("timeout", "60", debugger, "-nx", "--interpreter=mi")
        send("-gdb-set mi-async on")
        send("-gdb-set auto-solib-add on")
        send(f"-gdb-set solib-search-path {folder}/build:")
        send(f'-environment-cd "{launch["cwd"]}"')
        send(f'-file-exec-and-symbols "{launch["program"]}"')
        assert "arm" in send('-interpreter-exec console "show architecture"')
        send("-break-insert -f main")
        assert "*stopped" in send(f"-target-select remote {greeting.split()[-1]}", r"\^connected")
        stopped = r"\*stopped.*\n"
        assert 'func="main"' in send("-exec-continue", stopped)
        assert 'line="5"' in send("-exec-next --thread 1 --frame 0", stopped)
        assert 'value="120"' in send('-var-create --thread 1 --frame 0 - * "first"')
        send("-exec-continue", r"\*running")
        assert "SIGINT" in send("-exec-interrupt", stopped)
        send('-data-evaluate-expression "first = 0"')
        assert "SIGSEGV" in send("-exec-continue", stopped)
        assert "error[unmapped-read]" in send('-interpreter-exec console "monitor why"')
        assert 'line="4"' in send('-interpreter-exec console "reverse-continue"', stopped)
        send("kill")
        assert server.wait(60) == 0


def test_gdb_catches_system_calls_and_lists_the_mappings(port):
    with stub(rom(port, "hello")) as server:
        said = server.gdb("catch syscall write", "c", "info proc mappings", "c", "c")
        assert server.end()[0] == 0
    assert re.findall(r"\((call to|returned from) syscall (\w+)\)", said) == [
        ("call to", "write"),
        ("returned from", "write"),
    ]
    assert re.search(r"r-xp +/.*/hello *$", said, re.MULTILINE)
    assert re.search(r"rw.p +\[stack\] *$", said, re.MULTILINE)
    assert "exited normally" in said


def test_a_forced_return_ends_the_call(port, compile_snippet):
    source = "int inner(int n) { volatile int kept[9] = {n}; return kept[0]; }\n"
    program = compile_snippet(port, source + "int main() { return inner(1); }", "-O0")
    with stub(program) as server:
        said = server.gdb("break inner", "continue", "return 0", "echo ===", "monitor backtrace")
    calls = said.split("===")[1]
    assert calls.count(" main ()") == 1 and "inner" not in calls, said
