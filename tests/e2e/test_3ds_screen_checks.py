"""Scripts that check what the screens show."""

import base64
import io
import re

import pytest
from harness import faultline, rom
from PIL import Image

RED = (255, 0, 0)


@pytest.fixture
def play(tmp_path):
    def run(script, *options, program=("screens", "corners", 0)):
        (tmp_path / "script").write_text(script)
        name, *arguments = program
        command = "--script", "script", *options, rom("3ds", name), *arguments
        return faultline(*command, cwd=tmp_path, report=True)

    return run


@pytest.fixture
def reference(play, tmp_path):
    """The corners, with ten pixels of the top screen brighter by 9."""
    play("at 9\nscreenshot my shot.png\n").assert_clean()
    picture = Image.open(tmp_path / "my shot.png")
    picture.paste((0, 9, 0), (20, 30, 25, 32))
    picture.save(tmp_path / "my shot.png")
    return picture


@pytest.mark.parametrize(
    ("rest", "passes"),
    [
        ("", False),
        ("tolerance 8", False),
        ("tolerance 9", True),
        ("allow 9", False),
        ("ALLOW 10  # a comment", True),
        ("top allow 0.01%", False),
        ("top allow 0.011%", True),
        ("bottom", True),
        ("region 0 0 21 31", False),
        ("region 0 0 20 480", True),
    ],
)
@pytest.mark.usefixtures("reference")
def test_a_screen_is_compared_within_its_tolerance_and_region(play, rest, passes):
    assert play(f"at 9\nexpect-screen my shot.png {rest}\n").status == (0 if passes else 123)


@pytest.mark.usefixtures("reference")
def test_a_reference_is_read_again_once_the_script_has_replaced_it(play):
    play(
        "at 9\nexpect-screen my shot.png tolerance 9\n"
        "screenshot my shot.png\nexpect-screen my shot.png\n"
    ).assert_clean()


def test_a_reference_may_show_one_screen_or_just_the_region(play, reference, tmp_path):
    reference.crop((40, 240, 360, 480)).convert("P").save(tmp_path / "bottom.png")
    reference.crop((390, 0, 400, 5)).convert("RGBA").save(tmp_path / "corner.png")
    play(
        "at 9\nexpect-screen bottom.png\nexpect-screen corner.png region 390 0 10 5"
    ).assert_clean()
    assert (
        "10 by 5 pixels"
        in play("at 9\nexpect-screen corner.png").finding("unmet-expect")["message"]
    )


@pytest.mark.usefixtures("reference")
def test_a_failure_leaves_pictures_in_files_and_on_the_page(play, tmp_path):
    result = play('at 9\nexpect-screen "my shot.png"\n', "--html", "page.html")
    assert "in 10 of 192000 pixels" in result.finding("unmet-expect")["message"]
    assert Image.open(tmp_path / "my shot.actual.png").getpixel((20, 30)) == (0, 0, 0)
    difference = Image.open(tmp_path / "my shot.diff.png")
    assert list(difference.getdata()).count(RED) == 10
    shown = re.findall('base64,([^"]+)"', (tmp_path / "page.html").read_text())
    pictures = [Image.open(io.BytesIO(base64.b64decode(text))).tobytes() for text in shown]
    assert len(pictures) == 4
    assert pictures[2] == difference.tobytes()
    assert pictures[3] == pictures[1]


def test_one_option_writes_the_references_that_are_missing_or_wrong(play, tmp_path):
    script = "within 20 wait-for-screen a.png\nwait 5\nexpect-screen b.png\nquit\n"
    (tmp_path / "b.png").write_text("not a picture")
    missing = play(script, program=["game"])
    assert "cannot read a.png" in missing.finding("unmet-expect")["message"]
    assert play(script, "--update-screens", program=["game"]).stderr.count("updated") == 2
    play(script, program=["game"]).assert_clean()
    play(script, "--update-screens", program=["game"]).assert_clean()
    late = play(script.replace("20", "19"), program=["game"])
    assert "this is frame 20" in late.stderr
    assert late.status == 123


def test_a_run_that_crashes_updates_no_reference(play, reference, tmp_path):
    result = play("at 500\nexpect-screen my shot.png\n", "--update-screens", program=["null_write"])
    assert (result.status, "was not updated" in result.stderr) == (139, True)
    assert Image.open(tmp_path / "my shot.png").tobytes() == reference.tobytes()


def test_text_counts_once_citro2d_draws_it(play):
    program = "screens", "drawn_text"
    play(
        "wait-for Press A\npress A\nwithin 5 wait-for Game over\nquit", program=program
    ).assert_clean()
    late = play("expect Press A\nwithin 700 wait-for Game over\nquit", program=program)
    assert late.finding("unmet-expect")["message"].endswith('"Game over" within 700 frames')
    assert late.status == 123


def test_a_saved_script_repeats_every_control(play, tmp_path):
    script = "at 3\npress A+B 2\ncircle 10 -20\ntouch 7 8 2\nwait 2\n"
    script += "drag 1 2\nwait 2\nlift\nwait 2\npress START\n"
    first = play(script, "--save-script", "saved", program=["input", "controls"]).assert_clean()
    assert "touch 1,2" in first.stdout
    assert (
        play((tmp_path / "saved").read_text(), program=["input", "controls"]).stdout == first.stdout
    )


@pytest.mark.parametrize(
    "line",
    [
        "expect-screen",
        'expect-screen "a.png',
        "expect-screen a.png tolerance 256",
        "expect-screen a.png allow 101%",
        "expect-screen a.png allow nan",
        "expect-screen a.png region 399 0 2 2",
        "expect-screen a.png left",
        "within wait-for x",
        "within 5 press A",
    ],
)
def test_a_bad_step_is_refused_with_its_line(line, tmp_path):
    (tmp_path / "script").write_text(f"\n{line}\n")
    result = faultline("--script", tmp_path / "script", rom("3ds", "hello"))
    assert result.status == 125
    assert "script:2: " in result.stderr
