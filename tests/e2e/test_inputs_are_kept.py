"""No output replaces a program or a file that the run reads, and none takes another with it."""

import json
import os
import shutil

import pytest
from harness import FAULTLINE, execute, faultline, rom

TEXT = "the only copy\n"
REPLACED = [["--report"], ["--junit"], ["--html"], ["--core"], ["--screenshot"]]
STREAMED = [["--record"], ["--trace=syscalls", "--trace-file"]]
one_of_each = pytest.mark.parametrize(
    "option", [REPLACED[0], *STREAMED], ids=lambda words: words[-1]
)


def copier():
    return rom("arm64", "copier")


@pytest.fixture
def precious(tmp_path):
    path = tmp_path / "in.txt"
    path.write_text(TEXT)
    return path


def assert_refused(result, path, content=TEXT, status=125):
    assert (result.status, "will not write over" in result.stderr) == (status, True), result.stderr
    assert path.read_text() == content
    assert list(path.parent.glob("*faultline*")) == []


@pytest.mark.parametrize("option", REPLACED + STREAMED, ids=lambda words: words[-1])
def test_an_argument_is_refused_before_the_run(option, precious):
    result = faultline(*option, precious, copier(), precious)
    assert_refused(result, precious)
    assert result.stdout == ""


@one_of_each
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_is_the_same_file(option, link, precious, tmp_path):
    link(precious, tmp_path / "link")
    assert_refused(faultline(*option, tmp_path / "link", copier(), precious), precious)


@one_of_each
@pytest.mark.parametrize("redirection", ["<", "3<"])
def test_a_redirected_input_is_kept(option, redirection, precious):
    script = f'"$@" {redirection} "$0"'
    result = execute("sh", "-c", script, precious, FAULTLINE, *option, precious, copier())
    assert_refused(result, precious)


@one_of_each
@pytest.mark.parametrize("way", ["open", "throwaway", "fork", "exec", "system"])
def test_a_file_that_the_program_finds_for_itself_is_read_and_kept(option, way, precious):
    words = ["--throwaway"] if way == "throwaway" else []
    result = faultline(*option, precious, *words, copier(), env={"FILE": precious, "WAY": way})
    assert_refused(result, precious)
    assert result.stdout == TEXT


def test_a_crash_keeps_its_status_and_its_core_spares_the_input(precious):
    result = faultline("--core", precious, copier(), env={"FILE": precious, "WAY": "crash"})
    assert_refused(result, precious, status=134)


def test_a_program_that_comes_upon_its_new_recording_finds_it_empty(tmp_path):
    path = tmp_path / "new.rec"
    assert faultline("--record", path, copier(), env={"FILE": path}).assert_clean().stdout == ""
    faultline("replay", path).assert_clean()


@one_of_each
def test_an_earlier_output_is_replaced_when_other_files_are_read(option, precious, tmp_path):
    path = tmp_path / "out"
    path.write_text("earlier")
    assert faultline(*option, path, copier(), precious).assert_clean().stdout == TEXT
    assert path.read_bytes() != b"earlier"


@one_of_each
@pytest.mark.parametrize(
    "start",
    [
        b"\x7fELF",
        b"3DSX",
        b"\x20\x20" + bytes(6),
        bytes(256) + b"NCCH",
        b"#!/bin/sh\n",
        b"!<arch>\n",
    ],
    ids=["ELF", "3DSX", "CIA", "CXI", "script", "archive"],
)
def test_no_program_is_replaced(option, start, tmp_path):
    path = tmp_path / "program"
    content = copier().read_bytes() if start == b"\x7fELF" else start
    path.write_bytes(content)
    result = faultline(*option, path, rom("arm64", "hello"))
    assert (result.status, "is a program" in result.stderr) == (125, True)
    assert path.read_bytes() == content


def test_a_core_file_replaces_an_earlier_one(tmp_path):
    for _ in range(2):
        result = faultline("--core", tmp_path / "core", rom("3ds", "null_write"))
        assert "will not write" not in result.stderr


def test_a_3ds_script_is_kept_even_from_its_own_screenshot(tmp_path):
    script = tmp_path / "script"
    script.write_text(content := f"screenshot {script}\nquit\n")
    for words in (["--report", script], []):
        assert_refused(faultline(*words, "--script", script, rom("3ds", "hello")), script, content)


def test_a_fuzzers_seed_is_kept(precious, tmp_path_factory):
    folders = ["--input", precious.parent, "--output", tmp_path_factory.mktemp("found")]
    words = ["--runs=1", "--report", precious, rom("armhf", "nested-limited")]
    assert_refused(faultline("fuzz", *folders, *words, env={"AFL_NO_AFFINITY": "1"}), precious)


@pytest.fixture
def mount(tmp_path):
    """The start of a command that runs a shell script in a mount namespace of its own."""
    words = ["unshare", "--map-root-user" if os.geteuid() else "--mount", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or execute(*words, f"mount -t tmpfs none {tmp_path}").status:
        pytest.skip("this host allows no mount namespace")
    return words


@pytest.mark.parametrize("option", STREAMED, ids=lambda words: words[-1])
def test_a_mounted_file_is_kept_if_it_is_read_and_replaced_if_not(option, mount, precious):
    command = [*mount, 'mount --bind "$0" "$0" && "$@"', precious, FAULTLINE, *option, precious]
    result = execute(*command, copier(), env={"FILE": precious, "WAY": "fork"})
    assert_refused(result, precious)
    assert result.stdout == TEXT
    execute(*command, copier()).assert_clean()
    assert precious.stat().st_size > 100 and list(precious.parent.iterdir()) == [precious]


def test_a_file_with_the_longest_name_is_kept_too(precious):
    path = precious.rename(precious.with_name("n" * 255))
    assert_refused(faultline("--record", path, copier(), env={"FILE": path}), path)


@pytest.mark.parametrize("option", STREAMED, ids=lambda words: words[-1])
@pytest.mark.parametrize("has_earlier", [False, True])
def test_a_full_disk_leaves_room_for_the_report(option, has_earlier, mount, tmp_path):
    """The disk is a small tmpfs, which is copied out at the end."""
    (disk := tmp_path / "disk").mkdir()
    (noise := tmp_path / "noise").write_bytes(os.urandom(4 << 20))
    script = f"""mount -t tmpfs -o size=1500k none disk; {"echo whole > disk/out" * has_earlier}
        "$@" > /dev/null 2> disk/stderr; cp -r disk copy"""
    words = [*option, disk / "out", "--report", disk / "json", "--html", disk / "html"]
    execute(*mount, script, "sh", FAULTLINE, *words, copier(), noise, cwd=tmp_path).assert_clean()

    copy = tmp_path / "copy"
    assert json.loads((copy / "json").read_text())["status"] == 125
    assert "</html>" in (copy / "html").read_text()
    assert "No space left" in (copy / "stderr").read_text()
    if has_earlier:
        assert (copy / "out").read_text() == "whole\n"
    else:
        assert (copy / "out").stat().st_size > 1 << 20
        assert option != ["--record"] or faultline("replay", copy / "out").status == 124
