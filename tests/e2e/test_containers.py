"""faultline-static in a bare ARM root: under binfmt_misc, by its own path, and after a chroot."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
from harness import BUILD, FAULTLINE, ROOT, cross_root, execute, needs_plain_build, rom, sysroot

pytestmark = needs_plain_build

STATIC = BUILD / "faultline-static"
INTERPRETER = BUILD / "faultline-binfmt-P"
# Before this, a user namespace has no binfmt_misc of its own.
HAS_PRIVATE_BINFMT = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 7)

SHOW_RIGHTS = r"""
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/auxv.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        if (argv[1][0] == '/')
            return setgid(1000) || setuid(1000) || execv(argv[1], argv + 1);
        printf("%d %lu %d\n", geteuid(), getauxval(AT_SECURE),
               getenv("FAULTLINE_OPTIONS") || getenv("QEMU_STRACE"));
        fflush(stdout);
        return argv[1][0] == 'c' ? *(volatile int *)8 : 0;
    }"""


@pytest.fixture
def root(tmp_path):
    """It has an AArch64 shell, an ARM program that crashes, and no /proc or /dev."""
    folder = tmp_path / "root"
    (folder / "bin").mkdir(parents=True)
    (folder / "out").mkdir()
    (folder / "out").chmod(0o777)
    shutil.copy(sysroot("arm64", "busybox-static") / "bin/busybox", folder / "bin")
    for name in ("sh", "env", "uname", "mount", "cat"):
        (folder / "bin" / name).symlink_to("busybox")
    shutil.copy(rom("armhf", "null_write"), folder / "crash")
    shutil.copy(rom("armhf", "null_write-fixed"), folder / "fixed")
    return folder


def as_root(*command, before="true", env=None):
    """Runs the command in user and mount namespaces of its own, and returns how it ended."""
    if execute("unshare", "--user", "--map-root-user", "--mount", "true").status:
        pytest.skip("this host allows no user namespaces")
    script = f"{before} && exec {shlex.join(map(str, command))}"
    with subprocess.Popen(
        ["unshare", "--user", "--mount", "sh", "-c", 'echo; read _; exec sh -c "$0"', script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PATH": "/usr/sbin:/usr/bin:/bin"} | (env or {}),
        text=True,
    ) as process:
        assert process.stdout.readline() == "\n"
        count = 1001 if os.geteuid() == 0 else 1
        for name, text in [
            ("setgroups", "deny"),
            ("uid_map", f"0 {os.geteuid()} {count}"),
            ("gid_map", f"0 {os.getegid()} {count}"),
        ]:
            with open(f"/proc/{process.pid}/{name}", "w") as file:
                file.write(text)
        stdout, stderr = process.communicate("\n", 60)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def registered(root, *command, flags="FPOC", ports=("aarch64", "arm"), before="true", env=None):
    """Runs the command in the root, with the shipped registrations in a private binfmt_misc."""
    folder = root.parent / "binfmt"
    folder.mkdir(exist_ok=True)
    steps = [shlex.join(["mount", "-t", "binfmt_misc", "none", str(folder)])]
    if not HAS_PRIVATE_BINFMT or as_root("true", before=steps[0]).returncode:
        pytest.skip("this kernel has no private binfmt_misc")
    for port in ports:
        line = (ROOT / f"packaging/binfmt.d/faultline-{port}.conf").read_text()
        line = line.replace("@INTERPRETER@", str(INTERPRETER if "P" in flags else STATIC))
        line = line.replace(":FPOC", f":{flags}")
        steps.append(f"printf %s {shlex.quote(line)} >{shlex.quote(str(folder))}/register")
    return as_root("chroot", root, *command, before=" && ".join([*steps, before]), env=env)


def kinds(path):
    return [finding["kind"] for finding in json.loads(path.read_text())["findings"]]


@pytest.mark.parametrize("flags", ["FPOC", "FP", "FO", "F"])
def test_a_crash_in_a_registered_root_is_reported_at_once(root, flags):
    result = registered(root, "/bin/sh", "-c", "/fixed; /crash; echo $? >&2; uname -m", flags=flags)
    assert result.stdout.endswith("aarch64\n")
    assert result.stderr.count("error[unmapped-write]") == 1 and result.stderr.endswith("139\n")
    assert re.search(r"null_write\.c:\d+ +0x\w+ +str", result.stderr)


def test_a_port_with_no_registration_still_runs_where_proc_is_mounted(root):
    (root / "proc").mkdir()
    script = f"mount --rbind /proc {shlex.quote(str(root))}/proc"
    result = registered(root, "/bin/sh", "-c", "/crash", ports=["aarch64"], before=script)
    assert "error[unmapped-write]" in result.stderr


def test_started_as_the_kernel_would_it_keeps_the_name_and_takes_no_options(root):
    script = 'echo "$0" "$@"; exec "$ROOT/bin/env"'
    words = ["sh", "-c", script, "--help", "-strace"]
    result = execute(INTERPRETER, root / "bin/busybox", *words, env={"ROOT": root}).assert_clean()
    assert result.stdout.startswith("--help -strace\n")
    assert "FAULTLINE_INHERITED" not in result.stdout


@pytest.mark.parametrize("name", ["%n", "%p"])
def test_each_program_can_have_its_own_report(root, name):
    options = {"FAULTLINE_OPTIONS": f"--report /out/{name}.json"}
    registered(root, "/bin/sh", "-c", "/fixed; /crash; exit", env=options)
    assert sorted(map(kinds, (root / "out").iterdir())) == [[], [], ["unmapped-write"]]


def test_one_report_and_one_trace_cover_every_program(root):
    options = "--report /out/all.json --trace syscalls --trace-file /out/trace -E ADDED=1"
    script = "/crash; /fixed; exec env"
    result = registered(root, "/bin/sh", "-c", script, env={"FAULTLINE_OPTIONS": options})
    assert result.stdout.count("\nADDED=1\n") == 1 and "FAULTLINE_EXEC" not in result.stdout
    assert kinds(root / "out/all.json") == ["unmapped-write"]
    assert (root / "out/trace").read_text().count("execve(") >= 2
    assert sorted(os.listdir(root / "out")) == ["all.json", "trace"]


def test_options_can_be_set_for_one_command_inside(root):
    script = "FAULTLINE_OPTIONS='-r 4.4.1' /bin/uname -r; /bin/uname -r"
    result = registered(root, "/bin/sh", "-c", script)
    assert result.stdout.split() == ["4.4.1", os.uname().release]


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs two users")
def test_a_set_user_id_program_takes_no_options_and_shows_nothing(root, compile_snippet):
    if os.statvfs(root).f_flag & os.ST_NOSUID:
        pytest.skip("this file system ignores the bit")
    for name, mode in [("plain", 0o755), ("raised", 0o4711)]:
        shutil.copy(compile_snippet("arm64", SHOW_RIGHTS), root / name)
        (root / name).chmod(mode)
    options = {"FAULTLINE_OPTIONS": "--report /out/%n.json", "QEMU_STRACE": ""}

    result = registered(root, "/plain", "/plain", "crash", env=options)
    assert result.stdout == "1000 0 1\n" and "error[unmapped-read]" in result.stderr

    result = registered(root, "/plain", "/raised", "crash", env=options)
    assert (result.returncode, result.stdout) == (-11, "0 1 0\n")
    assert result.stderr.endswith("gets no report\n") and result.stderr.count("\n") == 1
    assert not (root / "out/raised.json").exists()

    result = registered(root, "/plain", "/raised", "exit", env=options)
    assert (result.returncode, result.stdout, result.stderr) == (0, "0 1 0\n", "")


def test_a_root_without_proc_still_gives_library_names_and_the_cause(root, compile_snippet):
    source = """
        #include <stdio.h>
        int main(void) { return fgetc(fopen("/missing", "r")) + 1; }"""
    shutil.copy(compile_snippet("arm64", source, static=False), root / "dynamic")
    (root / "lib").mkdir()
    for name in ("ld-linux-aarch64.so.1", "libc.so.6"):
        shutil.copy(cross_root("arm64") / "lib" / name, root / "lib")
    shutil.copy(STATIC, root)
    result = as_root("chroot", root, "/faultline-static", "/bin/env", "/bin/env", "/dynamic")
    assert result.returncode == -11
    assert "libc.so.6+0x" in result.stderr and 'it came from fopen("/missing"' in result.stderr


@pytest.mark.parametrize("emulator", [FAULTLINE, STATIC], ids=["dynamic", "static"])
def test_execve_after_chroot_needs_no_registration(root, tmp_path, emulator):
    outputs = ["--report", tmp_path / "out.json", "--trace=syscalls", "-D", tmp_path / "trace"]
    (tmp_path / "trace").write_text("earlier")
    script = "/bin/uname -m; exec /crash"
    result = as_root(
        emulator, *outputs, root / "bin/busybox", "chroot", root, "/bin/sh", "-c", script
    )
    assert (result.returncode, result.stdout) == (-11, "aarch64\n")
    assert kinds(tmp_path / "out.json") == ["unmapped-write"]
    assert 'execve("/crash"' in (tmp_path / "trace").read_text()
    assert sorted(os.listdir(tmp_path)) == ["out.json", "root", "trace"]


def test_a_program_can_mount(root):
    script = "/bin/mount -t tmpfs -o size=4k none /out && echo kept >/out/file && cat /out/file"
    result = as_root(FAULTLINE, root / "bin/busybox", "chroot", root, "/bin/sh", "-c", script)
    assert (result.stdout, result.stderr) == ("kept\n", "")
    assert not os.listdir(root / "out")


def test_a_daemon_does_not_keep_the_reader_of_stderr_waiting(root, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    script = '(exec >/dev/null 2>&1; exec "$0" cat fifo) &'
    busybox = root / "bin/busybox"
    try:
        execute(FAULTLINE, busybox, "sh", "-c", script, busybox, cwd=tmp_path).assert_clean()
    finally:
        execute("sh", "-c", ": >fifo", cwd=tmp_path)


def test_the_static_build_keeps_code_only_where_it_is_told_to(tmp_path):
    home = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path, "FAULTLINE_OPTIONS": ""}
    execute(STATIC, rom("arm64", "hello"), env=home).assert_clean()
    assert not os.listdir(tmp_path)


def test_kept_code_holds_no_address_in_the_heap_of_the_static_build(compile_snippet, tmp_path):
    source = """
        #include <fenv.h>
        int main(void) { return fesetround(FE_UPWARD) || fegetround() != FE_UPWARD; }"""
    program = compile_snippet("arm64", source, "-lm")
    for _ in range(4):
        execute(STATIC, "--code-cache", tmp_path / "code", program).assert_clean()


def test_the_static_build_names_what_it_lacks():
    result = execute(STATIC, "--window", rom("3ds", "null_write"))
    assert result.status == 125 and "--window" in result.stderr
