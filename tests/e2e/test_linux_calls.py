"""The system calls, through ROMs that check themselves."""

import os
import re
import signal
import subprocess

import pytest
from harness import FAULTLINE, ROOT, TRIPLETS, execute, faultline, on_ports, rom

SUITES = ["files", "memory", "signals", "threads", "processes", "sockets", "clocks"]
SUITES += ["advice", "inheritance", "interruptions", "self"]
# ASan's own handlers would replace an ignored SIGSEGV that a program inherits.
INHERITING = {"ASAN_OPTIONS": os.getenv("ASAN_OPTIONS", "") + ":handle_segv=0:handle_sigbus=0"}


@pytest.mark.parametrize("libc", ["", "-musl"])
@pytest.mark.parametrize("suite", SUITES)
def test_the_calls_behave_as_on_linux(port, suite, libc, tmp_path):
    faultline(rom(port, suite + libc), cwd=tmp_path, env=INHERITING).assert_clean()


@on_ports("armhf", "arm64")
@pytest.mark.parametrize("suite", SUITES)
def test_they_do_so_under_a_seed_too(port, suite, tmp_path):
    faultline("--seed", 5, rom(port, suite), cwd=tmp_path, env=INHERITING).assert_clean()


def test_a_bad_pointer_gives_efault(port, tmp_path):
    faultline(rom(port, "bad_pointers"), cwd=tmp_path).assert_clean()


def test_an_unknown_call_is_named_once_and_a_probe_is_not(port, compile_snippet):
    source = """
        #include <errno.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(void) {
            long numbers[] = {9999, 9999, SYS_ptrace, SYS_ptrace, SYS_io_uring_setup, SYS_clone3};
            for (int i = 0; i < 6; i++)
                if (syscall(numbers[i], 0, 0) != -1 || errno != ENOSYS)
                    return 1;
        }"""
    result = faultline(compile_snippet(port, source), report=True)
    assert result.status == 0
    first, second = result.report["findings"]
    assert (first["kind"], first["severity"]) == ("unimplemented", "warning")
    assert "9999" in first["message"] and "ptrace" in second["message"]


def test_one_thread_cannot_take_the_others_into_a_folder_of_its_own(compile_snippet):
    source = """
        #define _GNU_SOURCE
        #include <pthread.h>
        #include <sched.h>
        void *part(void *unused) { return (void *)(long)unshare(CLONE_FS); }
        int main(void) {
            pthread_t thread;
            void *result;
            pthread_create(&thread, 0, part, 0);
            pthread_join(thread, &result);
            return !result || part(0);
        }"""
    result = faultline(compile_snippet("arm64", source, "-w"), report=True)
    (finding,) = result.report["findings"]
    assert result.status == 0 and "unshare in one of several threads" in finding["message"]


def test_a_core_file_leaves_out_what_the_program_keeps_from_it(compile_snippet, tmp_path):
    source = """
        #include <string.h>
        #include <sys/mman.h>
        int main(void) {
            char *pages = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memset(pages, 'p', 4096);
            memset(pages + 4096, 's', 4096);
            madvise(pages + 4096, 4096, MADV_DONTDUMP);
            __builtin_trap();
        }"""
    program, core, recording = compile_snippet("armhf", source), tmp_path / "core", tmp_path / "run"
    for command in ["--record", recording, program], ["replay", recording]:
        faultline("--core", core, *command)
        assert b"p" * 4096 in core.read_bytes() and b"s" * 4096 not in core.read_bytes()
        core.unlink()


@pytest.mark.parametrize(("note", "status"), [("", 7), ('.section .note.GNU-stack, ""', 139)])
def test_a_32_bit_program_with_no_stack_note_may_run_its_data(note, status, compile_snippet):
    source = f"""
        .arm
        .globl _start
        _start: ldr pc, =leave
        .data
        leave: mov r0, #7
        mov r7, #1
        svc 0
        {note}
        """
    assert faultline(compile_snippet("armhf", source, "-nostdlib", name="data.S")).status == status


def test_a_hard_limit_on_cpu_time_kills(compile_snippet):
    source = """
        #include <signal.h>
        #include <sys/resource.h>
        int main(void) {
            signal(SIGXCPU, SIG_IGN);
            setrlimit(RLIMIT_CPU, &(struct rlimit){0, 0});
            for (;;) {}
        }"""
    assert faultline(compile_snippet("armhf", source)).status == 128 + signal.SIGKILL


