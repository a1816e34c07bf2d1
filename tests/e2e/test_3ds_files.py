"""3DSX files, RomFS, the SD card and save data."""

import random
import shutil
import struct

import pytest
from formats_3ds import make_3dsx, romfs_file
from harness import ROOT, execute, faultline, rom

LISTING = "Kept/\na/\nZ 5\n"
ASSETS = {
    "readme.txt": b"hello",
    "README.TXT": b"another file",
    "empty": b"",
    "gfx/sprites/héros.bin": bytes(range(256)) * 600,
    **{f"levels/{number}": b"x" * number for number in range(40)},
}


def files(*arguments, options=(), **more):
    return faultline(*options, rom("3ds", "files"), *arguments, **more)


def tree(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.mark.parametrize("archive", [9, 4], ids=["card", "save data"])
def test_archives_start_empty_and_leave_nothing_behind(archive, tmp_path):
    result = files("operations", archive, cwd=tmp_path, env={"TMPDIR": tmp_path})
    assert result.assert_clean().stdout == "3ds/\n" * (archive == 9) + LISTING
    assert not tree(tmp_path)


def test_a_folder_serves_as_the_card(tmp_path):
    result = files("operations", 9, options=["--sdmc", tmp_path])
    assert result.assert_clean().stdout == "3ds/\n" + LISTING
    assert tree(tmp_path) == {"Kept": False, "Kept/a": False, "Kept/Z": b"he\0\0!"}


@pytest.mark.parametrize(
    ("archive", "path", "kept"),
    [
        (4, "/runs", "faultline/savedata/files/runs"),
        (6, "/runs", "faultline/extdata/00001234/runs"),
        (7, "/runs", "faultline/shared-extdata/00001234/runs"),
        (9, "/3ds/runs", "3ds/runs"),
    ],
)
def test_saves_are_kept_on_the_card(archive, path, kept, tmp_path):
    for expected in "1\n", "2\n":
        result = files("counts_runs", archive, path, options=["--sdmc", tmp_path])
        assert result.assert_clean().stdout == expected
    assert (tmp_path / kept).read_bytes() == b"\2"
    assert files("counts_runs", archive, path).assert_clean().stdout == "1\n"


def test_programs_do_not_share_their_save_data(tmp_path):
    for name in "one", "two:2":
        program = shutil.copy(rom("3ds", "files"), tmp_path / f"{name}.elf")
        assert faultline("--sdmc", tmp_path, program, "counts_runs", 4, "/runs").stdout == "1\n"


@pytest.mark.parametrize("part", ["stays_in_save", "priorities"])
def test_archives_behave_as_a_consoles_do(part):
    files(part).assert_clean()


def test_files_in_extdata_keep_their_size():
    result = files("grows_extdata", report=True)
    assert result.status == 0
    assert [found["kind"] for found in result.report["findings"]] == ["console-limit"] * 4


def test_a_program_on_the_card_knows_its_path(tmp_path):
    (tmp_path / "card/3ds/game").mkdir(parents=True)
    (tmp_path / "cardboard").mkdir()
    for folder, path in ("card/3ds/game", "/3ds/game"), ("card", ""), ("cardboard", ""):
        shutil.copy(rom("3ds", "files"), tmp_path / folder / "a.elf")
        result = faultline("--sdmc", "card", f"{folder}/a.elf", "own_path", cwd=tmp_path)
        assert result.assert_clean().stdout == f"sdmc:{path}/a.elf\n"


def test_the_dsp_firmware_is_there_without_being_on_the_card(tmp_path):
    assert files("show", "/3ds/dspfirm.cdc", options=["--sdmc", tmp_path]).stdout == "found: \n"
    assert not tree(tmp_path)


def test_nothing_outside_the_card_is_reached(tmp_path):
    card, outside = tmp_path / "card", tmp_path / "outside"
    (card / "data").mkdir(parents=True)
    outside.mkdir()
    (outside / "note").write_text("private")
    (card / "data/note").write_text("public")
    links = {
        "absolute": outside,
        "relative": "../outside",
        "data/file": "../../outside/note",
        "dangling": "../outside/new",
        "loop": "loop",
        "inside": "data/../data",
    }
    for name, target in links.items():
        (card / name).symlink_to(target)
    paths = ["/../outside/note", "/data/../../outside/note", outside / "note", "/absolute/note"]
    paths += ["/relative/note", "/relative/new", "/data/file", "/dangling", "/loop", "/relative"]
    paths += ["/inside/../../outside/note", "..\\outside\\note", "/.."]

    shown = files("show", *paths, "/INSIDE/note", options=["--sdmc", card]).assert_clean().stdout
    assert shown == "refused: \n" * len(paths) + "found: public\n"
    files("change", *paths, "/data", options=["--sdmc", card]).assert_clean()
    assert tree(outside) == {"note": b"private"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["card", "outside"]
    assert not (card / "data").exists()


def test_gdb_file_io_is_served_on_the_card(tmp_path):
    (tmp_path / "card").mkdir()
    result = files("debugger", options=["--sdmc", tmp_path / "card"], stdin="typed\n")
    assert (result.status, result.stdout, result.stderr) == (0, "typed\n", "to stderr\n")
    assert tree(tmp_path) == {"card": False, "card/kept.txt": b"typed\n"}


@pytest.mark.parametrize("option", ["--sdmc", "--romfs", "--script"])
def test_a_missing_path_is_one_line(option, tmp_path):
    result = files("show", options=[option, tmp_path / "absent"])
    assert (result.status, result.stderr.count("\n")) == (125, 1)
    assert "absent" in result.stderr


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """What the program sees of a RomFS folder."""
    folder = tmp_path_factory.mktemp("romfs")
    for name, data in ASSETS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return files("dump_romfs", options=["--romfs", folder]).assert_clean().stdout_bytes


def test_a_folder_becomes_a_romfs(image):
    assert {name: romfs_file(image, name) for name in ASSETS} == ASSETS


def test_only_the_titles_that_hold_the_version_are_there():
    for title, version in (0x17302, b"\0\x11\x0b\0U"), (0x16302, b"\0\0\x32\0U"):
        image = files("dump_title", title).assert_clean().stdout_bytes
        assert romfs_file(image, "version.bin") == version.ljust(8, b"\0")
    result = files("dump_title", 0x10302)
    assert result.status == 3
    assert "000400db00010302 is Nintendo's" in result.stderr


def test_a_romfs_comes_from_an_image_or_a_3dsx(image, tmp_path):
    packed = make_3dsx("files", image)
    for data in image, b"IVFC".ljust(0x1000, b"\0") + image, packed:
        (tmp_path / "given").write_bytes(data)
        assert files("dump_romfs", options=["--romfs", tmp_path / "given"]).stdout_bytes == image

    # Each of the two files lends the other what it lacks: symbols, and the RomFS.
    (tmp_path / "game.3dsx").write_bytes(packed)
    shutil.copy(rom("3ds", "files"), tmp_path / "game.elf")
    for name in "game.3dsx", "game.elf":
        assert faultline(tmp_path / name, "dump_romfs").assert_clean().stdout_bytes == image


def test_a_missing_or_stale_romfs_gets_a_hint(image, tmp_path):
    program = shutil.copy(rom("3ds", "files"), tmp_path / "game.elf")
    result = faultline(program, "dump_romfs")
    assert result.status == 3
    assert "--romfs" in result.stderr
    (tmp_path / "game.3dsx").write_bytes(make_3dsx("hello", image))
    assert "from another build" in faultline(program, "dump_romfs").stderr
    (tmp_path / "game.3dsx").write_bytes(make_3dsx("files"))
    assert faultline(program, "dump_romfs").stderr == ""


def test_symbols_come_only_from_an_elf_file_that_matches(tmp_path):
    program = tmp_path / "game.3dsx"
    program.write_bytes(make_3dsx("thread_overflow"))
    shutil.copy(rom("3ds", "thread_overflow"), tmp_path / "game.elf")
    assert "mix_samples" in faultline(program).stderr
    shutil.copy(rom("3ds", "thread_overflow-fixed"), tmp_path / "game.elf")
    assert "mix_samples" not in faultline(program).stderr


def patched(data, offset, value):
    return data[:offset] + struct.pack("<I", value) + data[offset + 4 :]


def test_damaged_files_get_one_line(image, tmp_path):
    whole = make_3dsx("files", image)
    romfs = len(whole) - len(image)
    cases = [
        (whole[:20], "cut short"),
        (whole[:5000], "cut short"),
        (whole[: romfs - 2], "cut short"),
        (patched(whole, 4, 8 << 16 | 4), "impossible sizes"),
        (patched(whole, 0x10, 0xFFFFF000), "exceed the console's memory"),
        (patched(whole, 0x1C, 0x1000000), "bss"),
        (patched(whole, romfs - 4, 0xFFFFFFFF), "outside its segment"),
        (patched(whole, 0x28, 0xFFFFFFF0), "RomFS"),
        (patched(whole, romfs, 0), "no RomFS header"),
        (patched(whole, romfs + 12, 0xFFFFFFF0), "out of place"),
        (patched(whole, romfs + 40, 0x100000), "hash table"),
        (whole[:-100], "past its end"),
    ]
    for data, words in cases:
        (tmp_path / "bad.3dsx").write_bytes(data)
        result = faultline(tmp_path / "bad.3dsx")
        assert (result.status, result.stderr.count("\n")) == (126, 1)
        assert words in result.stderr


def test_random_damage_never_crashes_us(image, tmp_path):
    whole = make_3dsx("files", image)
    romfs = len(whole) - len(image)
    chance = random.Random(1)
    for _ in range(60):
        data = bytearray(whole)
        for _ in range(2):
            place = chance.choice([4, romfs - 64, romfs, romfs + 500]) + chance.randrange(64)
            data[place] = chance.choice([0, 1, 0x80, 0xFF])
        (tmp_path / "bad.3dsx").write_bytes(data)
        result = faultline("--max-instructions=100000", tmp_path / "bad.3dsx", "dump_romfs")
        assert result.signal is None
        assert result.status != 125


def test_the_folder_runner_prints_a_row_for_each_program(tmp_path):
    (tmp_path / "hello.3dsx").write_bytes(make_3dsx("hello"))
    result = execute(ROOT / "tests/homebrew", tmp_path).assert_clean()
    assert result.stdout.splitlines()[1].split()[:3] == ["hello.3dsx", "exit", "0"]
    shutil.copy(rom("3ds", "thread_overflow"), tmp_path / "overflow.elf")
    result = execute(ROOT / "tests/homebrew", tmp_path)
    assert result.status == 1
    assert result.stdout.splitlines()[2].split()[:3] == ["overflow.elf", "crash", "139"]
