"""3DS services: requests, screens, sound and input."""

import re

import pytest
from harness import ROOT, faultline, rom
from PIL import Image

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def messages(result, kind):
    return [found["message"] for found in result.report["findings"] if found["kind"] == kind]


def test_ordinary_requests_are_answered_quietly_and_traced():
    assert int(faultline(rom("3ds", "requests"), "facts").assert_clean().stdout, 16) != 0
    trace = faultline("--trace", "ipc,syscalls", rom("3ds", "requests"), "facts").stderr
    assert "ptm GetBatteryLevel() = 0, 0x5" in trace
    assert "svcControlMemory(operation=0x3, address=0x8000000," in trace


def test_settings_sensors_and_titles_are_there_as_libctru_asks():
    faultline(rom("3ds", "requests"), "more_facts").assert_clean()


@pytest.mark.parametrize("part", ["closing", "state", "names"])
def test_sockets_do_what_needs_no_network(part):
    faultline(rom("3ds", "sockets"), part).assert_clean()


def test_what_is_not_implemented_fails_by_name_once():
    result = faultline(rom("3ds", "requests"), "unknown", report=True)
    assert result.status == 0
    assert messages(result, "unimplemented") == [
        "cam:u command 0x00390000 is not implemented",
        "SVC 0x7c (KernelSetState) is not implemented",
    ]


def test_a_malformed_request_is_refused_with_the_reason():
    result = faultline(rom("3ds", "requests"), "malformed", report=True)
    assert result.status == 0
    assert [text.split("refused: ")[1] for text in messages(result, "bad-request")] == [
        "its header is 0x000d0040, not 0x000d0042",
        "word 2 should be a mapped buffer",
        "word 2 is a buffer that the program cannot write",
    ]


def headers_in(*sources):
    """The header of each command in these services' tables."""
    for source in sources:
        text = (ROOT / "hle/horizon/services" / source).read_text()
        for name, fields in re.findall(r"#define (\w+) (IN\(.*\))", text):
            text = text.replace(f" {name},", f" {fields},")
        for number, fields in re.findall(
            r"COMMAND\((0x\w+),\s+\w+,\s+\w+,\s+IN\((.*?)\),\s+(?:OUT|PARAMETER)", text, re.S
        ):
            plain = fields.count("U32") + 2 * fields.count("U64")
            plain += sum(map(int, re.findall(r"WORDS\((\d+)", fields)))
            descriptors = len(re.findall("PID|HANDLE|STATIC|BUFFER", fields))
            yield f"{int(number, 16) << 16 | plain << 6 | 2 * descriptors:x}"


@pytest.mark.parametrize(
    ("service", "sources"),
    [
        ("fs:USER", ["fs.c", "fs_file.c"]),
        ("APT:U", ["apt.c"]),
        ("gsp::Gpu", ["gsp.c"]),
        ("dsp::DSP", ["dsp.c"]),
        ("csnd:SND", ["csnd.c"]),
        ("soc:U", ["soc.c"]),
        ("cfg:u", ["cfg.c"]),
    ],
)
def test_random_requests_do_no_harm(service, sources):
    headers = list(headers_in(*sources))
    assert headers
    result = faultline(rom("3ds", "requests"), "noise", 1, service, *headers, report=True)
    assert (result.status, result.report["outcome"]) == (0, "exit")


def test_random_kernel_calls_do_no_harm():
    assert faultline(rom("3ds", "requests"), "call_noise", 1).status == 0