def test_the_kernel_release_can_be_chosen_and_outlives_an_exec(compile_snippet):
    source = """
        #include <stdio.h>
        #include <sys/utsname.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            struct utsname names;
            char line[80];
            if (argc == 1)
                execl(argv[0], argv[0], "again", NULL);
            uname(&names);
            fgets(line, sizeof line, fopen("/proc/sys/kernel/osrelease", "r"));
            printf("%s %s", names.release, line);
        }"""
    result = faultline("-r", "4.19.0-pi", compile_snippet("arm64", source, "-w"))
    assert result.stdout == "4.19.0-pi 4.19.0-pi\n"


@pytest.mark.parametrize(
    "cpu", ["max,sve=off", "max,pauth-impdef=on,sme=off", "neoverse-n1", "cortex-a57,neon=on"]
)
def test_qemu_users_names_for_cores_are_taken(cpu):
    result = faultline("-cpu", cpu, rom("arm64", "clocks"), report=True).assert_clean()
    assert result.report["cpu"] == cpu.split(",")[0]


@pytest.mark.parametrize("wish", ["sve=on", "sve-max-vq=2", "sme", "neon=off", "colour=off"])
def test_a_property_that_cannot_be_had_is_refused_by_name(wish):
    result = faultline("-cpu", f"max,{wish}", rom("arm64", "clocks"))
    assert result.status == 125 and f"'{wish}'" in result.stderr


def test_a_thousand_threads_and_twenty_thousand_mappings(port):
    result = faultline(rom(port, "many"), 1000, 20000, report=True).assert_clean()
    assert sum(stack["kind"] == "thread" for stack in result.report["stacks"]) == 1000


def test_the_trace_reads_like_strace(port, tmp_path):
    trace = faultline("--trace", "syscalls", rom(port, "files"), cwd=tmp_path).stderr
    trace = trace.replace("|O_LARGEFILE", "")  # Debian 13's 32-bit programs ask for it by default.
    assert 'openat(AT_FDCWD, "a", O_RDWR|O_CREAT|O_EXCL, 0600) = 3' in trace
    assert "O_RDONLY|O_DIRECTORY) = -1 ENOTDIR (Not a directory)" in trace
    assert re.search(r'read\(\d+, "world", 65535\) = 5', trace)
    assert 'pwrite64(3, "x", 1, 5368709120) = 1' in trace
    assert "exit_group(0) = ?" in trace


def test_a_seed_repeats_a_threaded_run_and_another_changes_it(port):
    first, again, other = (faultline("--seed", n, rom(port, "race")).stdout for n in (1, 1, 2))
    assert first == again
    assert first.split()[-1] != other.split()[-1]
    assert faultline(rom(port, "race")).stdout != faultline(rom(port, "race")).stdout


@pytest.mark.parametrize("waiting", ["pause()", "read(0, &stop, 1)", "(void)0"])
def test_signals_from_outside_reach_the_guest(waiting, compile_snippet):
    source = f"""
        #include <signal.h>
        #include <unistd.h>
        char stop;
        void on_signal(int number) {{ write(1, "caught\\n", 7); }}
        int main(void) {{
            signal(SIGUSR1, on_signal);
            write(1, "ready\\n", 6);
            for (;;) {waiting};
        }}"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [FAULTLINE, "--timeout", "60", compile_snippet("armhf", source, "-w")]
    with subprocess.Popen(command, **pipes) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == b"caught\n"
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (-signal.SIGTERM, b"")


@on_ports("armel", "arm64")
def test_the_table_has_every_number_of_the_kernel_headers(port):
    table = (ROOT / "hle/linux/dispatch/syscalls.def").read_text()
    rows = re.findall(r"^[A-Z]+\((\w+), +(\w+), *(\w+)", table, re.MULTILINE)
    column = 2 if port == "arm64" else 1
    ours = {row[0]: row[column] for row in rows if row[column] != "NONE"}
    compiler = [f"{TRIPLETS[port]}-gcc", "-E", "-P", "-include", "asm/unistd.h", "-"]
    names = set(re.findall(r"#define __NR_(\w+) ", execute(*compiler, "-dM").stdout))
    names -= {"syscalls", "arch_specific_syscall", "arm_sync_file_range"}
    checks = [f'_Static_assert(__NR_{n} == {ours[n]}, "{n}");' for n in names if not n.isupper()]
    assert len(checks) > 300
    compiler[1:3] = ["-fsyntax-only", "-xc"]
    execute(*compiler, stdin="\n".join(checks)).assert_clean()
