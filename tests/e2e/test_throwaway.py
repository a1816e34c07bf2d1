"""A throwaway run behaves as usual, and leaves the host as it was."""

import contextlib
import os
import socket
import subprocess

import pytest
from harness import faultline, on_ports, rom


def picture(folder):
    return {
        path: (path.lstat().st_mode, path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


@contextlib.contextmanager
def untouched(folder):
    """Fills the folder as the vandal ROM expects, and checks afterwards that nothing changed."""
    (folder / "folder").mkdir(parents=True)
    (folder / "folder/inner").write_text("inner")
    (folder / "kept").write_text("old")
    (folder / "kept").chmod(0o644)
    before = picture(folder)
    yield folder
    assert picture(folder) == before


def test_the_vandal_does_its_damage_in_a_plain_run(tmp_path):
    with pytest.raises(AssertionError), untouched(tmp_path):
        result = faultline(rom("arm64", "vandal"), cwd=tmp_path)
    result.assert_clean()


def test_nothing_reaches_the_host(port, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as listener,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as victim,
        open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)),
    ):
        listener.bind(str(tmp_path / "listener"))
        with untouched(tmp_path):
            faultline("--throwaway", rom(port, "vandal"), victim.pid, cwd=tmp_path).assert_clean()
        with pytest.raises(BlockingIOError):
            listener.recv(1)
    assert victim.returncode == 0


@pytest.mark.parametrize("options", [[], ["--throwaway"]], ids=["plain", "throwaway"])
def test_files_keep_the_rules_of_linux(port, options, tmp_path):
    faultline(*options, rom(port, "file_rules"), cwd=tmp_path).assert_clean()
    assert any(tmp_path.iterdir()) != bool(options)


def test_the_sd_card_is_spared(tmp_path):
    operations = [rom("3ds", "files"), "operations", 9]
    plain = faultline(*operations)
    (tmp_path / "card").mkdir()
    with untouched(tmp_path):
        result = faultline("--throwaway", "--sdmc", tmp_path / "card", *operations)
    assert (result.status, result.stdout) == (0, plain.stdout)


@on_ports("armhf", "arm64")
@pytest.mark.parametrize("where", ["/dev/stdin", "new/folder/input", "kept"])
def test_the_input_can_be_any_file(port, where, compile_snippet, tmp_path):
    source = """
        #include <stdio.h>
        int main(int argc, char **argv) {
            FILE *in = fopen(argv[1], "r"), *scratch = tmpfile();
            for (int c; (c = getc(in)) != EOF;) putc(c, scratch);
            rewind(scratch);
            for (int c; (c = getc(scratch)) != EOF;) putchar(c);
        }"""
    program = compile_snippet(port, source)
    option = ["--throwaway"] if where == "/dev/stdin" else ["--input-at", where]
    with untouched(tmp_path / "here") as here:
        result = faultline(*option, program, where, stdin="given", cwd=here)
    assert result.assert_clean().stdout == "given"


@pytest.mark.parametrize("way", ['open("/dev/stdin", O_RDONLY)', "dup(0)"])
def test_a_repeat_gets_the_pipe_by_any_descriptor(way, compile_snippet):
    source = """
        #include <fcntl.h>
        #include <unistd.h>
        int main(void) {
            char byte = 0;
            return read(WAY, &byte, 1) != 1 || byte != 'k';
        }"""
    result = faultline("stack", compile_snippet("arm64", source, f"-DWAY={way}"), stdin="k")
    assert result.status == 0
    assert "  confirmed by a run" in result.stderr


def test_a_hint_about_huge_pages_is_not_refused(compile_snippet):
    source = (
        "#include <sys/prctl.h>\nint main(void) { return prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); }"
    )
    assert faultline("--throwaway", compile_snippet("arm64", source)).assert_clean().stderr == ""