@pytest.mark.parametrize("pixel_format", range(5))
def test_a_screenshot_has_both_screens_as_they_were_before_the_exit(pixel_format, tmp_path):
    path = tmp_path / "shot.png"
    faultline("--screenshot", path, rom("3ds", "screens"), "corners", pixel_format).assert_clean()
    with Image.open(path) as picture:
        assert picture.size == (400, 480)
        lit = {(i % 400, i // 400): rgb for i, rgb in enumerate(picture.getdata()) if any(rgb)}
    top = {(0, 0): RED, (399, 0): GREEN, (0, 239): BLUE}
    assert lit == top | {(40, 240): RED, (359, 240): GREEN, (40, 479): BLUE}


def test_gx_fills_copies_and_converts():
    faultline(rom("3ds", "screens"), "engines").assert_clean()


def test_the_shared_font_has_the_buttons():
    a, b, missing = (
        faultline(rom("3ds", "screens"), "font", code).stdout for code in (0xE000, 0xE001, ord("?"))
    )
    assert a != b
    assert a.count("#") > 5 * missing.count("#")


@pytest.mark.parametrize("letter", "T\u0422", ids=["latin", "cyrillic"])
def test_the_shared_font_has_upright_letters(letter):
    rows = faultline(rom("3ds", "screens"), "font", ord(letter)).assert_clean().stdout.split()
    inked = [row.count("#") for row in rows if "#" in row]
    assert 15 <= len(inked) <= 19
    assert inked[0] > 4 * inked[-1]


@pytest.mark.parametrize("part", ["dsp", "csnd", "csnd paused"])
def test_sound_keeps_time(part):
    faultline(rom("3ds", "sound"), *part.split()).assert_clean()


@pytest.fixture
def play(tmp_path):
    def run(script, *arguments, **options):
        path = tmp_path / "input.txt"
        path.write_bytes(script if isinstance(script, bytes) else script.encode())
        return faultline("--script", path, rom("3ds", "input"), *arguments, cwd=tmp_path, **options)

    return run


def test_presses_come_at_their_frames():
    presses = ["--press=start@20", "--press=KEY_DUP+A@5", "--press=B@5", "--press=B@6"]
    lines = faultline(*presses, rom("3ds", "input"), "controls").assert_clean().stdout.splitlines()
    changes = [line.removesuffix(" circle 0,0") for line in lines[1:]]
    assert changes == ["5: keys 43", "6: keys 0", "7: keys 2", "8: keys 0", "20: keys 8"]


def test_a_press_waits_for_a_program_that_is_loading():
    result = faultline("--press=A@2", "--press=START@3", rom("3ds", "input"), "controls", 100)
    assert result.assert_clean().stdout == "ready\n101: keys 1 circle 0,0\n102: keys 8 circle 0,0\n"


SCRIPT = """\
# Every kind of step.
wait-for ready
at 10
hold L
wait 2
release L
circle -156 20
wait 1
circle 0 0
touch 319 7  # a corner
wait-for "touch 319"
screenshot middle.png
press A+X 3
press START
expect keys 8
"""


@pytest.mark.parametrize(
    "saved",
    [
        SCRIPT,
        "\ufeff" + SCRIPT.replace("\n", "  \r\n\r\n"),
        SCRIPT.replace("\n", "\r").rstrip(),
        SCRIPT.replace("press A+X", "\tPRESS  a+x"),
    ],
    ids=["plain", "windows", "old mac", "loose"],
)
def test_a_script_plays_however_it_was_saved(saved, play, tmp_path):
    assert play(saved, "controls").assert_clean().stdout.splitlines() == [
        "ready",
        "10: keys 200 circle 0,0",
        "12: keys 20000000 circle -156,20",
        "13: keys 0 circle 0,0",
        "13: touch 319,7",
        "14: keys 401 circle 0,0",
        "17: keys 8 circle 0,0",
    ]
    assert (tmp_path / "middle.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("script", "status"),
    [("expect absent\nwait 5\nquit", 123), ("wait-for absent\npress START", 124)],
)
def test_text_that_never_comes_fails_the_run(script, status, play):
    result = play(script, "controls", report=True)
    assert result.status == status
    assert '"absent"' in result.finding("unmet-expect")["message"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("\njump", "input.txt:2: `jump` is no command"),
        ("press Z", "`press` takes A, B"),
        ("touch 320 0", "from 0 to 319"),
        ("wait -1", "number of frames"),
        ("wait 99999999999999999999", "number of frames"),
        ("expect", "some text"),
        ("press A".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_script_gets_one_line(script, words, play):
    result = play(script, "controls")
    assert (result.status, result.stdout, result.stderr.count("\n")) == (125, "", 1)
    assert words in result.stderr


@pytest.mark.parametrize("press", ["START", "START@", "@3", "HOME@3", "A@-1", "A@1x"])
def test_a_bad_press_gets_one_line(press):
    result = faultline("--press", press, rom("3ds", "hello"))
    assert (result.status, result.stderr.count("\n")) == (125, 1)


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("keyboard Zoë and more", "button 2: 5a 6f eb 20 61 6e\n"),
        ("keyboard x is refused\nkeyboard ok", "button 2: 6f 6b\n"),
        ("keyboard-cancel", "button 1:\n"),
    ],
)
def test_the_software_keyboard_takes_scripted_text(script, shown, play):
    assert play(script, "keyboard").assert_clean().stdout == shown


def test_a_keyboard_step_that_is_never_asked_for_fails(play):
    result = play("keyboard ok\nkeyboard more", "keyboard")
    assert result.status == 123
    assert "did not open the software keyboard" in result.stderr


def test_the_error_dialogue_goes_to_stderr_as_text():
    result = faultline(rom("3ds", "input"), "error_dialogue")
    assert result.status == 0
    assert re.fullmatch("Café [^\x1b]*closed\n", result.stderr)


def test_a_system_applet_returns_once_the_program_waits():
    result = faultline(rom("3ds", "input"), "system_applet", report=True)
    assert result.status == 0
    assert "applet 0x114" in result.finding("unimplemented")["message"]


def test_the_missing_c_stick_is_sampled_all_the_same():
    faultline(rom("3ds", "input"), "stick").assert_clean()
